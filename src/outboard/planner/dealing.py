"""Which slabs go to whom, and when.

With `Guided`, no prediction has to be right: a member that turns out slow, or whose link sags,
comes back later and is given less. The first member takes slabs from the front and the others
from the back, so each of two members ends with one unbroken region.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence

from outboard.planner.routes import PIECE_SECONDS, Route
from outboard.planner.schedule import Chunk, Share

_FAIR_PART = 1 / 3
"""The part of its fair share of what is left that a member is given at a time."""

_MOST = 1 / 6
"""A chunk's time, as a share of the launch's."""

_BLIND = 1 / 6
"""Of slabs that nobody has timed, a chunk holds at most this part of the member's planned share."""

_RISK_FACTOR = 6
"""How much worse than guessed a device, or a link, may turn out."""

_GAP = 0.01
"""A member may idle between two chunks for this share of one."""

_DEPTH = 16


Clocks = tuple[float, float, float]
"""When a member's uplink, device and downlink come free, each as the client would learn of it."""


class _Lane:
    """One member's chunks, as a pipeline of three stages."""

    def __init__(self, route: Route, front: bool, planned: int, now: float) -> None:
        self.route = route
        self.front = front
        self.planned = planned
        self.blind = max(1, int(planned * _BLIND))
        self.given = 0
        up, compute, down = route.stages(0, route.slabs)
        worst = max(
            compute * _RISK_FACTOR ** (not route.timed),
            max(up, down) * _RISK_FACTOR ** (not route.link.measured),
        )
        risk = worst / max(up, compute, down)
        self.allowance = max(planned / risk, 2) if risk > 1 else math.inf
        """The slabs that it may still be given on a guess, before any have come back."""
        self.chunks: deque[Chunk] = deque()
        self.clocks = self._settled = (now + route.ready,) * 3
        self.next_news = math.inf

    def after(self, clocks: Clocks, start: float, stages: tuple[float, float, float]) -> Clocks:
        up = max(clocks[0], start + self.route.link.round_trip) + stages[0]
        device = max(clocks[1], up) + stages[1]
        return up, device, max(clocks[2], device) + stages[2]

    def _through(self, clocks: Clocks, chunk: Chunk) -> Clocks:
        _, compute, down = self.route.stages(chunk.low, chunk.high)
        return self.after(clocks, chunk.issued, (self.route.sending(chunk.sent), compute, down))

    def update(self, now: float) -> None:
        chunks = self.chunks
        while chunks and not chunks[0].owed:
            chunk = chunks.popleft()
            up, device, down = self._through(self._settled, chunk)
            late = chunk.ended - down
            self._settled = (up + late, device + late, chunk.ended)
            self.allowance = math.inf
        self.clocks, self.next_news = self._settled, math.inf
        for chunk in chunks:
            self.clocks = up, device, down = self._through(self.clocks, chunk)
            if chunk is chunks[0]:
                late = 2 * max(now - down, 0)  # What is overdue may take as long again.
                self.clocks = (up + late, device + late, down + late)
                self.next_news = down + late


