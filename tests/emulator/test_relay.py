"""Times are checked from below only: a busy machine can make the link late, but never early."""

import contextlib
import random
import socket
import socketserver
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from emulator.profiles import Profile
from emulator.relay import ShapedLink
from outboard.config.address import Address


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            while data := self.request.recv(65536):
                self.request.sendall(data)


@pytest.fixture(scope="module")
def echo():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield Address(*server.server_address)
        server.shutdown()


def exchange(client, data):
    threading.Thread(target=client.sendall, args=[data]).start()
    return client.recv(len(data), socket.MSG_WAITALL)


def test_bytes_arrive_whole_and_no_sooner_than_the_rate_allows(echo):
    data = random.Random(1).randbytes(2_500_000)
    with ShapedLink(echo, "wifi") as link, socket.create_connection(link.address) as client:
        began = time.monotonic()
        assert exchange(client, data) == data
        assert time.monotonic() - began >= 0.2
        assert link.traffic()[:2] == (len(data), len(data))


def test_round_trips_are_paid_and_counted(echo):
    began = time.monotonic()
    with ShapedLink(echo, "lte") as link, socket.create_connection(link.address) as client:
        for _ in range(3):
            assert exchange(client, b"x") == b"x"
        assert time.monotonic() - began >= 4 * 0.04
        assert link.traffic() == (3, 3, 3, 1)


def test_the_end_of_a_stream_follows_its_bytes(echo):
    with ShapedLink(echo, "drone") as link, socket.create_connection(link.address) as client:
        client.sendall(b"last")
        client.shutdown(socket.SHUT_WR)
        assert client.makefile("rb").read() == b"last"


def test_a_sender_feels_a_slow_link(echo):
    with ShapedLink(echo, "drone") as link, socket.create_connection(link.address) as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)  # Or the kernel may grow it.
        client.settimeout(0.2)
        with pytest.raises(TimeoutError):
            client.sendall(bytes(1_000_000))


@pytest.mark.parametrize("direction", ["up", "down"])
def test_a_cut_falls_on_the_chosen_byte_and_only_once(echo, direction):
    with ShapedLink(echo) as link:
        link.cut_after(**{direction: 1234})
        with socket.create_connection(link.address) as client, pytest.raises(ConnectionResetError):
            client.sendall(bytes(5000))
            client.makefile("rb").read()
        assert getattr(link.traffic(), direction) == 1234
        with socket.create_connection(link.address) as client:
            assert exchange(client, bytes(5000)) == bytes(5000)


def test_a_stall_and_a_new_profile_take_hold_on_an_open_connection(echo):
    with ShapedLink(echo) as link, socket.create_connection(link.address) as client:
        assert exchange(client, b"a") == b"a"
        began = time.monotonic()
        link.shape(Profile.steady(10, 10, 100))
        link.stall(0.1)
        assert exchange(client, b"b") == b"b"
        assert time.monotonic() - began >= 0.2


def test_it_runs_as_a_process_with_a_trace(echo, tmp_path):
    trace = tmp_path / "up.trace"
    trace.write_text("50\n")
    command = [sys.executable, "-m", "emulator.relay", str(echo.port), "lan"]
    command += ["--up", trace]
    root = Path(__file__).parents[2]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as relay:
        try:
            with socket.create_connection(Address.parse(relay.stdout.readline())) as client:
                began = time.monotonic()
                assert exchange(client, bytes(6000)) == bytes(6000)
                assert time.monotonic() - began >= 0.15
        finally:
            relay.terminate()
