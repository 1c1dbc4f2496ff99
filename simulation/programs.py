"""Programs for a simulated pool, each checked against the same commands on plain arrays.

A launch with a race has two outcomes, so it doubles the models. The reads must all agree with one
of them: results from two runs of one launch agree with none.
"""

from collections import Counter
from collections.abc import Iterator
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

_MODELS = 16


class Reading(Ticket):
    def __init__(self, outcomes: list[bytes]) -> None:
        self.outcomes = outcomes
        """What each model has. A later model descends from the one at its index modulo these."""
        self.expected = outcomes[0]
        self.got = bytearray(len(self.expected))


class Host:
    """Gives each command to the engine and to its own model of the buffers."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.engine = world.engine
        self.model: dict[Buffer, Bytes] = {}
        self.models = [self.model]
        self.tickets: list[Ticket] = []
        self.printed: list[set[bytes]] = []
        self.build()

    def build(self) -> None:
        self.program = self.world.build(kernels.RECIPE)

    def create(self, size: int) -> Buffer:
        buffer = self.world.create(size)
        for model in self.models:
            model[buffer] = np.zeros(size, np.uint8)
        return buffer

    def release(self, buffer: Buffer) -> None:
        for model in self.models:
            del model[buffer]
        self.world.give(events.Release(buffer))

    def write(self, buffer: Buffer, region: m.Region, data: bytes) -> None:
        self.world.write(buffer, region, data)
        self._scatter(buffer, region, [data] * len(self.models))

    def fill(self, buffer: Buffer, start: int, end: int, pattern: bytes) -> None:
        self.world.give(events.Fill(buffer, start, end, pattern, self._ticket()))
        data = pattern * ((end - start) // len(pattern))
        self._scatter(buffer, (start, end), [data] * len(self.models))

    def copy(self, source: Buffer, target: Buffer, a: m.Box, b: m.Box, shape: m.Shape) -> None:
        self.world.give(events.Enqueue(copy(source, target, a, b, shape), self._ticket()))
        self._scatter(target, from_box(b, shape), self._outcomes(source, from_box(a, shape)))

    def launch(self, name: str, out: Buffer, source: Buffer, k: int = 3) -> Ticket:
        items = min(out.size, source.size) // 4
        value = k.to_bytes(4, "little")
        self.tickets.append(
            self.world.launch(self.program, name, (out, source), [value], (items,), (16,))
        )
        before = len(self.models)
        if name in kernels.RACY and before < _MODELS:
            self.models += [{b: a.copy() for b, a in model.items()} for model in self.models]
        texts = {
            kernels.run(name, [model[out], model[source], value], 0, items, index // before)
            for index, model in enumerate(self.models if name != "fatal" else ())
        }
        self.printed += [texts] if any(texts) else []
        return self.tickets[-1]

    def read(self, buffer: Buffer, region: m.Region = (), *, wait: bool = True) -> Reading:
        region = region or (0, buffer.size)
        self.tickets.append(reading := Reading(self._outcomes(buffer, region)))
        self.world.give(events.Read(buffer, region, memoryview(reading.got), reading))
        if wait:
            self.world.finish(reading)
        return reading

    def verify(self, *, errors_allowed: bool = False) -> bool:
        """Read everything, and assert that no result is wrong. True if nothing failed."""
        for buffer in self.model:
            self.read(buffer, wait=False)
        self.world.finish(*self.tickets)
        clean = not any(ticket.status for ticket in self.tickets)
        assert clean or errors_allowed, self.world.said
        readings = [each for each in self.tickets if isinstance(each, Reading) and not each.status]
        assert any(
            all(each.got == each.outcomes[index % len(each.outcomes)] for each in readings)
            for index in range(len(self.models))
        ), "the reads agree with no single run of the program"
        if clean:
            lines = Counter(bytes(self.world.printed).splitlines(True))
            assert lines.total() == len(self.printed)
            assert lines >= Counter(min(texts) for texts in self.printed if len(texts) == 1)
            assert set(lines) <= set[bytes]().union(*self.printed)
        return clean

    @property
    def may_race(self) -> bool:
        """Past this many models, only one order of each further race is right."""
        return len(self.models) < _MODELS

    def gather(self, buffer: Buffer, region: m.Region) -> bytes:
        return self._outcomes(buffer, region)[0]

    def _outcomes(self, buffer: Buffer, region: m.Region) -> list[bytes]:
        return [
            b"".join(model[buffer][a:b].tobytes() for a, b in intervals(region))
            for model in self.models
        ]

    def _scatter(self, buffer: Buffer, region: m.Region, outcomes: list[bytes]) -> None:
        for model, data in zip(self.models, outcomes, strict=True):
            rest = np.frombuffer(data, np.uint8)
            for start, end in intervals(region):
                model[buffer][start:end], rest = rest[: end - start], rest[end - start :]

    def _ticket(self) -> Ticket:
        self.tickets.append(Ticket())
        return self.tickets[-1]


def random_program(host: Host, chance: Random, commands: int, *, races: bool = False) -> None:
    """Commands of every kind, on buffers on both sides of each size threshold."""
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
        kinds |= {"release": 1, "rebuild": 0.3, "sleep": 2, "maintain": 1, "loop": 1.5, "solve": 1}  # type: ignore[dict-item]
        kinds["race"] = 4 * (races and host.may_race)
        match chance.choices(list(kinds), list(kinds.values()))[0]:
            case "launch":
                host.launch(chance.choice(kernels.DETERMINISTIC), a, b, chance.getrandbits(32))
            case "race":
                _race(host, chance, a, b)
            case "loop":
                _loop(host, chance, a, b)
            case "solve":
                long_loop(host, chance, a, b, chance.randint(4, 30), races=races)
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
            case "maintain":
                host.engine.lineage.growth += 1 << 40  # As if the run had been long.
                host.engine.lineage.nanoseconds += chance.choice([0, 1 << 40])


def _race(host: Host, chance: Random, a: Buffer, b: Buffer) -> None:
    if chance.random() < 0.5:
        host.launch("ranked", a, b, chance.getrandbits(32))
        return
    host.write(a, (0, 4), bytes(4))
    host.launch(chance.choice(["compact", "compact", "flagged"]), a, b, chance.getrandbits(32))
    if chance.random() < 0.7:
        count = int.from_bytes(host.read(a, (0, 4)).got, "little")
        used = chance.choice([count, count, count // 2])
        host.read(a, (0, min(4 + 4 * used, a.size)), wait=chance.random() < 0.8)


def long_loop(host: Host, chance: Random, a: Buffer, b: Buffer, turns: int, *, races: bool) -> None:
    """One that is worth running ahead. Its next turn may be fatal, and any may be disturbed."""
    names = chance.choices(("scale", "accumulate", "total", "stray"), k=chance.randint(1, 3))
    swapping, renewing, uploading, marching, hurried = (chance.random() < 0.3 for _ in range(5))
    reading, stride = chance.random() < 0.8, chance.choice([0, 1, 1, 7])
    constant = chance.randbytes(8)

    def turn(number: int, out: Buffer, source: Buffer) -> Iterator[object]:
        if uploading:
            yield host.write(out, (8, 20), constant + number.to_bytes(4, "little"))
        middle = host.create(out.size) if renewing else source
        for index, name in enumerate(names):
            pair = (out, middle) if index % 2 else (middle, out)
            yield host.launch(name, *pair, kernels.CLIFF - 1 - stride * (turns - 1 - number))
        if reading:
            start = 4 * number * marching
            pending = host.read(out, (start, start + 16), wait=not hurried)
            if hurried:  # More work goes out before the program looks at that.
                yield host.launch("accumulate", out, middle, 5)
            yield host.world.finish(pending)
        else:
            yield host.world.finish(host.tickets[-1])
        if renewing:
            host.release(middle)

    for number in range(turns):
        for _ in turn(number, a, b):
            if chance.random() < 0.3 / turns:
                _interrupt(host, chance, a, b, races=races)
        a, b = (b, a) if swapping else (a, b)


def _interrupt(host: Host, chance: Random, a: Buffer, b: Buffer, *, races: bool) -> None:
    match chance.choice(["read", "write", "wait", "sleep", "race"]):
        case "read":
            host.read(b, wait=chance.random() < 0.5)
        case "write":
            host.write(b, (0, 4), chance.randbytes(4))
        case "wait":
            host.world.finish(*host.tickets[-1:])
        case "sleep":
            host.world.sleep(chance.choice([0.01, 10]))
        case "race" if races and host.may_race:
            _race(host, chance, a, b)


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
