"""Both ends of a pipe, joined by a simulated link with a simulated clock."""

import mmap
from collections import deque

from outboard.protocol import greeting
from outboard.protocol.arena import Arena
from outboard.protocol.client_end import ClientEnd
from outboard.protocol.coding import Index, digest_of
from outboard.protocol.frames import Frame
from outboard.protocol.records import HELLOS
from outboard.protocol.server_end import ServerEnd

MEMORY = 1 << 29


class Content(dict):
    def load(self, digest, target):
        found = len(self.get(digest, b"")) == len(target)
        if found:
            target[:] = self[digest]
        return found

    def add(self, data):
        self[digest_of(data)] = data


def feed(end, data):
    """Hand bytes to an end as a socket would. Returns the frames that come of them."""
    frames = []
    while data:
        space = end.space()
        count = min(len(space), len(data))
        space[:count], data = data[:count], data[count:]
        frames += end.received(count)
    return frames


class Wire:
    """Frames that come out gather in `commands` and `replies`; notices are dropped."""

    def __init__(self, rate=1e6, round_trip=0.02, copies=1 << 22, content=None, index=None):
        self.now, self.rate, self.round_trip = 0.0, rate, round_trip
        self.content = Content() if content is None else content
        self.index = index or Index()
        arenas = Arena(mmap.mmap(-1, MEMORY)), Arena(mmap.mmap(-1, MEMORY))
        self.client = ClientEnd(arenas[0], lambda: self.now, b"session", copies, self.index)
        self.server = ServerEnd(arenas[1], lambda: self.now + 1e6, copies, self.content)
        self.commands, self.replies = deque(), deque()
        self.count = 0
        self.connect()

    def connect(self):
        """Begin a connection. Whatever was in flight on the last one is lost."""
        hello = self.client.hello(b"secret", self.round_trip)
        self._welcome = self.server.welcome(feed_greeting(hello))

    def flow(self, most=float("inf"), piece=16384):
        """Move bytes until all is quiet, or until `most` of them have crossed."""
        directions = (
            (self.client, self.server, self.commands),
            (self.server, self.client, self.replies),
        )
        if self._welcome:
            self.now += self.round_trip
            feed(self.client, self._welcome)
            self._welcome = b""
        while any(sender.output() is not None for sender, _, _ in directions):
            for sender, receiver, arrived in directions:
                delay = self.round_trip / 2
                while (data := sender.output()) is not None:
                    data = bytes(data[:piece])
                    sender.wrote(len(data))
                    kept = data[: min(most, len(data))]
                    self.now += delay + len(kept) / self.rate
                    arrived += (frame for frame in feed(receiver, kept) if frame.count)
                    most -= len(data)
                    if most < 0:
                        return
                    delay = 0 if sender.outbox.unwritten else self.round_trip / 2

    def command(self, body=b"", data=b"", room=0, key=0):
        self.count += 1
        at = self.client.arena.take(len(data) + room) if data or room else 0
        self.client.arena.view[at : at + len(data)] = data
        self.client.send(Frame(body, at, len(data), room, self.count, key))

    def answer(self, command, data=b""):
        """Do as a worker would: fill the room, if there is one, and say that it is done."""
        self.server.arena.view[command.at : command.at + len(data)] = data
        self.server.send(Frame(command.body, command.at, len(data), 0, command.count))

    def upload(self, data, key=0):
        """Returns the bytes that it took on the wire."""
        before = self.client.outbox.total
        self.command(data=data, key=key)
        self.flow()
        command = self.commands.popleft()
        assert payload(self.server, command) == data
        self.answer(command)
        self.flow()
        self.replies.popleft()
        return self.client.outbox.total - before

    def download(self, data, key=0):
        before = self.server.outbox.total
        self.command(room=len(data), key=key)
        self.flow()
        self.answer(self.commands.popleft(), data)
        self.flow()
        assert payload(self.client, self.replies.popleft()) == data
        return self.server.outbox.total - before


def payload(end, frame):
    return bytes(end.arena.slice(frame.at, frame.payload))


def feed_greeting(data):
    reader, hello = greeting.Reader(HELLOS, 1024), None
    while hello is None:
        count = len(reader.space())
        reader.space()[:], data = data[:count], data[count:]
        hello = reader.received(count)
    return hello
