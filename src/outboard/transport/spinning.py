"""Waking from sleep costs more than a small frame, so a wait spins while news comes quickly."""

import math
import os
from collections.abc import Callable
from time import monotonic

Events = list[tuple[int, int]]

_SPIN_SECONDS = 300e-6
_NEAR_SPIN_SECONDS = 1.5e-3 if len(os.sched_getaffinity(0)) >= 8 else _SPIN_SECONDS
"""With cores to spare and no link between them, the processes of a short step never sleep."""

_CONTENDED_SECONDS = 0.2


class Spinner:
    def __init__(self) -> None:
        self.near = True
        self._quick = False
        self._contended_until = 0.0

    def wait(self, poll: Callable[[float | None], Events], seconds: float = math.inf) -> Events:
        now, spin = monotonic(), _NEAR_SPIN_SECONDS if self.near else _SPIN_SECONDS
        soon, until = now + spin, now + seconds
        while self._quick and self._contended_until < now < soon:
            os.sched_yield()
            ready, now = poll(0), monotonic()
            # Yielding to a process that is not part of the exchange costs its whole time slice.
            if now > soon + _SPIN_SECONDS:
                self._contended_until = now + _CONTENDED_SECONDS
            if ready:
                return ready
        ready = poll(None if seconds == math.inf else max(0.0, until - now) * 1000)
        self._quick = monotonic() < soon
        return ready
