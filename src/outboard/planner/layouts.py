"""Ranking the ways to lay a launch's slabs out over members.

A layout's score is the time that it takes each time, plus what it costs once (moving data to where
it keeps it, and compiling for parts) spread over the launches that are likely to follow.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

from outboard.planner.routes import Route
from outboard.planner.schedule import Layout, Share

_HYSTERESIS = 0.015
"""A new layout must win by this much: steady cuts keep data, and the pipe's copies, useful."""

_NOISE = 0.02
"""A split ends with its slowest member, so noise can only lengthen it."""


class Candidate(NamedTuple):
    score: float
    layout: Layout
    seconds: float
    """Each time."""
    once: float
    """More seconds, this time only."""

    @property
    def members(self) -> set[int]:
        return {share.member for share in self.layout}

    @property
    def parted(self) -> bool:
        return len(self.layout) > 1 or self.layout[0].pieces > 1


class Outlook(NamedTuple):
    """All that bears on a layout besides its routes."""

    once: Callable[[Share], float]
    """Seconds to bring a member what it lacks now, and will then keep."""
    horizon: float
    """The launches over which a cost that is paid once is spread."""
    setup: float
    """What running in parts adds to a score."""
    whole: Layout
    """Where the launch goes if it is not split."""
    incumbent: Layout


def rank(routes: Sequence[Route], outlook: Outlook) -> list[Candidate]:
    """The layouts worth considering, the best first."""
    alone = [_laid([route], [0, route.slabs]) for route in routes]
    layouts = [outlook.whole, *[each for each in alone if each[0].pieces > 1]]
    layouts += [_balanced(routes[first:]) for first in range(len(routes) - 1)]
    kept = {share.member for share in outlook.incumbent}
    if len(kept) > 1 and kept <= {route.member for route in routes}:
        layouts.append(outlook.incumbent)
    return sorted(_price(each, routes, outlook) for each in dict.fromkeys(layouts))


def _price(layout: Layout, among: Sequence[Route], outlook: Outlook) -> Candidate:
    routes = {route.member: route for route in among}
    seconds = max(routes[member].finish(*rest)[0] for member, *rest in layout)
    once = max(outlook.once(share) for share in layout)
    score = seconds * (1 + _NOISE * (len(layout) > 1)) + once / outlook.horizon
    score += outlook.setup * (layout != outlook.whole)
    if layout == outlook.incumbent:
        score -= _HYSTERESIS * (seconds - max(routes[share.member].ready for share in layout))
    return Candidate(score, layout, seconds, once)


def _balanced(routes: Sequence[Route]) -> Layout:
    """Consecutive shares that end together, as nearly as slabs allow."""
    slabs = routes[0].slabs

    def cuts(first: int) -> list[int]:
        """Each member in turn takes what it can in the time that the first needs."""
        limit = routes[0].finish(0, first)[0]
        found = [0, first]
        for route in routes[1:-1]:
            low = found[-1]
            ends = range(low + 1, slabs + 1)
            found.append(low + bisect_right(ends, limit, key=lambda n: route.finish(low, n)[0]))
        return [*found, slabs]

    def ends(first: int) -> list[float]:
        found = cuts(first)
        return [route.finish(*found[n : n + 2])[0] for n, route in enumerate(routes)]

    def enough(first: int) -> bool:
        times = ends(first)
        return times[0] >= times[-1]

    first = 1 + bisect_left(range(1, slabs - 1), True, key=enough)
    return _laid(routes, cuts(min({max(first - 1, 1), first}, key=lambda n: max(ends(n)))))


def _laid(routes: Sequence[Route], cuts: list[int]) -> Layout:
    return tuple(
        Share(route.member, low, high, route.finish(low, high)[1])
        for route, low, high in zip(routes, cuts, cuts[1:], strict=False)
        if low < high
    )
