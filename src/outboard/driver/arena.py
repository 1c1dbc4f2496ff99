"""The pool's shared memory."""

import mmap
import resource
from functools import partial

from outboard.driver.faults import say_once
from outboard.driver.reservation import Reservation
from outboard.protocol.arena import Arena


class ReservedArena(Arena):
    def __init__(self, memory: Reservation) -> None:
        super().__init__(memory.view, partial(memory.madvise, mmap.MADV_REMOVE))
        self._memory = memory

    def _extend(self, top: int) -> None:
        limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
        if 0 <= limit < top and top > len(self.view):  # A limit that came later does no harm.
            say_once("this program's buffers need more than `ulimit -f` allows. Raise that limit.")
        super()._extend(top)
        self._memory.open_to(top)
