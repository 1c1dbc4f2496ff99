"""Recording what a program asks of the engine, and how long it took, for `simulation.playback`.

A recording holds sources and kernels' scalar arguments, but no byte of any buffer. In their place
it notes which blocks were equal to one another, and how well they compress.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import zstandard
from blake3 import blake3
from msgspec import Struct, field
from msgspec.structs import replace

from outboard.config import store
from outboard.config.limits import KIB
from outboard.config.say import say
from outboard.engine import events as e
from outboard.protocol import messages as m
from outboard.work.commands import Ticket

T = TypeVar("T")

VERSION = 1
BLOCK_BYTES = 64 * KIB


class Entry(Struct, array_like=True, tag=True):
    """Something that the program did. Buffers and programs go by the ids that they had."""

    pause: float
    """The program's own seconds since the last entry, without its waits."""


class Contents(Struct, array_like=True):
    blocks: list[int] = []
    """A number for each block. Equal numbers stand for equal bytes."""
    density: float = 1
    """The size of a sample under zstd, as a share of its own."""


class Create(Entry):
    buffer: int
    size: int


class Release(Entry):
    buffer: int


class Write(Entry):
    buffer: int
    region: m.Region
    contents: Contents


class Fill(Entry):
    buffer: int
    start: int
    end: int
    pattern_bytes: int


class Read(Entry):
    buffer: int
    region: m.Region
    contents: Contents = field(default_factory=Contents)


class Run(Entry):
    command: m.Launch | m.Copy
    seconds: float = 0
    """On the device."""
    ended: float = 0
    given: float = 0
    """Both by the client's clock. What the device's time leaves unexplained may be a compile."""


class Build(Entry):
    program: int
    recipe: m.Recipe
    kernels: tuple[m.Signature, ...] = ()
    seconds: float = 0


class Forget(Entry):
    program: int


class Flush(Entry):
    pass


class Await(Entry):
    commands: int
    """It waits for this many of its fills, reads and runs, counted from the first."""


Entries = list[Create | Release | Write | Fill | Read | Run | Build | Forget | Flush | Await]


class Recorded(Struct):
    entries: Entries = []
    device: m.Description | None = None
    start_seconds: float = 0
    """How long the member took to join."""


def read(path: Path) -> Recorded:
    if (recorded := store.read(path, Recorded, VERSION, precious=True)) is None:
        raise FileNotFoundError(path)
    return recorded


class _Ticket(Struct):
    inner: Ticket
    note: Callable[[float], None]
    finished: bool = False

    def finish(self, status: int, nanoseconds: int) -> None:
        self.finished = True
        self.note(nanoseconds / 1e9)
        self.inner.finish(status, nanoseconds)


class Recorder:
    """For a pool of one member, whose times are then those of whole launches on one device."""

    def __init__(self, folder: str) -> None:
        self._path = Path(folder, f"{os.getpid()}.recording").absolute()
        self._recorded = Recorded()
        self._began = self._built = time.monotonic()
        self._last = self._began - time.thread_time()  # The program's start counts too.
        self._waits = 0
        self._blocks: dict[bytes, int] = {}
        self._builds: dict[int, tuple[Build, float]] = {}
        self._tickets: list[_Ticket] = []
        self._counts: dict[object, int] = {}
        self._finished = 0

    def giving(self, give: Callable[[e.Event], None]) -> Callable[[e.Event], None]:
        def recording(event: e.Event) -> None:
            given = time.monotonic()
            give(self._before(event))
            # These get their ids from the engine.
            if isinstance(event, e.Create):
                self._add(Create, event.buffer.id, event.buffer.size)
            elif isinstance(event, e.Build):
                build = self._add(Build, event.program.id, event.program.recipe)
                self._builds[build.program] = build, given

        return recording

    def flushing(self, flush: Callable[[], None]) -> Callable[[], None]:
        def recording() -> None:
            if self._recorded.entries and type(self._recorded.entries[-1]) is not Flush:
                self._add(Flush)
            flush()

        return recording

    def waiting(self, wait: Callable[..., None]) -> Callable[..., None]:
        def recording(*arguments: object) -> None:
            self._waits += 1
            pause = time.monotonic() - self._last if self._waits == 1 else 0
            try:
                wait(*arguments)
            finally:
                self._waits -= 1
                self._last = time.monotonic() - pause

        return recording

    def awaited(self, ticket: object) -> None:
        """The program has waited for a command, or would have had to on a slower pool."""
        while self._finished < len(self._tickets) and self._tickets[self._finished].finished:
            self._finished += 1
        self._add(Await, self._counts.get(ticket, self._finished))

    def close(self) -> None:
        self._add(Flush)
        try:
            store.write(self._path, self._recorded, VERSION)
        except OSError as error:
            say(f"cannot write {self._path}: {error.strerror}. Check OUTBOARD_RECORD.")

    def _add(self, kind: Callable[..., T], *fields: object) -> T:
        now = time.monotonic()
        entry = kind(0 if self._waits else max(now - self._last, 0), *fields)
        self._recorded.entries.append(entry)  # type: ignore[arg-type]
        self._last = now
        return entry

    def _before(self, event: e.Event) -> e.Event:
        match event:
            case e.Release(buffer):
                self._add(Release, buffer.id)
            case e.Forget(program):
                self._add(Forget, program.id)
            case e.Write(buffer, region, source):
                self._add(Write, buffer.id, region, self._contents(source))
            case e.Fill(buffer, start, end, pattern):
                self._add(Fill, buffer.id, start, end, len(pattern))
                return replace(event, ticket=self._ticket(event.ticket, lambda _: None))
            case e.Read(buffer, region, target):
                reading = self._add(Read, buffer.id, region)

                def arrived(_: float) -> None:
                    reading.contents = self._contents(memoryview(bytes(target)))

                return replace(event, ticket=self._ticket(event.ticket, arrived))
            case e.Enqueue(command):
                run = self._add(Run, command.message())
                run.given = time.monotonic() - self._began

                def ran(seconds: float) -> None:
                    run.seconds, run.ended = seconds, time.monotonic() - self._began

                return replace(event, ticket=self._ticket(event.ticket, ran))
            case e.Received(_, frames):
                for frame in frames:
                    for reply in m.decode_replies(frame.body):
                        self._hear(reply)
        return event

    def _hear(self, reply: m.Reply) -> None:
        recorded, now = self._recorded, time.monotonic()
        if isinstance(reply, m.Ready) and not recorded.device:
            recorded.device, recorded.start_seconds = reply.description, now - self._began
            self._built = now
        elif isinstance(reply, m.Built) and reply.program in self._builds:
            build, given = self._builds.pop(reply.program)
            build.kernels, build.seconds = reply.kernels, now - max(given, self._built)
            self._built = now

    def _ticket(self, inner: Ticket, note: Callable[[float], None]) -> _Ticket:
        self._tickets.append(_Ticket(inner, note))
        self._counts[inner] = len(self._tickets)
        return self._tickets[-1]

    def _contents(self, data: memoryview) -> Contents:
        began, known = time.monotonic(), self._blocks
        blocks = [data[at : at + BLOCK_BYTES] for at in range(0, len(data), BLOCK_BYTES)]
        numbers = [known.setdefault(blake3(bytes(each)).digest(16), len(known)) for each in blocks]
        sample = blocks[len(blocks) // 2] if blocks else b"\0"
        density = min(len(zstandard.compress(sample, 1)) / len(sample), 1)
        self._last += time.monotonic() - began  # This is no time of the program's.
        return Contents(numbers, density)
