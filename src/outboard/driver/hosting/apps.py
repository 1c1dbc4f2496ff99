"""Letting in programs of other users, such as Android's apps, by a token.

A token is a port and a key. The app sends a nonce. The host answers with its own and a proof that
it has the key, and then the app gives its proof. `shim/dial.c` is the app's side.
"""

import hashlib
import hmac
import os
import socket

from outboard.config import paths, store
from outboard.protocol.shim import SECRET_BYTES

_VERSION = 1
_GREETING_SECONDS = 1.0


def key(*, renew: bool = False) -> bytes:
    path = paths.home() / "host-key.json"
    with store.changing(path):
        known = None if renew else store.read(path, bytes, _VERSION, precious=True)
        if known is None:
            store.write(path, known := os.urandom(SECRET_BYTES), _VERSION, precious=True)
    return known


def token(port: int, key: bytes) -> str:
    return f"{port}-{key.hex()}"


def admit(key: bytes, connection: socket.socket) -> bool:
    def proof(side: bytes) -> bytes:
        facts = theirs + ours + connection.getsockname()[1].to_bytes(2) + side
        return hashlib.blake2s(facts, key=key, digest_size=SECRET_BYTES).digest()

    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(_GREETING_SECONDS)
    theirs, ours = connection.recv(SECRET_BYTES), os.urandom(SECRET_BYTES)
    if len(theirs) != SECRET_BYTES:
        return False
    connection.sendall(ours + proof(b"h"))
    admitted = hmac.compare_digest(connection.recv(SECRET_BYTES), proof(b"a"))
    connection.settimeout(None)
    return admitted
