"""Stand-ins for what lies between firmware and a server. Each is a thread that tests can upset."""

import math
import os
import select
import socket
import struct
import threading
import time
import tty
from contextlib import suppress


class Link(threading.Thread):
    def __init__(self):
        super().__init__(daemon=True)
        self.firmware = None
        self.lock = threading.RLock()
        self.closed = False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.closed = True

    def plug(self, port):
        with self.lock:
            self.reset()
            self.firmware = socket.create_connection(("127.0.0.1", port))
            self.firmware.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def run(self):
        while not self.closed:
            ready = select.select([end for end in self.ends() if end], [], [], 0.02)[0]
            with self.lock:
                for end in ready:
                    if end in self.ends():
                        self.carry(end)

    def from_firmware(self):
        with suppress(ConnectionError):
            if data := self.firmware.recv(4096):
                return data
        self.firmware = None
        return b""

    def to_firmware(self, data):
        with suppress(ConnectionError):
            if self.firmware:
                self.firmware.sendall(data)


class Deck(Link):
    """The AI-deck's Wi-Fi chip: it listens, checks each CPX packet, and drops what has no taker.

    It shares no code with the server's CPX, so that it can disagree with it. What would harm a real
    one goes in `violations`. The quirks of the processors behind it are in deck_sdk.c.
    """

    STM32, HOST, GAP8, CONSOLE, APP = 1, 3, 4, 2, 5
    LONGEST = {STM32: 100, GAP8: 1022}
    """The chip would cut a longer packet for the STM32 into fragments, which nano does not join."""
    WINDOW, SEGMENT = 5744, 1440

    def __init__(self):
        super().__init__()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, self.WINDOW)
        self.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, self.SEGMENT)
        self.address = "{}:{}".format(*self.listener.getsockname())
        self.server = None
        self.from_server = bytearray()
        self.reset()

    def reset(self):
        self.up, self.down, self.violations = [], [], []
        self.node = self.GAP8
        """The processor that the firmware runs on."""
        self.stall_after = math.inf
        """How many packets it takes from the server before it stops reading."""
        self.from_node = bytearray()
        self.mishaps = {}
        """What to do in place of passing on the nth packet up; each is given the packet."""

    def ends(self):
        return self.listener, self.firmware, len(self.down) < self.stall_after and self.server

    def carry(self, end):
        if end is self.listener:
            self.server, self.from_server = self.listener.accept()[0], bytearray()
            self.server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        elif end is self.firmware:
            self.from_node += self.from_firmware()
            for packet in self.packets(self.from_node, self.node, self.HOST):
                self.up.append(packet[4:])
                self.mishaps.get(len(self.up), self.to_server)(packet)
        else:
            self.hear_server()

    def hear_server(self):
        """As the chip does: one read for a length, and then reads until the packet is whole."""
        pending, data = self.from_server, b""
        wanted = 2 + int.from_bytes(pending[:2], "little") - len(pending)
        with suppress(ConnectionError):
            data = self.server.recv(wanted)
        if not data:
            self.server = None
            if pending:
                self.violations.append("the server closed inside a packet, so the chip hangs")
        elif len(pending) + len(data) == 1:
            self.violations.append("a length in two pieces is misread")
        pending += data
        for packet in self.packets(pending, self.HOST, self.node):
            self.down.append(packet[4:])
            self.to_firmware(self.chatter(self.HOST, self.node) + packet)

    def packets(self, pending, source, destination):
        while len(pending) >= 4 and len(pending) >= 2 + int.from_bytes(pending[:2], "little"):
            length, route, function = struct.unpack_from("<HBB", pending)
            expected = 1 << 6 | source << 3 | destination, self.APP
            if not 2 < length <= self.LONGEST[self.node] or (route, function) != expected:
                self.violations.append((length, route, function))
            yield bytes(pending[: 2 + length])
            del pending[: 2 + length]

    @staticmethod
    def pack(source, destination, function, data):
        route = 1 << 6 | source << 3 | destination
        return struct.pack("<HBB", 2 + len(data), route, function) + data

    def chatter(self, source, destination, function=CONSOLE):
        return self.pack(source, destination, function, b"chat" * 10)

    def to_server(self, packet):
        """With the console's packets, and those of an application on the other processor."""
        other = self.chatter(self.GAP8 + self.STM32 - self.node, self.HOST, self.APP)
        if self.server:
            self.server.sendall(self.chatter(self.node, self.HOST) + other + packet)

    def stall(self, seconds):
        return lambda packet: (time.sleep(seconds), self.to_server(packet))

    def drop(self, packet):
        pass

    def hang_up(self, packet):
        self.server.close()
        self.server = None


class Wire(Link):
    """A serial cable, whose server's end is a real terminal device."""

    def __init__(self):
        super().__init__()
        self.terminal, self.held = os.openpty()
        tty.setraw(self.held)
        self.device = os.ttyname(self.held)
        self.reset()

    def reset(self):
        self.flip_at = {"up": -1, "down": -1}
        """How many bytes go by in each direction before one is damaged."""

    def ends(self):
        return self.terminal, self.firmware

    def carry(self, end):
        if end is self.firmware:
            os.write(self.terminal, self.damage("up", self.from_firmware()))
        else:
            self.to_firmware(self.damage("down", os.read(self.terminal, 4096)))

    def damage(self, direction, data):
        data, at = bytearray(data), self.flip_at[direction]
        if 0 <= at < len(data):
            data[at] ^= 0x10
        self.flip_at[direction] -= len(data)
        return data
