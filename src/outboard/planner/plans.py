"""Ranking the legal plans for a launch.

A plan's score is what it costs each time, plus what it costs once (moving data to where the plan
keeps it, and compiling for parts) spread over the launches that are likely to follow.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

from outboard.planner.energy import Power
from outboard.planner.routes import Route
from outboard.planner.schedule import Layout, Share

_LOYALTY = 0.015
"""A new plan must win by this much: steady cuts keep data, and the pipe's copies, useful."""

_RISK = 0.02
"""A split ends with its slowest member, so noise can only lengthen it."""


class Plan(NamedTuple):
    score: float
    layout: Layout
    seconds: float
    """Each time."""
    once: float
    """More seconds, this time only."""
    joules: float

    @property
    def members(self) -> set[int]:
        return {share.member for share in self.layout}

    @property
    def parted(self) -> bool:
        return len(self.layout) > 1 or self.layout[0].pieces > 1


class Outlook(NamedTuple):
    """All that bears on a plan besides its routes."""

    supplying: Callable[[Share], float]
    """Seconds to bring a member what it lacks right now."""
    unread: float
    """Bytes of results that the program does not read each time, but will want in the end."""
    horizon: float
    """The launches over which a cost that is paid once is spread."""
    setup: float
    """What running in parts adds to a score, in seconds."""
    splittable: bool
    incumbent: Layout = ()
    power: Power | None = None
    """Given if the score is energy."""
    think: float = 0
    """Seconds that the program spends between launches."""
    quiet: float = 0
    """Seconds since the radio last carried anything."""


def rank(routes: Sequence[Route], outlook: Outlook) -> list[Plan]:
    """The plans worth considering, the best first."""
    slabs = routes[0].slabs
    layouts: list[Layout] = [(Share(route.member, 0, slabs, 1),) for route in routes]
    if outlook.splittable:
        # Pieces save time, but pack worse.
        layouts += [_laid([route], [0, slabs]) for route in routes if not outlook.power]
        layouts += [_balanced(routes[first:]) for first in range(len(routes) - 1)]
        if {share.member for share in outlook.incumbent} <= {route.member for route in routes}:
            layouts.append(outlook.incumbent)
    return sorted(price(each, routes, outlook) for each in dict.fromkeys(layouts) if each)


def price(layout: Layout, among: Sequence[Route], outlook: Outlook) -> Plan:
    routes = {route.member: route for route in among}
    seconds = once = ending = joules = 0.0
    for share in layout:
        member, low, high, pieces = share
        route = routes[member]
        seconds = max(seconds, route.finish(low, high, pieces)[0])
        once = max(once, outlook.supplying(share) * route.hope[0] - route.supplying(low, high))
        ending += route.fetching(outlook.unread * (high - low) / route.slabs)
        joules += route.joules(low, high, outlook.power) if outlook.power else 0
    parted = len(layout) > 1 or layout[0].pieces > 1
    if power := outlook.power:
        radio, links = power.radio, [route.link for route in routes.values() if route.link.remote]
        extra = (once + ending) * (radio.active + radio.up * max([0, *[k.up for k in links]]))
        if any(routes[share.member].link.remote for share in layout):
            # A courier that is owed an answer keeps the radio from sleeping.
            joules += radio.tail * seconds + radio.pause(outlook.think)
            extra += max(radio.pause(outlook.quiet) - radio.pause(outlook.think), 0)
        score = joules + extra / outlook.horizon + parted * outlook.setup * radio.tail
        loyalty = _LOYALTY * joules
    else:
        score = seconds + (once + ending) / outlook.horizon + parted * outlook.setup
        score += _RISK * seconds * (len(layout) > 1)
        loyalty = _LOYALTY * (seconds - max(routes[share.member].ready for share in layout))
    return Plan(score - loyalty * (layout == outlook.incumbent), layout, seconds, once, joules)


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
