"""A real `outboard host`, and a connection that it has let in."""

import hashlib
import socket
import subprocess
from contextlib import contextmanager

from tests.conftest import OUTBOARD, environment


@contextmanager
def hosting(home, *arguments, **variables):
    """Gives its token."""
    command = [*OUTBOARD, "host", "--port", "0", *arguments]
    env = environment(home, **variables)
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def admitted(token):
    port, key = token.split("-")
    connection = socket.create_connection(("127.0.0.1", int(port)))
    connection.sendall(bytes(16))
    facts = bytes(16) + connection.recv(32, socket.MSG_WAITALL)[:16] + int(port).to_bytes(2) + b"a"
    connection.sendall(hashlib.blake2s(facts, key=bytes.fromhex(key), digest_size=16).digest())
    return connection
