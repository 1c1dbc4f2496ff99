"""Places for bulk bytes in a stretch of memory that several processes share."""

import mmap
from collections import defaultdict

from outboard.config.limits import MIB
from outboard.protocol.messages import ProtocolError

RESIDENT_BYTES = 32 * MIB
"""Pages up to here are never returned: a worker may have lent them to its device."""

_SMALLEST = max(16384, mmap.PAGESIZE)


class Arena:
    """Lends slots whose sizes are powers of two, and reuses them while their pages are warm."""

    def __init__(self, memory: mmap.mmap) -> None:
        self.view = memoryview(memory)
        self._memory = memory
        self.taken = 0
        self._top = 0
        self._warm: defaultdict[int, list[int]] = defaultdict(list)
        self._cold: defaultdict[int, list[int]] = defaultdict(list)

    def take(self, size: int) -> int:
        """The position of a free slot of at least `size` bytes."""
        slot = _slot(size)
        free = self._warm[slot] or self._cold[slot]
        if not free and self._top + slot > len(self.view):
            raise MemoryError("shared memory is full")
        self.taken += size
        if free:
            return free.pop()
        self._top += slot
        return self._top - slot

    def give(self, at: int, size: int) -> None:
        self.taken -= size
        self._warm[_slot(size)].append(at)

    def slice(self, at: int, size: int) -> memoryview:
        """Bytes that another process named, and that therefore need checking."""
        if at + size > len(self.view):
            raise ProtocolError("a payload lies outside shared memory")
        return self.view[at : at + size]

    def trim(self, keep: int) -> None:
        """Return the pages of free slots to the system, all but `keep` bytes of them."""
        for slot, free in sorted(self._warm.items()):
            while len(free) * slot > keep:
                at = free.pop()
                if at >= RESIDENT_BYTES:
                    self._memory.madvise(mmap.MADV_REMOVE, at, slot)
                self._cold[slot].append(at)
            keep -= len(free) * slot


def _slot(size: int) -> int:
    return max(_SMALLEST, 1 << (size - 1).bit_length())
