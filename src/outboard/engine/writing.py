"""Taking in what the program writes, and keeping only what is new."""

from collections.abc import Iterator

from msgspec import Struct

from outboard.coherence import blob as blobs
from outboard.coherence.blob import Blob
from outboard.coherence.buffer import Buffer, Effect
from outboard.coherence.changes import changed
from outboard.coherence.region import Region, intervals, size, stretches
from outboard.config.limits import CHUNK_BYTES, INLINE_BYTES, REGION_INTERVALS
from outboard.engine.bypass import Bypass
from outboard.engine.checkpoints import MAINTAIN_BYTES
from outboard.engine.directory import Directory
from outboard.engine.events import Invalidate, Write


class Store(Struct):
    """An order: a region is to equal a blob from `offset` on."""

    buffer: Buffer
    region: Region
    blob: Blob
    offset: int = 0


class Writer:
    def __init__(self, directory: Directory, bypass: Bypass) -> None:
        self._directory = directory
        self._bypass = bypass

    def events(
        self, buffer: Buffer, region: Region, source: memoryview
    ) -> Iterator[Write | Invalidate]:
        """A write of any size as events. What one queues can be sent while the next is copied."""
        if len(source) <= CHUNK_BYTES and len(region) <= 2 * REGION_INTERVALS:
            yield Write(buffer, region, source)
            return
        if len(source) >= MAINTAIN_BYTES and len(region) == 2:
            yield Invalidate(buffer, region)
        at = 0
        for part, length in stretches(region, self._bypass.chunk_bytes(len(source))):
            yield Write(buffer, part, source[at : at + length], streamed=True)
            at += length

    def later(self, write: Write) -> Store:
        """For a write that must wait its turn."""
        return Store(write.buffer, write.region, blobs.copy_of(write.source, self._directory.arena))

    def now(self, write: Write) -> None:
        directory, buffer, region, new = self._directory, write.buffer, write.region, write.source
        if len(new) <= INLINE_BYTES and len(region) == 2:
            data = bytes(new)
            if not buffer.has(region[0], data):
                directory.store(buffer, region, Blob(data, len(data)))
        elif len(region) > 2 or self._bypass.member(buffer, region, len(new)):
            self.store(self.later(write))
        else:
            for low, high in intervals(changed(buffer, region[0], new)):
                blob = blobs.copy_of(new[low - region[0] : high - region[0]], directory.arena)
                directory.store(buffer, (low, high), blob)
        if write.streamed and (member := self._bypass.within_reach(buffer)):
            # A second copy on the same machine would be no use.
            taken = () if member.remote else region
            directory.acquire(member, [Effect(buffer, region, taken, taken)])

    def store(self, order: Store) -> None:
        buffer, region, blob = order.buffer, order.region, order.blob
        member = self._bypass.member(buffer, region, blob.size)
        if member and not (blob.status or order.offset) and blob.size == size(region):
            self._directory.write_through(member, buffer, region, blob)
        else:
            self._directory.store(buffer, region, blob, order.offset)
