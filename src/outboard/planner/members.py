"""One member as the planner sees it: its device, its link, its queue, and their prices."""

from collections import deque
from functools import cached_property
from statistics import median_low

from msgspec import Struct

from outboard.planner.guess import Device
from outboard.planner.interface import MemberView
from outboard.planner.link import Compression, Link
from outboard.planner.objectives import Objective
from outboard.work.steps import Step

_COMPILE_SECONDS = 0.05
"""PoCL compiles a kernel at its first launch, unless it has that on disk. This is a guess."""

_LATE = 1.3
_DELAYS_KEPT = 5

Compressions = tuple[Compression, Compression]


class Demand(Struct):
    """What some steps ask of whichever member holds their working set."""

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
        self.delay = 0.0
        """What a step has lately taken beyond its kernels and the link, as on a busy machine."""
        self.stalled = False
        """Whether it has work that is no longer waited for. It is avoided until that is done."""
        self.waited = 0.0
        """How long a step has just waited in vain for it to get ready."""
        self._compile: float | None = None
        self._delays = deque([0.0] * _DELAYS_KEPT, _DELAYS_KEPT)
        self._booked: deque[tuple[Step, float]] = deque()
        self._total = self._since = self._link_free_at = 0.0

    @cached_property
    def device(self) -> Device:
        return Device.described(self.member.name, self.member.description)

    def reset(self) -> None:
        """The pool has changed, so what was booked may never run, and the device may be another."""
        self._booked.clear()
        self._total = self._link_free_at = 0.0
        self.__dict__.pop("device", None)

    # Prices

    def price(self, objective: Objective, demand: Demand, compression: Compressions) -> float:
        seconds = demand.compute[self.index] + demand.waits * (self.link.round_trip + self.delay)
        price = self.working(objective, seconds) + demand.pauses * self.remote
        return price + self.transfer(objective, demand.up, demand.down, compression)

    def working(self, objective: Objective, seconds: float) -> float:
        return seconds * (objective.waiting if self.remote else objective.local)

    def transfer(
        self, objective: Objective, up: float, down: float, compression: Compressions
    ) -> float:
        link, there, back = self.link, compression[0].ratio, compression[1].ratio
        seconds = up * link.up_seconds(there) + down * link.down_seconds(back)
        if not self.remote:
            return seconds * objective.local
        return seconds * objective.moving + up * there * objective.up + down * back * objective.down

    @property
    def compile_seconds(self) -> float:
        """What a kernel's first launch takes beyond its own time."""
        if self._compile is None:
            return _COMPILE_SECONDS * (self.device.family == "scalar")
        return self._compile

    def observe(self, excess: float, new_kernels: int) -> None:
        """A step that found it idle took this much longer than its kernels and its transfers."""
        excess = max(excess, 0)
        if new_kernels:
            each = excess / new_kernels
            self._compile = each if self._compile is None else (self._compile + each) / 2
        else:
            self._delays.append(excess)
            self.delay = median_low(self._delays)

    # The queue

    def book(self, step: Step, seconds: float, now: float) -> None:
        if not self._booked:
            self._since = max(now, self._link_free_at)
        self._link_free_at = 0.0
        self._booked.append((step, seconds))
        self._total += seconds
        self.link.late_at = self._since + _LATE * self._total

    @property
    def overloaded(self) -> bool:
        """Whether its queue is long by steps that have yet to begin."""
        return len(self._booked) > 1 and not self.stalled

    def book_link(self, seconds: float, now: float) -> None:
        """Bytes that no step waits for will hold the link this long."""
        self._link_free_at = max(self._link_free_at, now) + seconds

    def queue(self, now: float) -> float:
        """Seconds until it has done what it was given. What is overdue may take as long again."""
        booked = self._booked
        while booked and booked[0][0].ended:
            self._total -= booked.popleft()[1]
            self._since = now
        if booked:
            first = booked[0][1]
            return self._total - first + abs(self._since + first - now)
        if self._link_free_at and self.member.idle:
            self._link_free_at = 0.0
        return abs(self._link_free_at - now) if self._link_free_at else 0.0
