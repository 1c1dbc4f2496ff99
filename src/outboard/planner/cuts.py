"""Running a repeating step, or a stretch of it, away from the working set's home.

A step is a graph of commands and buffers. A cut of it pays for the bytes that cross, so the best
one lies where they are fewest: a kernel that shrinks a frame stays with the program that made it.
"""

from collections import defaultdict
from collections.abc import Sequence

from outboard.coherence.region import size
from outboard.planner.members import Demand
from outboard.planner.review import WORTH, Review

_PROGRAM = -1
"""Stands beside the members, as the place of what the program writes and reads."""


def steady_price(review: Review, home: int, places: Sequence[int], bonus: float = 1) -> float:
    """What each repeat costs with each command on its member. `bonus` scales servers' compute."""
    traffic, touches, members = review.traffic, review.step.footprint.touches, review.members
    demands: dict[int, Demand] = defaultdict(lambda: Demand([0.0] * len(members)))
    last = {
        u.role: n for n, touch in zip(places, touches, strict=True) for u in touch.uses if u.writes
    }
    made = {role: (last.get(role, home), amount) for role, amount in traffic.own.items()}
    """By role: where its latest bytes were made, and how many they are."""
    made |= {role: (home, amount) for role, amount in traffic.shared.items()}
    made |= {role: (_PROGRAM, amount) for role, amount in traffic.fresh.items()}
    copies: dict[int, set[int]] = defaultdict(set)

    def bring(role: int, place: int, amount: float) -> None:
        """All bytes that pass between members go by way of the program's machine."""
        if role in made and place not in (made[role][0], *copies[role]):
            source, amount = made[role][0], min(amount, made[role][1])
            if source != _PROGRAM and not copies[role]:
                demands[source].down += amount
                demands[source].waits = 1
            demands[place].up += amount
            copies[role] |= {place, _PROGRAM}

    for place, touch, launch in zip(places, touches, review.launches, strict=True):
        demand = demands[place]
        demand.waits, demand.pauses = max(demand.waits, review.demand.waits), review.demand.pauses
        if launch:
            demand.compute[place] += launch.seconds[place] * (bonus if members[place].remote else 1)
        for use in touch.uses:
            if use.needs:
                bring(use.role, place, size(use.needs))
        for use in touch.uses:
            if use.writes:
                made[use.role], copies[use.role] = (place, size(use.writes)), set()
    for place, outputs in ((home, traffic.passed), (_PROGRAM, traffic.read)):
        for role, amount in outputs.items():
            bring(role, place, amount)
    return sum(members[n].price(demand) for n, demand in demands.items() if n != _PROGRAM)


def best_cut(review: Review, home: int, server: int, bonus: float) -> list[int]:
    """Members for the commands, with one stretch on a server and the rest on the local device.

    Empty if the whole step on one of them is nearly as good.
    """
    count = len(review.launches)

    def places(start: int, end: int) -> list[int]:
        return [0] * start + [server] * (end - start) + [0] * (count - end)

    def price(start: int, end: int) -> float:
        return steady_price(review, home, places(start, end), bonus)

    # A cut lies at the edge of a launch that is worth moving.
    least = review.demand.compute[0] * (1 - WORTH) / 2
    heavy = [n for n, each in enumerate(review.launches) if each and each.seconds[0] > least]
    start = min([0, *heavy], key=lambda start: price(start, count))
    end = min([count, *[n + 1 for n in heavy if n >= start]], key=lambda end: price(start, end))
    return (
        places(start, end) if price(start, end) < WORTH * min(price(0, 0), price(0, count)) else []
    )
