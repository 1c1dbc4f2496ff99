"""Places for bulk bytes in a stretch of memory that several processes share."""

import math
import mmap
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from outboard.config.limits import MIB
from outboard.protocol.messages import ProtocolError

RESIDENT_BYTES = 32 * MIB
"""Pages up to here are never returned: a worker may have lent them to its device."""

_SMALLEST = max(16384, mmap.PAGESIZE)


class Slots:
    """Lends slots whose sizes are powers of two, and reuses them while their pages are warm."""

    def __init__(self, discard: Callable[[int, int], None], size: float = math.inf) -> None:
        """`discard` returns the pages of a slot, given its position and its size."""
        self.taken = 0
        self.idle = 0
        """The size of the free slots that still have their pages."""
        self._discard = discard
        self._size = size
        self._top = 0
        self._warm: defaultdict[int, list[int]] = defaultdict(list)
        self._cold: defaultdict[int, list[int]] = defaultdict(list)

    def take(self, size: int) -> int:
        """The position of a free slot of at least `size` bytes."""
        slot = _slot(size)
        if free := self._warm[slot]:
            self.idle -= slot
        elif not (free := self._cold[slot]):
            self._extend(self._top + slot)
            free.append(self._top)
            self._top += slot
        self.taken += size
        return free.pop()

    def _extend(self, top: int) -> None:
        if top > self._size:
            raise MemoryError("shared memory is full")

    def give(self, at: int, size: int) -> None:
        """This touches no page, so a forked child may drop what it inherited."""
        slot = _slot(size)
        self.taken -= size
        self.idle += slot
        self._warm[slot].append(at)

    def trim(self, keep: int) -> None:
        """Return the pages of free slots to the system, all but `keep` bytes of them."""
        for slot, free in sorted(self._warm.items()):
            if len(free) * slot > keep:
                free.sort()
            while len(free) * slot > keep:
                at = free.pop()
                self._discard(at, slot)
                self._cold[slot].append(at)
                self.idle -= slot
            keep -= len(free) * slot


class Arena(Slots):
    def __init__(
        self, memory: mmap.mmap | memoryview, remove: Callable[[int, int], None] | None = None
    ) -> None:
        """`remove` returns pages, if `memory` is a view and so cannot."""
        if isinstance(memory, mmap.mmap):
            remove = partial(memory.madvise, mmap.MADV_REMOVE)
        assert remove
        super().__init__(partial(_discard, remove), len(memory))
        self.view = memoryview(memory)

    def slice(self, at: int, size: int) -> memoryview:
        """Bytes that another process named, and that therefore need checking."""
        if at + size > len(self.view):
            raise ProtocolError("a payload lies outside shared memory")
        return self.view[at : at + size]


def _discard(remove: Callable[[int, int], None], at: int, size: int) -> None:
    if at >= RESIDENT_BYTES:
        remove(at, size)


def _slot(size: int) -> int:
    return max(_SMALLEST, 1 << (size - 1).bit_length())
