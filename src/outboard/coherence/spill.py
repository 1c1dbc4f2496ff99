"""Keeping the lineage's bytes within a bound on memory: as digests, or on disk."""

from collections.abc import Container
from typing import Protocol

from outboard.coherence.blob import Blob, Digest
from outboard.coherence.lineage import Entry, Known
from outboard.protocol.arena import Slots

_SMALLEST = 1024
"""A smaller blob would take as much memory on disk, in the record of where it is."""


class Disk(Protocol):
    """A private, sparse file that ends with the program."""

    @property
    def name(self) -> str:
        """Where it is, for a message."""

    def write(self, at: int, data: bytes | memoryview) -> bool:
        """False if there is no room."""

    def read(self, at: int, size: int) -> bytes: ...

    def discard(self, at: int, size: int) -> None: ...

    def has_room(self, size: int) -> bool: ...


class Extent:
    """Bytes on disk. Slicing reads them, so a blob can have this for its data."""

    __slots__ = ("_at", "_disk", "_size", "_slots")

    def __init__(self, disk: Disk, slots: Slots, size: int) -> None:
        self._disk, self._slots, self._size = disk, slots, size
        self._at = slots.take(size)

    def write(self, data: bytes | memoryview) -> bool:
        return self._disk.write(self._at, data)

    def __getitem__(self, part: slice) -> bytes:
        start, end, _ = part.indices(self._size)
        return self._disk.read(self._at + start, end - start)

    def __del__(self) -> None:
        self._slots.give(self._at, self._size)


class Spill:
    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        self.slots = Slots(disk.discard)

    def shed(self, log: list[Entry], size: int, lent: Container[Blob]) -> bool:
        """Try to free this much memory, from the oldest entries. False if the disk is full."""
        room = True
        for entry in log:
            if size <= 0:
                break
            if not isinstance(entry, Known):
                continue
            blob = entry.blob
            if blob.resident < _SMALLEST or blob in lent:
                continue
            if entry.only_checked and blob.seen:
                _digest(entry)
            elif not (room := room and self._move(blob)):
                continue
            size -= blob.size
        return room or size <= 0

    def _move(self, blob: Blob) -> bool:
        extent = Extent(self.disk, self.slots, blob.size)
        written = extent.write(blob.slice(0, blob.size))
        if written:
            blob.replace(extent)
        return written


def _digest(known: Known) -> None:
    digest = Digest.of(span.data() for span in known.spans(known.made))
    known.region, known.blob, known.offset = known.made, digest, 0
