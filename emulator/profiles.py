"""The arithmetic of a simulated link: how much it can carry, and when a byte arrives.

The relay in `relay.py` and the simulated members of tests and studies both stand on this.
Times are seconds since the link began, and sizes are bytes of payload.
"""

import math
import random
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import NamedTuple

MBIT = 1e6 / 8
"""One Mbit/s, in bytes a second."""

PACKET_BYTES = 1500


class Steady(NamedTuple):
    rate: float

    def carried(self, until: float) -> float:
        """The bytes that it could have carried before this time."""
        return self.rate * until

    def reaches(self, total: float) -> float:
        """The first time by which it could have carried this many bytes."""
        return total / self.rate


class Trace:
    """A changing rate, as mahimahi has it: the millisecond of each chance to deliver a packet.

    It starts again after its last chance.
    """

    def __init__(self, chances: Sequence[int]) -> None:
        if not chances or chances[0] < 0 or chances[-1] == 0 or list(chances) != sorted(chances):
            raise ValueError("a trace needs times that start at 0 or later, rise, and end after 0")
        self.chances = chances
        self.rate = len(chances) * PACKET_BYTES * 1000 / chances[-1]

    @staticmethod
    def parse(text: str) -> "Trace":
        try:
            chances = [int(word) for word in text.split()]
        except ValueError:
            raise ValueError("a trace has one whole number of milliseconds on each line") from None
        return Trace(chances)

    @staticmethod
    def from_rates(stretches: Iterable[tuple[float, float]]) -> "Trace":
        """From stretches of (seconds, rate)."""
        chances: list[int] = []
        now, owed = 0, 0.0
        for seconds, rate in stretches:
            for _ in range(round(seconds * 1000)):
                now += 1
                packets, owed = divmod(owed + rate / 1000, PACKET_BYTES)
                chances += [now] * int(packets)
        if not chances or chances[-1] < now:
            chances.append(now)  # The last chance sets the period.
        return Trace(chances)

    def __str__(self) -> str:
        return "".join(f"{chance}\n" for chance in self.chances)

    def carried(self, until: float) -> float:
        laps, rest = divmod(until * 1000, self.chances[-1])
        return (laps * len(self.chances) + bisect_left(self.chances, rest)) * PACKET_BYTES

    def reaches(self, total: float) -> float:
        laps, index = divmod(max(math.ceil(total / PACKET_BYTES) - 1, 0), len(self.chances))
        return (laps * self.chances[-1] + self.chances[index]) / 1000


Capacity = Steady | Trace


class Profile(NamedTuple):
    up: Capacity
    down: Capacity
    round_trip: float

    @staticmethod
    def steady(up_mbit: float, down_mbit: float, round_trip_ms: float) -> "Profile":
        return Profile(Steady(up_mbit * MBIT), Steady(down_mbit * MBIT), round_trip_ms / 1000)


PROFILES = {
    "lan": Profile.steady(1000, 1000, 0.5),
    "wifi": Profile.steady(100, 100, 5),
    "lte": Profile.steady(10, 30, 40),
    "drone": Profile.steady(5, 5, 10),
}


class Line:
    """One direction of a link. Bytes leave in order, as capacity allows, and then travel."""

    def __init__(self, capacity: Capacity, delay: float) -> None:
        self.capacity = capacity
        self.delay = delay
        self.free_at = 0.0
        """When the last byte sent so far leaves."""
        self._used = 0.0

    def send(self, now: float, size: int) -> float:
        """When the last of these bytes arrives."""
        self._used = max(self._used, self.capacity.carried(now)) + size
        self.free_at = max(now, self.capacity.reaches(self._used))
        return self.free_at + self.delay

    def change(self, capacity: Capacity, delay: float) -> None:
        """Bytes already sent keep their times."""
        self.capacity, self.delay = capacity, delay
        self._used = capacity.carried(self.free_at)


def lines(profile: Profile) -> tuple[Line, Line]:
    """Up, then down."""
    return Line(profile.up, profile.round_trip / 2), Line(profile.down, profile.round_trip / 2)


Stretch = list[tuple[float, float]]
"""Pairs of seconds and a share of the full rate."""


def _step(chance: random.Random) -> Stretch:
    return [(chance.uniform(1, 5), 20 ** -chance.random())]


def _fade(chance: random.Random) -> Stretch:
    floor, seconds = chance.uniform(0.02, 0.3), chance.uniform(2, 8)
    dip = [(seconds / 40, floor ** math.sin(math.pi * n / 40)) for n in range(40)]
    return [(chance.uniform(0.5, 3), 1.0), *dip]


def _stall(chance: random.Random) -> Stretch:
    return [(chance.uniform(1, 6), 1.0), (chance.uniform(0.2, 3), 0.0)]


CHANGES = {"steps": _step, "fades": _fade, "stalls": _stall}


def changing(base: Profile, kind: str, seed: int, seconds: float = 60) -> Profile:
    """A link that is `base` at best, and changes in both directions at once.

    `steps` holds 5 to 100% of the rate for 1 to 5 s at a time, `fades` sinks smoothly to between
    2 and 30% and recovers, and `stalls` stops for 0.2 to 3 s.
    """
    chance = random.Random(f"{kind} {seed}")
    shares: Stretch = []
    while sum(length for length, _ in shares) < seconds:
        shares += CHANGES[kind](chance)
    up, down = (
        Trace.from_rates((length, share * capacity.rate) for length, share in shares)
        for capacity in (base.up, base.down)
    )
    return Profile(up, down, base.round_trip)
