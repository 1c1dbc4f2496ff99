"""Running a repeating step, or a stretch of it, away from its working set's home.

A step is a graph of commands and buffers. A cut of it pays for the bytes that cross, so the best
one lies where they are fewest: a kernel that shrinks a frame stays with the program that made it.
"""

from collections.abc import Sequence

from outboard.coherence.region import size
from outboard.planner.members import Demand
from outboard.planner.review import WORTH, Review

_CLIENT = -1


def steady_price(review: Review, home: int, places: Sequence[int]) -> float:
    """What each repeat costs if every command runs on its member in `places`."""
    traffic, working_set, count = review.traffic, review.working_set, len(review.members)
    touches = review.step.footprint.touches
    up, down, compute = [0.0] * count, [0.0] * count, [0.0] * count
    made: dict[int, tuple[int, float]] = {}
    """By role: where its latest bytes were made, and how many they are."""
    for place, touch in zip(places, touches, strict=True) if traffic.own else ():
        made |= {use.role: (place, traffic.own[use.role]) for use in touch.uses
                 if use.writes and use.role in traffic.own}  # fmt: skip
    made |= {role: (home, amount) for role, amount in traffic.shared.items()}
    made |= {role: (_CLIENT, amount) for role, amount in traffic.fresh.items()}
    copies: dict[int, set[int]] = {}
    trips = 0

    def bring(role: int, place: int, amount: float) -> bool:
        """True if that means waiting for a server."""
        source, held = made[role][0], copies.setdefault(role, set())
        if place == source or place in held:
            return False
        fetched = source != _CLIENT and _CLIENT not in held
        down[source] += amount * fetched
        up[place] += amount * (place != _CLIENT)
        held |= {place, _CLIENT}
        return fetched and review.members[source].remote

    last = None
    for place, touch, launch in zip(places, touches, review.launches, strict=True):
        compute[place] += launch.seconds[place] if launch else 0
        for role, needs, _, _ in touch.uses:
            if needs and role in made and bring(role, place, min(size(needs), made[role][1])):
                trips, last = trips + (place != last), place
        for role, _, writes, _ in touch.uses:
            if writes:
                made[role], copies[role] = (place, size(writes)), set()
    for role, amount in traffic.passed.items():
        trips += role in made and bring(role, home, amount) and not trips
    for role, amount in traffic.read.items():
        if role in made:
            bring(role, _CLIENT, amount)

    price = 0.0
    for n in range(count):
        used = n in places or up[n] or down[n]
        waits = max(trips, review.demand.waits * (n in places))
        if used:
            price += working_set.price(
                n, Demand(compute, up[n], down[n], waits, review.demand.pauses)
            )
    return price


def best_cut(review: Review, home: int, client: int, server: int) -> list[int] | None:
    """Members for the commands, with one stretch on the server; None if whole is nearly as good."""
    count = len(review.launches)

    def places(start: int, end: int) -> list[int]:
        return [client] * start + [server] * (end - start) + [client] * (count - end)

    def price(start: int, end: int) -> float:
        return steady_price(review, home, places(start, end))

    start = min(range(count), key=lambda start: price(start, count))
    end = min(range(start + 1, count + 1), key=lambda end: price(start, end))
    whole = min(price(0, 0), price(0, count))
    return places(start, end) if price(start, end) < WORTH * whole else None
