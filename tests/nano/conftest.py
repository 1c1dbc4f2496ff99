import shutil
import socket
import struct
import subprocess
import time
from functools import cache
from itertools import count
from pathlib import Path

import pytest

from examples.drone import fly
from outboard.cl import constants as c
from outboard.protocol import messages as m
from outboard.protocol import nano
from outboard.protocol.nano import Kind
from tests.conftest import serving
from tests.nano.links import Deck, Wire

LOST = {"error": c.DEVICE_NOT_AVAILABLE}


@pytest.fixture(scope="package")
def programs(tmp_path_factory):
    return shutil.copytree(fly.HERE / "programs", tmp_path_factory.mktemp("nano") / "programs")


@pytest.fixture(scope="package")
def links():
    with Deck() as deck, Wire() as wire:
        yield deck, wire


@pytest.fixture(scope="package")
def nano_server(tmp_path_factory, links, programs):
    """One real server, which has dialled both a deck and a serial port."""
    options = "--cpx", links[0].address, "--serial", links[1].device, "--programs", str(programs)
    with serving(tmp_path_factory.mktemp("nano-server"), *options) as server:
        yield server


@pytest.fixture
def deck(links, nano_server):
    yield links[0]
    assert links[0].violations == []


@pytest.fixture
def wire(links, nano_server):
    return links[1]


@pytest.fixture(scope="package")
def build(tmp_path_factory, nano_server):
    """The drone, or other flight code from this folder or its own, for one of its boards."""
    folder, numbers = tmp_path_factory.mktemp("nano"), count()

    @cache
    def build(target, flight=None, **settings):
        if flight:
            ours = Path(__file__).with_name(flight)
            settings["flight"] = ours if ours.exists() else flight
        program = fly.make(target, folder, nano_server.token, **settings)
        return program.rename(folder / f"{target}-{next(numbers)}")

    return build


@pytest.fixture(scope="package")
def native(build):
    @cache
    def native(flight, frames):
        command = [build("desktop", flight), f"frames={frames}"]
        output = subprocess.check_output(command, cwd=fly.HERE, text=True)
        return [without_effort(fly.parse(line)) for line in output.splitlines()]

    return native


def without_effort(line):
    return {name: value for name, value in line.items() if name != "effort"}


@pytest.fixture
def hosted(nano_server):
    def hosted(program, link, upset=lambda: None, token=nano_server.token, node=None, **settings):
        with fly.hosted(program, token, **settings) as (port, lines):
            with link.lock:
                link.plug(port)
                link.node = node or Deck.GAP8
                upset()
            return [without_effort(line) for line in lines]

    return hosted


def emulated(firmware, wire):
    with socket.create_server(("127.0.0.1", 0)) as uart:
        wire.plug(uart.getsockname()[1])
        return [without_effort(line) for line in fly.emulate(firmware, uart)]


def message(command):
    encoded = m.encode(command)
    return len(encoded).to_bytes(2, "little") + encoded


class Speaker:
    """Firmware that sends whatever packets a test chooses."""

    SESSION = 200

    def __init__(self, deck):
        while not deck.server:
            time.sleep(0.01)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            deck.plug(listener.getsockname()[1])
            self.socket = listener.accept()[0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, kind, body, sequence=0):
        packet = nano.HEADER.pack(kind, self.SESSION, sequence) + body
        self.socket.sendall(Deck.pack(Deck.GAP8, Deck.HOST, Deck.APP, packet))

    def exchange(self, kind, body=b""):
        """The kind and the body of the answer."""
        self.send(kind, body)
        while True:
            length, _, function = struct.unpack("<HBB", self.socket.recv(4, socket.MSG_WAITALL))
            answer = self.socket.recv(length - 2, socket.MSG_WAITALL)
            if function == Deck.APP and answer[1] == self.SESSION:
                return answer[0], answer[nano.HEADER.size :]

    def hello(self, version=nano.VERSION):
        return self.exchange(Kind.HELLO, nano.HELLO.pack(version, 4, 1019))[1]

    def prove(self, proof):
        return self.exchange(Kind.PROOF, proof)[1][0]
