"""What the device's own clock says about a session's commands, in the order in which they ended."""

import sys
from contextlib import suppress

from outboard.cl import constants as c
from outboard.worker.native import Native, native

_DELAY_NANOSECONDS = 5_000_000
"""A shorter delay than this is ordinary scheduling."""

_stamp = native.Event.get_profiling_info


class Stopwatch:
    def __init__(self) -> None:
        self.delay = 0
        """How long commands have waited to start with none of this session's ahead of them.

        CPU drivers compile a kernel then, once for each shape of work-group.
        """
        self._free = 0

    def follow(self, write: Native) -> None:
        """What comes after a write was not delayed by it. Some drivers time no marker."""
        with suppress(native.Error):
            self._free = _stamp(write, c.PROFILING_COMMAND_END)

    def skip(self) -> None:
        """A command went untimed, so nothing shows when the device was free."""
        self._free = sys.maxsize

    def time(self, event: Native) -> int:
        start: int = _stamp(event, c.PROFILING_COMMAND_START)
        free, self._free = self._free, _stamp(event, c.PROFILING_COMMAND_END)
        if start - free > _DELAY_NANOSECONDS:
            delay = start - max(free, _stamp(event, c.PROFILING_COMMAND_QUEUED))
            if delay > _DELAY_NANOSECONDS:
                self.delay += delay
        return self._free - start if self._free > start else 1
