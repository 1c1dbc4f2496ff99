"""Simulated time."""

import heapq
from collections.abc import Callable
from itertools import count


class Clock:
    def __init__(self) -> None:
        self.time = 0.0
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()

    def __call__(self) -> float:
        return self.time

    def at(self, time: float, event: Callable[[], None]) -> None:
        heapq.heappush(self._events, (max(time, self.time), next(self._order), event))

    def after(self, seconds: float, event: Callable[[], None]) -> None:
        self.at(self.time + seconds, event)

    def step(self, latest: float) -> None:
        """Run the next event, or move on to `latest` if there is none before it."""
        if self._events and self._events[0][0] <= latest:
            self.time, _, event = heapq.heappop(self._events)
            event()
        else:
            self.time = max(self.time, latest)
