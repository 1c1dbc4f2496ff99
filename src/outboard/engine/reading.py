"""Copying a region into the program's memory, each blob's share of it as that blob arrives."""

from collections.abc import Iterator
from functools import partial

from outboard.coherence.blob import Pattern
from outboard.coherence.buffer import Piece, Span
from outboard.coherence.region import Region, stretches
from outboard.config.limits import CHUNK_BYTES
from outboard.engine.bypass import Bypass
from outboard.engine.checkpoints import Checkpoints
from outboard.engine.directory import Directory
from outboard.engine.events import Read
from outboard.engine.instructions import Finish, Output

_UNDER_WAY = 3
"""Chunks of a read that is streamed. With few, their shared memory stays in the cache."""

_REPEATS = 1 << 16


class Reading:
    """An order: a read, and how far it has got."""

    __slots__ = ("asked", "pending", "read", "rest", "status")

    def __init__(self, read: Read) -> None:
        self.read = read
        self.status = self.asked = 0
        self.pending = 1
        self.rest: Iterator[tuple[Region, int]] | None = None


class Reader:
    def __init__(
        self, directory: Directory, bypass: Bypass, checkpoints: Checkpoints, output: Output
    ) -> None:
        self._directory = directory
        self._bypass = bypass
        self._checkpoints = checkpoints
        self._output = output

    def issue(self, reading: Reading) -> bool:
        """False if there is more to ask for, once some of it has arrived."""
        read, bypass = reading.read, self._bypass
        size = len(read.target)
        if size <= CHUNK_BYTES or not (reading.rest or bypass.streams(read.buffer, read.region)):
            self._ask(reading, read.region, size)
        else:
            reading.rest = reading.rest or stretches(read.region, bypass.chunk_bytes(size))
            while reading.asked < size:
                if reading.pending > _UNDER_WAY:
                    return False
                self._ask(reading, *next(reading.rest))
        self._count(reading)
        return True

    def _ask(self, reading: Reading, region: Region, size: int) -> None:
        buffer, at = reading.read.buffer, reading.asked
        if member := self._bypass.member(buffer, region, size):
            packed = self._directory.read_through(member, buffer, region, size)
            spans = [Span(0, size, Piece(0, packed))]
        else:
            if buffer.predictor:
                buffer.predictor.notice(region)
            spans = self._checkpoints.fetch(buffer, region)
        reading.asked += size
        for span in spans:
            reading.pending += 1
            if (waiters := span.blob.waiters) is None:
                self._take(reading, span, at)
            else:
                waiters.append(partial(self._take, reading, span, at))
            at += span.end - span.start

    def _take(self, reading: Reading, span: Span, at: int) -> None:
        blob, size = span.blob, span.end - span.start
        target = reading.read.target[at : at + size]
        if blob.status:
            reading.status = blob.status
        elif type(blob) is Pattern:
            step = min(size, _REPEATS * blob.size)
            block = memoryview(blob.slice(span.offset, step))
            for done in range(0, size, step):
                target[done : done + step] = block[: size - done]
        else:
            target[:] = span.data()
            blob.seen = True
        self._count(reading)

    def _count(self, reading: Reading) -> None:
        reading.pending -= 1
        if not reading.pending:
            self._output.finish(Finish((reading.read.ticket,), reading.status))
