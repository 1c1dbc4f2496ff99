"""The yardstick for bulk transfers: raw bytes through a bare Python TLS socket."""

import contextlib
import multiprocessing
import os
import socket
import ssl
import statistics
import time
from pathlib import Path

from emulator.relay import ShapedLink
from outboard.config.address import Address
from outboard.server import identity

_TURNS = 3


def _receive(connection: ssl.SSLSocket, into: memoryview) -> None:
    while into:
        if not (size := connection.recv_into(into)):
            raise EOFError
        into = into[size:]


def _serve(listener: socket.socket, home: Path, up: int, down: int) -> None:
    os.environ["OUTBOARD_HOME"] = str(home)
    identity.fingerprint()
    request, answer = memoryview(bytearray(up)), os.urandom(down)
    with identity.context().wrap_socket(listener.accept()[0], server_side=True) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(_TURNS + 1):
            _receive(connection, request)
            connection.sendall(answer)
        with contextlib.suppress(OSError):
            connection.recv(1)


def exchange(home: Path, up: int, down: int, link: str | None = None) -> float:
    """Median seconds to send `up` bytes to another process, and get `down` bytes back."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    request, answer, times = os.urandom(up), memoryview(bytearray(down)), []
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        server = multiprocessing.get_context("spawn").Process(
            target=_serve, args=(listener, home, up, down), daemon=True
        )
        server.start()
        address = Address(*listener.getsockname())
        if link:
            address = stack.enter_context(ShapedLink(address, link)).address
        connection = stack.enter_context(context.wrap_socket(socket.create_connection(address)))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(_TURNS + 1):
            began = time.perf_counter()
            connection.sendall(request)
            _receive(connection, answer)
            times.append(time.perf_counter() - began)
    server.join()
    return statistics.median(times[1:])
