"""One member as the planner sees it: its device, its link, its queue, and their prices."""

import math
from collections import deque

from msgspec import Struct

from outboard.planner.guess import Device
from outboard.planner.interface import MemberView
from outboard.planner.link import Compression, Link
from outboard.planner.objectives import TIME
from outboard.work.steps import Step

_COMPILE_SECONDS = 0.05
"""PoCL compiles a kernel at its first launch, unless it has that on disk. This is a guess."""

_LATE = 1.3
"""A launch is late once it has taken this many times what was predicted."""

Compressions = tuple[Compression, Compression]


class Demand(Struct):
    """What some steps ask of whichever member runs them."""

    compute: list[float]
    """Seconds, on each member."""
    up: float = 0
    down: float = 0
    """Bytes that the program writes, and reads."""
    waits: float = 0
    pauses: float = 0
    """The price of the gaps between them, if they use a link."""

    def add(self, other: "Demand", times: float = 1) -> None:
        self.compute = [a + b * times for a, b in zip(self.compute, other.compute, strict=True)]
        self.up += other.up * times
        self.down += other.down * times
        self.waits += other.waits * times
        self.pauses += other.pauses * times


class MemberModel:
    def __init__(self, member: MemberView) -> None:
        self.member = member
        self.index, self.bit, self.remote = member.index, member.bit, member.remote
        self.link = Link(member.remote)
        self.objective = TIME
        self.compression = Compression(), Compression()
        """Of what this program sends it, and of what it fetches."""
        self.timed_at = -math.inf
        self.stalled = False
        """Whether it has work that is no longer waited for. It is avoided until that is done."""
        self.probing = 0
        """The session that still holds a probe's noise, if one does."""
        self._compiles: list[float] = []
        self._delayed = 0.0
        self._booked: deque[tuple[Step, float]] = deque()
        self.reset()

    def reset(self) -> None:
        """The pool has changed, so what was booked may never run, and the device may be another."""
        self.device = Device.described(self.member.name, self.member.description)
        self._booked.clear()
        self._total = self._since = 0.0

    # Prices

    def price(self, demand: Demand) -> float:
        trips = demand.waits * self.link.round_trip * (not self.member.guessing)
        price = self.working(demand.compute[self.index] + trips) + demand.pauses * self.remote
        return price + self.transfer(demand.up, demand.down)

    def working(self, seconds: float) -> float:
        return seconds * (self.objective.waiting if self.remote else self.objective.local)

    def moving(self, up: float, down: float, compression: Compressions | None = None) -> float:
        """The seconds that these bytes take, if they pack as the program's have."""
        there, back = compression or self.compression
        return up * self.link.up_seconds(there.ratio) + down * self.link.down_seconds(back.ratio)

    def transfer(self, up: float, down: float, compression: Compressions | None = None) -> float:
        objective, (there, back) = self.objective, compression or self.compression
        seconds = self.moving(up, down, compression)
        if not self.remote:
            return seconds * objective.local
        radio = up * there.ratio * objective.up + down * back.ratio * objective.down
        return seconds * objective.moving + radio

    @property
    def compile_seconds(self) -> float:
        """What a kernel's first launch takes beyond its own time."""
        recent = self._compiles or [_COMPILE_SECONDS * (self.device.family == "scalar")]
        return sum(recent) / len(recent)

    def timed(self, now: float, new_kernels: int) -> None:
        delay, self._delayed = self.member.delayed - self._delayed, self.member.delayed
        self._compiles = [*self._compiles[-3:], *[delay / (new_kernels or 1)] * new_kernels]
        self.timed_at = now

    # The queue

    def book(self, step: Step, seconds: float, now: float) -> None:
        if not self._booked:
            self._since = now
        self._booked.append((step, seconds))
        self._total += seconds
        self.link.late_at = self._since + _LATE * self._total

    @property
    def overloaded(self) -> bool:
        """Whether its queue is long by steps that have yet to begin."""
        return len(self._booked) > 1 and not self.stalled

    def queue(self, now: float) -> float:
        """Seconds until it has done what it was given. What is overdue may take as long again."""
        booked = self._booked
        while booked and booked[0][0].ended:
            self._total -= booked.popleft()[1]
            self._since = now
        if not booked:
            return 0
        return self._total - booked[0][1] + abs(self._since + booked[0][1] - now)
