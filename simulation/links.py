"""What carries a simulated session's frames."""

import mmap
from collections import deque
from collections.abc import Callable
from functools import partial

from blake3 import blake3

from emulator.profiles import Line, Profile, lines
from outboard.config.limits import GIB, KIB, MIB
from outboard.protocol import greeting, records
from outboard.protocol import messages as m
from outboard.protocol.arena import Arena
from outboard.protocol.client_end import ClientEnd
from outboard.protocol.coding import Index
from outboard.protocol.end import End
from outboard.protocol.frames import Frame
from outboard.protocol.server_end import ServerEnd
from simulation.clock import Clock

Deliver = Callable[[Frame], None]

_TICK = 0.125
_COPIES = 64 * MIB


class Direct:
    """The Unix socket to a local worker, which shares the client's memory."""

    _SECONDS = 30e-6

    def __init__(self, clock: Clock, arena: Arena, worker: Deliver, client: Deliver) -> None:
        self.arena = arena
        self._clock, self._worker, self._client = clock, worker, client

    def up(self, frame: Frame) -> None:
        self._clock.after(self._SECONDS, partial(self._worker, frame))

    def down(self, frame: Frame) -> None:
        self._clock.after(self._SECONDS, partial(self._client, frame))

    def close(self) -> None:
        pass


class Content(dict[bytes, bytes]):
    def load(self, digest: bytes, target: memoryview) -> bool:
        if digest in self:
            target[:] = self[digest]
        return digest in self

    def add(self, data: bytes) -> None:
        self[blake3(data).digest()] = data


class Piped:
    """The courier's and the server's own ends of the pipe, across a link with a profile."""

    def __init__(
        self, clock: Clock, arena: Arena, worker: Deliver, client: Deliver, profile: Profile
    ) -> None:
        self.arena = Arena(mmap.mmap(-1, GIB))
        self.client = ClientEnd(arena, clock, bytes(16), _COPIES, Index())
        self.server = ServerEnd(self.arena, clock, _COPIES, Content())
        self.cuts = 0
        self._clock, self._to_worker, self._to_client = clock, worker, client
        self._round_trip = profile.round_trip
        up, down = lines(profile)
        self._up = _Flow(self, clock, up, self.client, self._at_server)
        self._down = _Flow(self, clock, down, self.server, self._at_client)
        self._link: m.Link | None = None
        self._closed = False
        self._connect()
        self._tick()

    def up(self, frame: Frame) -> None:
        self.client.send(frame)
        self._up.pump()

    def down(self, frame: Frame) -> None:
        self.server.send(frame)
        self._down.pump()

    def cut_after(self, count: int, *, upward: bool, outage: float) -> None:
        """Break the connection when so many more bytes have arrived in one direction."""
        (self._up if upward else self._down).fuse = (count, outage)

    def change(self, profile: Profile) -> None:
        self._up.line.change(profile.up, profile.round_trip / 2)
        self._down.line.change(profile.down, profile.round_trip / 2)

    def stall(self, seconds: float) -> None:
        for flow in (self._up, self._down):
            flow.line.send(self._clock(), int(flow.line.capacity.rate * seconds))

    def cut(self, outage: float) -> None:
        self.cuts += 1
        self._up.disconnect()
        self._down.disconnect()
        self._clock.after(outage + 2 * self._round_trip, self._connect)

    def close(self) -> None:
        self._closed = True
        self._up.disconnect()
        self._down.disconnect()

    def _connect(self) -> None:
        if not self._closed:
            self._hello: greeting.Reader[records.Hello] | None
            self._hello = greeting.Reader(records.HELLOS, KIB)
            self._up.connect(self.client.hello(bytes(16), self._round_trip))

    def _tick(self) -> None:
        if not self._closed:
            self.client.tick()
            self.server.tick()
            self._up.pump()
            self._down.pump()
            self._clock.after(_TICK, self._tick)

    def _at_server(self, data: memoryview) -> None:
        while data:
            if self._hello:
                data, count = _pour(data, self._hello.space())
                if hello := self._hello.received(count):
                    self._hello = None
                    self._down.connect(self.server.welcome(hello))
            else:
                data, count = _pour(data, self.server.space())
                for frame in self.server.received(count):
                    self._to_worker(frame)
        self._down.pump()

    def _at_client(self, data: memoryview) -> None:
        while data:
            data, count = _pour(data, self.client.space())
            frames = self.client.received(count)
            link, told = self.client.link(), self._link
            if frames or not told or (link.up, link.down) != (told.up, told.down):
                self._link = link
                self._to_client(Frame(m.encode([link])))
            for frame in frames:
                self._to_client(frame)
        self._up.pump()


class _Flow:
    """One direction of one connection after another."""

    def __init__(
        self,
        pipe: Piped,
        clock: Clock,
        line: Line,
        source: End,
        deliver: Callable[[memoryview], None],
    ) -> None:
        self.line = line
        self.fuse: tuple[int, float] | None = None
        self._pipe, self._clock, self._source, self._deliver = pipe, clock, source, deliver
        self._segment = max(4 * KIB, int(line.capacity.rate * 0.002))
        self._flight: deque[bytes] | None = None
        self._resting = False

    def connect(self, first: bytes) -> None:
        self._flight = deque()
        self._transmit(first)
        self.pump()

    def disconnect(self) -> None:
        self._flight = None

    def pump(self) -> None:
        while self._flight is not None and not self._resting:
            if self.line.free_at > self._clock() + 0.002:
                self._resting = True
                self._clock.at(self.line.free_at - 0.001, self._wake)
            elif data := self._source.output():
                segment = bytes(data[: self._segment])
                self._source.wrote(len(segment))
                self._transmit(segment)
            else:
                break

    def _wake(self) -> None:
        self._resting = False
        self.pump()

    def _transmit(self, data: bytes) -> None:
        assert self._flight is not None
        self._flight.append(data)
        arrival = self.line.send(self._clock(), len(data))
        self._clock.at(arrival, partial(self._arrive, self._flight))

    def _arrive(self, flight: deque[bytes]) -> None:
        if flight is not self._flight:
            return
        data = memoryview(flight.popleft())
        if self.fuse and self.fuse[0] < len(data):
            (count, outage), self.fuse = self.fuse, None
            self._deliver(data[:count])
            self._pipe.cut(outage)
            return
        if self.fuse:
            self.fuse = (self.fuse[0] - len(data), self.fuse[1])
        self._deliver(data)


def _pour(data: memoryview, space: memoryview) -> tuple[memoryview, int]:
    count = min(len(data), len(space))
    space[:count] = data[:count]
    return data[count:], count
