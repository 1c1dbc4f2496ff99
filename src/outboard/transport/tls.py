"""TLS 1.3 connections. A client trusts no authority, only the fingerprint in its token."""

import hashlib
import socket
import ssl
import time
from typing import NamedTuple

from outboard.config.address import Address

_NOTSENT_LOWAT = 25  # Not every Python's `socket` has its name.
_UNSENT_BYTES = 512 * 1024  # Enough to keep the link busy while the next payload is coded.


class Dialled(NamedTuple):
    connection: ssl.SSLSocket
    fingerprint: bytes
    round_trip: float
    """How long the handshake took: a little more than one round trip."""


def context(protocol: ssl._SSLMethod) -> ssl.SSLContext:
    made = ssl.SSLContext(protocol)
    made.minimum_version = ssl.TLSVersion.TLSv1_3
    made.check_hostname = False
    made.verify_mode = ssl.CERT_NONE
    return made


def tune(connection: socket.socket) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.IPPROTO_TCP, _NOTSENT_LOWAT, _UNSENT_BYTES)


def dial(address: Address, patience: float) -> Dialled:
    """Connect and shake hands. The caller must check the fingerprint before it sends anything."""
    client = context(ssl.PROTOCOL_TLS_CLIENT)
    try:
        # An ASCII name goes as bytes, which spares importing the IDNA codec.
        host = address.host.encode("ascii" if address.host.isascii() else "idna")
    except UnicodeError as error:
        raise socket.gaierror(socket.EAI_NONAME, str(error)) from None
    with socket.create_connection((host, address.port), patience) as plain:  # type: ignore[arg-type]
        tune(plain)
        began = time.monotonic()
        connection = client.wrap_socket(plain)
    round_trip = time.monotonic() - began
    return Dialled(connection, fingerprint(connection.getpeercert(True) or b""), round_trip)


def fingerprint(certificate: bytes) -> bytes:
    return hashlib.sha256(certificate).digest()
