"""Programs for a simulated pool, each checked against the same commands on plain arrays."""

from random import Random

import numpy as np

from outboard.coherence.buffer import Buffer
from outboard.coherence.region import from_box, intervals, size
from outboard.engine import events
from outboard.protocol import messages as m
from outboard.work.commands import copy
from simulation import kernels
from simulation.worker import Bytes
from simulation.world import Ticket, World


class Reading(Ticket):
    def __init__(self, expected: bytes) -> None:
        self.expected = expected
        self.got = bytearray(len(expected))


class Host:
    """Gives each command to the engine and to its own model of the buffers."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.engine = world.engine
        self.model: dict[Buffer, Bytes] = {}
        self.tickets: list[Ticket] = []
        self.printed: list[bytes] = []
        self.build()

    def build(self) -> None:
        self.program = self.world.build(kernels.RECIPE)

    def create(self, size: int) -> Buffer:
        buffer = self.world.create(size)
        self.model[buffer] = np.zeros(size, np.uint8)
        return buffer

    def release(self, buffer: Buffer) -> None:
        del self.model[buffer]
        self.world.give(events.Release(buffer))

    def write(self, buffer: Buffer, region: m.Region, data: bytes) -> None:
        self.world.write(buffer, region, data)
        self._scatter(buffer, region, data)

    def fill(self, buffer: Buffer, start: int, end: int, pattern: bytes) -> None:
        self.world.give(events.Fill(buffer, start, end, pattern, self._ticket()))
        self._scatter(buffer, (start, end), pattern * ((end - start) // len(pattern)))

    def copy(self, source: Buffer, target: Buffer, a: m.Box, b: m.Box, shape: m.Shape) -> None:
        self.world.give(events.Enqueue(copy(source, target, a, b, shape), self._ticket()))
        self._scatter(target, from_box(b, shape), self.gather(source, from_box(a, shape)))

    def launch(self, name: str, out: Buffer, source: Buffer, k: int = 3) -> Ticket:
        items = min(out.size, source.size) // 4
        value = k.to_bytes(4, "little")
        self.tickets.append(
            self.world.launch(self.program, name, (out, source), [value], (items,), (16,))
        )
        if name != "fatal":
            text = kernels.run(name, [self.model[out], self.model[source], value], 0, items)
            self.printed += [text] if text else []
        return self.tickets[-1]

    def read(self, buffer: Buffer, region: m.Region = (), *, wait: bool = True) -> Reading:
        region = region or (0, buffer.size)
        self.tickets.append(reading := Reading(self.gather(buffer, region)))
        self.world.give(events.Read(buffer, region, memoryview(reading.got), reading))
        if wait:
            self.world.finish(reading)
        return reading

    def verify(self, *, errors_allowed: bool = False) -> bool:
        """Read everything, and assert that no result is wrong. True if nothing failed."""
        for buffer in self.model:
            self.read(buffer, wait=False)
        self.world.finish(*self.tickets)
        for ticket in self.tickets:
            assert errors_allowed or not ticket.status, self.world.said
            if isinstance(ticket, Reading) and not ticket.status:
                assert ticket.got == ticket.expected, "a read gave the wrong bytes"
        clean = not any(ticket.status for ticket in self.tickets)
        assert not clean or sorted(self.world.printed.splitlines(True)) == sorted(self.printed)
        return clean

    def gather(self, buffer: Buffer, region: m.Region) -> bytes:
        return b"".join(self.model[buffer][a:b].tobytes() for a, b in intervals(region))

    def _scatter(self, buffer: Buffer, region: m.Region, data: bytes) -> None:
        indices = np.concatenate([np.arange(a, b) for a, b in intervals(region)])
        self.model[buffer][indices] = np.frombuffer(data, np.uint8)

    def _ticket(self) -> Ticket:
        self.tickets.append(Ticket())
        return self.tickets[-1]


def random_program(host: Host, chance: Random, commands: int) -> None:
    """Race-free commands of every kind, on buffers on both sides of each size threshold."""
    sizes = chance.sample([256, 1024, 16384, 40960, 81920], 2)

    def rectangle(*buffers: Buffer) -> tuple[list[m.Box], m.Shape]:
        room = min(buffer.size for buffer in buffers)
        if chance.random() < 0.4:
            return [(0, room, room)] * len(buffers), (room, 1, 1)
        rows = chance.choice([1, 1, 3, 8])
        pitch = chance.randint(1, room // rows)
        boxes = [(chance.randint(0, each.size - rows * pitch), pitch, 0) for each in buffers]
        return boxes, (chance.randint(1, pitch), rows, 1)

    for _ in range(commands):
        while len(host.model) < 4:
            host.create(chance.choice(sizes))
        a, b = chance.sample(list(host.model), 2)
        (box, other), shape = rectangle(a, b)
        region = from_box(box, shape)
        kinds = {"launch": 10, "write": 4, "rewrite": 1, "read": 4, "fill": 1, "copy": 2}
        kinds |= {"release": 1, "rebuild": 0.3, "sleep": 2, "tend": 1, "loop": 1.5}  # type: ignore[dict-item]
        match chance.choices(list(kinds), list(kinds.values()))[0]:
            case "launch":
                host.launch(chance.choice(kernels.DETERMINISTIC), a, b, chance.getrandbits(32))
            case "loop":
                _loop(host, chance, a, b)
            case "write":
                host.write(a, region, chance.randbytes(size(region)))
            case "rewrite":
                data = bytearray(host.gather(a, region))
                data[chance.randrange(len(data))] ^= chance.getrandbits(1)
                host.write(a, region, bytes(data))
            case "read":
                host.read(a, region, wait=chance.random() < 0.6)
            case "fill":
                pattern = chance.randbytes(chance.choice([1, 4, 16]))
                start, end = sorted(chance.sample(range(0, a.size + 1, 16), 2))
                host.fill(a, start, end, pattern)
            case "copy":
                host.copy(a, b, box, other, shape)
            case "release":
                host.release(a)
            case "rebuild":
                old = host.program
                host.build()
                if host.program.built.status:
                    host.program = old
                else:
                    host.world.give(events.Forget(old))
            case "sleep":
                host.world.sleep(chance.expovariate(10))
            case "tend":
                host.engine.lineage.growth = 1 << 40  # As if the run had been long.


def _loop(host: Host, chance: Random, a: Buffer, b: Buffer) -> None:
    """A step that repeats, with values that change, and buffers that swap or are made anew."""
    names = chance.choices(kernels.DETERMINISTIC, k=chance.randint(1, 4))
    swapping, renewing, reading = (chance.random() < 0.5 for _ in range(3))
    for turn in range(chance.randint(2, 5)):
        middle = host.create(a.size) if renewing else b
        for index, name in enumerate(names):
            host.launch(name, *((a, middle) if index % 2 else (middle, a)), turn * (index % 3))
        if reading:
            host.read(a, (0, 16))
        else:
            host.world.finish(host.tickets[-1])
        if renewing:
            host.release(middle)
        a, b = (b, a) if swapping else (a, b)
