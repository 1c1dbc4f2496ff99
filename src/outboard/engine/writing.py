"""Taking in what the program writes, and keeping only what is new."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from outboard.coherence import blob as blobs
from outboard.coherence.blob import Blob
from outboard.coherence.buffer import UNTOUCHED, Buffer
from outboard.coherence.changes import changed
from outboard.coherence.region import Region, intersection, intervals, size
from outboard.config.limits import CHUNK_BYTES, INLINE_BYTES, REGION_INTERVALS
from outboard.engine.protection import TEND_BYTES
from outboard.engine.transfers import chunks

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
        length = len(source)
        if len(region) > 2 or self._engine.backlog or self._engine.recovery.rolling_back:
            for part, packed in _packed(region, source):
                self._engine.submit(
                    partial(self.put, buffer, part, blobs.copy_of(packed, self._engine.arena))
                )
        elif length <= INLINE_BYTES:
            data = bytes(source)
            if not buffer.has(region[0], data):
                self._transfers.put(buffer, region, Blob(data, length))
            if self._transfers.growth > self._engine.protection.threshold:
                self._engine.protection.tend()
        elif length <= CHUNK_BYTES:
            self._write_changes(buffer, region[0], source)
        else:
            self._write_large(buffer, region, source, pause)

    def _write_changes(self, buffer: Buffer, start: int, new: memoryview) -> None:
        for low, high in intervals(changed(buffer, start, new)):
            blob = blobs.copy_of(new[low - start : high - start], self._engine.arena)
            self._transfers.put(buffer, (low, high), blob)
        self._engine.tend()

    def _write_large(
        self, buffer: Buffer, region: Region, source: memoryview, pause: Callable[[], None]
    ) -> None:
        transfers = self._transfers
        if len(source) >= TEND_BYTES and transfers.log is not None:
            # Let the lineage drop the old bytes first, so that the new can take their place.
            transfers.ruin(buffer, intersection(buffer.elsewhere(), region))
            self._engine.protection.compact()
        for at in range(0, len(source), CHUNK_BYTES):
            start, chunk = region[0] + at, source[at : at + CHUNK_BYTES]
            part = (start, start + len(chunk))
            self.write(buffer, part, chunk)
            if not self._engine.backlog and (member := self._engine.placement.within_reach(buffer)):
                effects = ((buffer, part, part, part),)
                transfers.supply(member, effects)
                if not member.remote:  # A second copy on the same machine would be no use.
                    transfers.claim(member, effects)
                pause()

    def put(self, buffer: Buffer, region: Region, blob: Blob, offset: int = 0) -> bool:
        if not blob.status and (
            member := self._engine.placement.holder_of_rows(buffer, region, blob.size)
        ):
            self._transfers.write_through(member, buffer, region, blob)
        else:
            self._transfers.put(buffer, region, blob, offset)
        return True


def _packed(region: Region, source: memoryview) -> Iterator[tuple[Region, memoryview]]:
    """A packed region in stretches that each fit one blob."""
    if len(source) <= CHUNK_BYTES and len(region) <= 2 * REGION_INTERVALS:
        yield region, source
        return
    at = 0
    for spans in chunks([(start, end, UNTOUCHED) for start, end in intervals(region)]):
        part = tuple(bound for span in spans for bound in span[:2])
        yield part, source[at : at + size(part)]
        at += size(part)