class Guided:
    """Chunks that shrink as the range runs out, sized by the latest timings and link rates."""

    def __init__(self, routes: Sequence[Route], planned: dict[int, int], now: float) -> None:
        """`planned` has the members that take part, and how many slabs each is expected to run."""
        by_member = {route.member: route for route in routes}
        self._lanes = [
            _Lane(by_member[member], member == min(planned), slabs, now)
            for member, slabs in planned.items()
        ]
        self._low, self._high = 0, routes[0].slabs
        self._began = now
        self._long = max(lane.route.curve.whole for lane in self._lanes) > 300 * PIECE_SECONDS
        self.last: dict[int, Chunk] = {}
        self.alarm = math.inf

    @property
    def left(self) -> int:
        return self._high - self._low

    def foreseen(self) -> Iterator[Share]:
        for lane in self._lanes:
            yield Share(lane.route.member, *self._next(lane, lane.planned))

    def chunks(self, now: float) -> Iterator[Chunk]:
        for lane in self._lanes:
            lane.update(now)
        asking = self._lanes
        while asking:
            served = []
            for lane in asking:
                if self.left and (count := self._portion(lane, now)):
                    low, high = self._next(lane, count)
                    self._low, self._high = (high, self._high) if lane.front else (self._low, low)
                    lane.chunks.append(chunk := Chunk(lane.route.member, low, high, now))
                    self.last[chunk.member] = chunk
                    lane.given += 1
                    lane.allowance -= count
                    yield chunk
                    lane.update(now)
                    served.append(lane)
            asking = served
        # A member that was passed over may be needed after all, if the others run late.
        idle = not all(lane.chunks for lane in self._lanes)
        soonest = min(lane.next_news for lane in self._lanes)
        self.alarm = soonest + (soonest - self._began) / 8 + 4 * PIECE_SECONDS if idle else math.inf

    def _next(self, lane: _Lane, count: int) -> tuple[int, int]:
        return (self._low, self._low + count) if lane.front else (self._high - count, self._high)

    def _portion(self, lane: _Lane, now: float) -> int:
        """How many slabs a member should be given now."""
        if len(lane.chunks) >= _DEPTH or lane.allowance < 1:
            return 0
        offers = {each: self._offer(each, now) for each in self._lanes}
        own = offers.pop(lane)
        others = list(offers.values())
        count = self._size(lane, own, _level([own, *others], self.left))
        if not count:
            return 0

        def ending(count: int, start: float = now) -> float:
            return lane.after(lane.clocks, start, lane.route.stages(*self._next(lane, count)))[2]

        # Commit nothing before it has to be committed,
        if lane.chunks:
            margin = PIECE_SECONDS + (lane.next_news - now) / 4 * (len(lane.chunks) > 1)
            gap = ending(count, lane.next_news + margin) - ending(count)
            if gap <= _GAP * (lane.clocks[2] - lane.chunks[0].issued) / len(lane.chunks):
                return 0
        # and no slab that the others would end sooner.
        while count and ending(count) > _level(others, self.left - count + 1):
            count -= 1 + count // 8
        stranded = not any(each.chunks for each in self._lanes) and own == min(
            [own, *others], key=sum
        )
        return max(count, not lane.given or stranded)

    def _size(self, lane: _Lane, offer: tuple[float, float], end: float) -> int:
        """The slabs in a member's next chunk, if all members are to be done at `end`."""
        route, (free, pace), span = lane.route, offer, end - self._began
        fewest = route.least if route.exposed else 1
        # What chunks cost grows with their count, and what they correct shrinks with it.
        least = max(
            2 * (PIECE_SECONDS * max(span, 0)) ** 0.5, route.link.round_trip / 4, fewest * pace
        )
        seconds = max(min((end - free) * _FAIR_PART, _MOST * span), least)
        if end - free < 1.5 * seconds:
            seconds = end - free
        count = min(max(round(seconds / pace), 1), self.left)
        taken = max(route.stages(*self._next(lane, count)))
        count = min(max(round(count * min(seconds / taken, 2)), 1), self.left)
        if not any(each.route.curve.timed_apart(*self._next(lane, count)) for each in self._lanes):
            if len(lane.chunks) >= 2 + route.link.remote:
                return 0
            blind = min(lane.blind, self.left // 8 + 1) if self._long else lane.blind
            count = min(count, max(blind, min(fewest, 3 * lane.blind)))
        if lane.allowance < math.inf:
            count = min(count, max(1, int(lane.allowance) // (1 if lane.given else 2)))
        return count

    def _offer(self, lane: _Lane, now: float) -> tuple[float, float]:
        """A member would end n more slabs at the first figure plus n times the second."""
        up, compute, down = (each / self.left for each in lane.route.stages(self._low, self._high))
        pace = max(up, compute, down)
        return lane.after(lane.clocks, now, (up, compute, down))[2] - pace, pace


def _level(offers: list[tuple[float, float]], slabs: int) -> float:
    """When members would end together if they shared these slabs."""
    end, speed, credit = math.inf, 0.0, 0.0
    for free, pace in sorted(offers):
        if free < end:
            speed += 1 / pace
            credit += free / pace
            end = (slabs + credit) / speed
    return end
