"""Taking in what the program writes, and keeping only what is new."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from outboard.coherence import blob as blobs
from outboard.coherence.blob import Blob
from outboard.coherence.buffer import Buffer
from outboard.coherence.changes import changed
from outboard.coherence.region import Region, intersection, intervals, size, stretches
from outboard.config.limits import CHUNK_BYTES, INLINE_BYTES, REGION_INTERVALS
from outboard.engine.protection import TEND_BYTES

if TYPE_CHECKING:
    from outboard.engine.engine import Engine


def _go_on() -> None:
    pass


class Writer:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._transfers = engine.transfers

    def write(
        self, buffer: Buffer, region: Region, source: memoryview, pause: Callable[[], None] = _go_on
    ) -> None:
        """Take a copy of `source`, which holds the region's bytes end to end.

        A large write calls `pause` now and then, so that what it has queued can be sent meanwhile.
        """
        engine, length = self._engine, len(source)
        if engine.backlog or engine.recovery.rolling_back:
            for part, packed in _packed(region, source, CHUNK_BYTES):
                engine.submit(partial(self.put, buffer, part, blobs.copy_of(packed, engine.arena)))
        elif length <= INLINE_BYTES and len(region) == 2:
            data = bytes(source)
            if not buffer.has(region[0], data):
                self._transfers.put(buffer, region, Blob(data, length))
            if self._transfers.growth > engine.protection.threshold:
                engine.protection.tend()
        elif length <= CHUNK_BYTES and len(region) <= 2 * REGION_INTERVALS:
            self._write_chunk(buffer, region, source)
        else:
            self._write_large(buffer, region, source, pause)

    def _write_chunk(self, buffer: Buffer, region: Region, new: memoryview) -> None:
        engine, start = self._engine, region[0]
        if len(region) > 2 or engine.placement.straight_to(buffer, region, len(new)):
            self.put(buffer, region, blobs.copy_of(new, engine.arena))
        else:
            for low, high in intervals(changed(buffer, start, new)):
                blob = blobs.copy_of(new[low - start : high - start], engine.arena)
                self._transfers.put(buffer, (low, high), blob)
        engine.tend()

    def _write_large(
        self, buffer: Buffer, region: Region, source: memoryview, pause: Callable[[], None]
    ) -> None:
        engine, transfers = self._engine, self._transfers
        if len(source) >= TEND_BYTES and len(region) == 2 and transfers.log is not None:
            # Let the lineage drop the old bytes first, so that the new can take their place.
            transfers.ruin(buffer, intersection(buffer.elsewhere(), region))
            engine.protection.compact()
        for part, chunk in _packed(region, source, engine.placement.chunk_bytes(len(source))):
            if engine.backlog or engine.recovery.rolling_back:
                self.write(buffer, part, chunk)
                continue
            self._write_chunk(buffer, part, chunk)
            if member := engine.placement.within_reach(buffer):
                effects = ((buffer, part, part, part),)
                transfers.supply(member, effects)
                if not member.remote:  # A second copy on the same machine would be no use.
                    transfers.claim(member, effects)
                pause()

    def put(self, buffer: Buffer, region: Region, blob: Blob, offset: int = 0) -> bool:
        member = self._engine.placement.straight_to(buffer, region, blob.size)
        if member and not (blob.status or offset) and blob.size == size(region):
            self._transfers.write_through(member, buffer, region, blob)
        else:
            self._transfers.put(buffer, region, blob, offset)
        return True


def _packed(region: Region, source: memoryview, most: int) -> Iterator[tuple[Region, memoryview]]:
    """A packed region in stretches that each fit one blob."""
    at = 0
    for part, length in stretches(region, most):
        yield part, source[at : at + length]
        at += length
