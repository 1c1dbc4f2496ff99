"""Dealing a launch's slabs in chunks, as members come free: guided self-scheduling.

No prediction has to be right. A member that turns out slow, or whose link sags, comes back later
and is given less. The first member takes slabs from the front and the others from the back, so
each of two members ends with one unbroken region.
"""

import math
from collections.abc import Iterator, Sequence

from outboard.planner.routes import PIECE_SECONDS, Route
from outboard.planner.schedule import Chunk, Share

_FAIR_PART, _MOST = 1 / 5, 1 / 9
"""A chunk is this part of a member's fair share of what is left, and at most this of its whole."""

_DEPTH = 2, 8
"""A member has at least so many chunks under way, and at most so many to cover its link's delay."""


class Guided:
    """Chunks that shrink as the range runs out, sized by the latest timings and link rates."""

    def __init__(self, routes: Sequence[Route], planned: dict[int, int], now: float) -> None:
        """`planned` has the members that take part, and how many slabs each is expected to run."""
        self._routes = {route.member: route for route in routes if route.member in planned}
        self._planned, self._began = planned, now
        self._given: dict[int, list[Chunk]] = {member: [] for member in planned}
        self._low, self._high = 0, routes[0].slabs
        self.alarm = math.inf

    @property
    def left(self) -> int:
        return self._high - self._low

    def foreseen(self) -> Iterator[Share]:
        return (Share(member, *self._next(member, n)) for member, n in self._planned.items())

    def chunks(self, now: float) -> Iterator[Chunk]:
        asking = list(self._planned)
        while asking and self.left:
            member = asking.pop(0)
            if count := self._portion(member, now):
                low, high = self._next(member, count)
                self._low, self._high = (high, self._high) if low == self._low else (self._low, low)
                self._given[member].append(chunk := Chunk(member, low, high, now))
                asking.append(member)
                yield chunk
        # A member that was passed over may be needed after all, if the others run late.
        idle = not all(map(self._owed, self._planned))
        self.alarm = now + (now - self._began) / 8 + 4 * PIECE_SECONDS if idle else math.inf

    def _next(self, member: int, count: int) -> tuple[int, int]:
        front = member == min(self._planned)
        return (self._low, self._low + count) if front else (self._high - count, self._high)

    def _owed(self, member: int) -> list[Chunk]:
        return [chunk for chunk in self._given[member] if chunk.owed]

    def _offer(self, member: int, now: float) -> tuple[float, float]:
        """A member would end n more slabs at the first figure plus n times the second."""
        route, owed = self._routes[member], self._owed(member)
        pace = max(route.stages(self._low, self._high)) / self.left
        if not owed:
            return max(now, self._began + route.ready) + route.link.round_trip, pace
        stages = route.stages(owed[0].low, owed[0].high)
        before = max(chunk.ended for chunk in self._given[member]) + max(stages)
        due = max(before, owed[0].issued + route.delay(owed[0]))
        rest = sum(max(route.stages(chunk.low, chunk.high)) for chunk in owed[1:])
        return max(due, 2 * now - due) + rest, pace  # What is overdue may take as long again.

    def _portion(self, member: int, now: float) -> int:
        """How many slabs a member should be given now."""
        route, owed = self._routes[member], self._owed(member)
        offers = {each: self._offer(each, now) for each in self._planned}
        (free, pace), end = offers[member], _level(list(offers.values()), self.left)
        proven = len(self._given[member]) > len(owed) or (route.timed and route.link.measured)
        if len(owed) >= _DEPTH[0]:  # More only if it would run dry before another could arrive.
            _, *queued = [max(route.stages(chunk.low, chunk.high)) for chunk in owed]
            dry = sum(queued) < route.delay(owed[-1]) - queued[-1]
            if not (dry and proven and len(owed) < _DEPTH[1]):
                return 0
        # What chunks cost grows with their count, and what they correct shrinks with it.
        least = max(2 * (PIECE_SECONDS * (end - self._began)) ** 0.5 / pace, route.least)
        fair, most = min((end - free) / pace, self.left), self._planned[member] * _MOST
        count = round(fair if fair < 1.5 * least else max(min(fair * _FAIR_PART, most), least))
        if count < 1:
            best = min(offers, key=lambda each: sum(offers[each])) == member
            return int(best or not self._given[member]) if not owed else 0
        slabs = self._next(member, count)
        timed = proven and any(each.curve.timed_apart(*slabs) for each in self._routes.values())
        return count if timed else min(count, int(most) or 1)


def _level(offers: list[tuple[float, float]], slabs: int) -> float:
    """When members would end together if they shared these slabs."""
    end, speed, credit = math.inf, 0.0, 0.0
    for free, pace in sorted(offers):
        if free < end:
            speed += 1 / pace
            credit += free / pace
            end = (slabs + credit) / speed
    return end
