"""The server's key and self-signed certificate, made on first use."""

import datetime
import ssl
import tempfile
from pathlib import Path

from outboard.config import paths, store
from outboard.config.say import UserError
from outboard.transport import tls

_CERTIFICATE = "-----BEGIN CERTIFICATE-----"


def folder() -> Path:
    """Where a server keeps its secrets. No worker can read it."""
    return paths.home() / "server"


def fingerprint() -> bytes:
    try:
        return _fingerprint(_file().read_text())
    except ValueError:
        raise _damaged() from None


def context() -> ssl.SSLContext:
    try:
        return _context(_file())
    except ssl.SSLError:
        raise _damaged() from None


def fleeting() -> tuple[ssl.SSLContext, bytes]:
    """An identity for one session, which no named file holds, and its fingerprint."""
    pem = _generate()
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(pem)
        return _context(Path(f"/proc/self/fd/{file.fileno()}")), _fingerprint(pem.decode())


def _fingerprint(pem: str) -> bytes:
    _, begin, rest = pem.partition(_CERTIFICATE)
    return tls.fingerprint(ssl.PEM_cert_to_DER_cert(begin + rest))


def _context(path: Path) -> ssl.SSLContext:
    made = tls.context(ssl.PROTOCOL_TLS_SERVER)
    made.num_tickets = 0
    made.load_cert_chain(path)
    return made


def _file() -> Path:
    path = folder() / "identity.pem"
    with store.changing(path):
        if not path.exists():
            store.replace(path, _generate(), precious=True)
    return path


def _damaged() -> UserError:
    return UserError(f"{_file()} is damaged. Restore it, or delete it and pair each client again.")


def _generate() -> bytes:
    from cryptography import x509  # Slow to import, and needed once in a server's life.
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "outboard")])
    # Clients check the fingerprint alone, so the dates mean nothing.
    dates = datetime.datetime(2000, 1, 1), datetime.datetime(9999, 12, 31)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return private + builder.sign(key, hashes.SHA256()).public_bytes(pem)
