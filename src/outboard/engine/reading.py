"""Copying a region into the program's memory, each blob's share of it as that blob arrives."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from outboard.coherence.blob import Blob, Pattern
from outboard.coherence.buffer import Buffer
from outboard.coherence.region import Region, stretches
from outboard.config.limits import CHUNK_BYTES
from outboard.engine import habits
from outboard.engine.task import Ticket

if TYPE_CHECKING:
    from outboard.engine.engine import Engine
    from outboard.engine.transfers import Span

_UNDER_WAY = 3
"""Chunks of a read that is streamed. With few, their shared memory stays in the cache."""

_REPEATS = 1 << 16


class Reading:
    __slots__ = (
        "_asked",
        "_rest",
        "buffer",
        "engine",
        "pending",
        "region",
        "status",
        "target",
        "ticket",
    )

    def __init__(
        self, engine: Engine, buffer: Buffer, region: Region, target: memoryview, ticket: Ticket
    ) -> None:
        self.engine = engine
        self.buffer = buffer
        self.region = region
        self.target = target
        self.ticket = ticket
        self.status = self._asked = 0
        self.pending = 1
        self._rest: Iterator[tuple[Region, int]] | None = None

    def issue(self) -> bool:
        placement, size = self.engine.placement, len(self.target)
        if size <= CHUNK_BYTES or not (self._rest or placement.streams(self.buffer, self.region)):
            self._ask(self.region, size)
        else:
            self._rest = self._rest or stretches(self.region, placement.chunk_bytes(size))
            while self._asked < size:
                if self.pending > _UNDER_WAY:
                    return False
                self._ask(*next(self._rest))
        self._count()
        return True

    def _ask(self, region: Region, size: int) -> None:
        engine, buffer, at = self.engine, self.buffer, self._asked
        if member := engine.placement.straight_to(buffer, region, size):
            packed = engine.transfers.read_through(member, buffer, region, size)
            spans: list[Span] = [(0, size, (0, packed, 0))]
        else:
            if buffer.maker:
                habits.notice(buffer, region)
            spans = engine.protection.fetch(buffer, region)
        self._asked += size
        for start, end, (_, blob, origin) in spans:
            assert blob is not None
            self.pending += 1
            if blob.waiters is None:
                self._take(blob, start - origin, at, end - start)
            else:
                blob.waiters.append(partial(self._take, blob, start - origin, at, end - start))
            at += end - start

    def _take(self, blob: Blob, offset: int, at: int, size: int) -> None:
        if blob.status:
            self.status = blob.status
        elif type(blob) is Pattern:
            step = min(size, _REPEATS * blob.size)
            block, target = memoryview(blob.slice(offset, step)), self.target[at : at + size]
            for done in range(0, size, step):
                target[done : done + step] = block[: size - done]
        else:
            self.target[at : at + size] = blob.data[offset : offset + size]
            blob.seen = True
        self._count()

    def _count(self) -> None:
        self.pending -= 1
        if not self.pending:
            self.engine.finished.append((self.ticket, self.status, 0))
