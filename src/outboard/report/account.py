"""The sum of a run, over all its processes. Its size does not grow with the run's length."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from outboard.planner.decision import Decision
from outboard.report.lanes import Lane, Series

T = TypeVar("T")

COMPUTE, LINK, BUILDS, START, OVERHEAD = CAUSES = (
    "kernels",
    "the link",
    "builds and analysis",
    "members to join",
    "local overhead",
)
"""What a program can be waiting for."""

OTHERS = "(others)"

_FEATURES = 20
_KERNELS, _REASONS, _FAULTS = 500, 6, 100


class Bounded(defaultdict[str, T], Generic[T]):
    """Past `most` keys, newcomers share the entry `OTHERS`."""

    def __init__(self, factory: type[T], most: int) -> None:
        super().__init__(factory)
        self._most = most

    def __missing__(self, key: str) -> T:
        return super().__missing__(key) if len(self) < self._most or key == OTHERS else self[OTHERS]


@dataclass(slots=True)
class Choice:
    """The launches of one kernel that were placed for one reason."""

    launches: int = 0
    split: int = 0
    actual: float = 0
    """Seconds from issue to result."""
    predictions: int = 0
    predicted: float = 0
    actual_of_predicted: float = 0
    alternatives: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    weighed: Counter[str] = field(default_factory=Counter)
    """How many launches each alternative's sum covers."""
    joules: float = 0
    energies: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    def compare(self, decision: Decision, actual: float) -> None:
        self.predictions += 1
        self.predicted += decision.predicted
        self.actual_of_predicted += actual
        self.joules += decision.joules
        for plan, seconds in decision.alternatives.items():
            self.alternatives[plan] += seconds
            self.weighed[plan] += 1
        for plan, joules in decision.energies.items():
            self.energies[plan] += joules


@dataclass(slots=True)
class Kernel:
    work: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """By member: whole launches count 1, and parts their share."""
    seconds: float = 0
    choices: Bounded[Choice] = field(default_factory=lambda: Bounded(Choice, _REASONS))

    @property
    def launches(self) -> int:
        return sum(choice.launches for choice in self.choices.values())


@dataclass(slots=True)
class Traffic:
    """One direction of a link."""

    wire: int = 0
    plain: int = 0
    seconds: float = 0
    """What those bytes took, at the speeds that were measured."""
    lane: Lane = field(default_factory=Lane)


@dataclass(slots=True)
class Member:
    remote: bool = False
    device: str = ""
    seconds: float = 0
    builds: int = 0
    runs: Lane = field(default_factory=Lane)
    preparing: Lane = field(default_factory=Lane)
    up: Traffic = field(default_factory=Traffic)
    down: Traffic = field(default_factory=Traffic)
    round_trip: float = 0
    speeds: Series = field(default_factory=Series)
    """Bytes a second up and down, and the round trip."""


@dataclass(slots=True)
class Fault:
    member: str
    at: float
    what: str
    reason: str = ""
    mended: float | None = None
    replayed: int = 0

    @property
    def headline(self) -> str:
        if self.what == "cut":
            return f"the connection to {self.member} broke"
        return f"{self.member} {'was lost' if self.what == 'lost' else 'did not join'}"


@dataclass(slots=True)
class Count:
    waits: int = 0


@dataclass(slots=True)
class Habit:
    """Waits for one kind of command, while a server had work."""

    waits: int = 0
    link: float = 0
    after: Bounded[Count] = field(default_factory=lambda: Bounded(Count, _KERNELS))
    """How many of the waits came after each kernel."""


class Account:
    def __init__(self, command: list[str], policy: str, began: float) -> None:
        self.command = command
        self.policy = policy
        self.began = self.ended = began
        self.status = 0
        """The command's exit status, or minus the signal that ended it."""
        self.processes = self.finished = 0
        self.dropped = 0
        self.members: defaultdict[str, Member] = defaultdict(Member)
        self.kernels = Bounded(Kernel, _KERNELS)
        self.waited = dict.fromkeys(CAUSES, 0.0)
        self.habits: defaultdict[int, Habit] = defaultdict(Habit)
        self.waits = Lane()
        self.analysis = Lane()
        self.faults: list[Fault] = []
        self.fault_count = 0
        self.withheld: list[str] = []
        """Features that the program's sources test for, and that `remote` would offer."""

    def withhold(self, features: list[str]) -> None:
        self.withheld = sorted({*self.withheld, *features})[:_FEATURES]

    def fault(self, fault: Fault) -> Fault:
        self.fault_count += 1
        if len(self.faults) < _FAULTS:
            self.faults.append(fault)
        return fault

    @property
    def seconds(self) -> float:
        return self.ended - self.began

    @property
    def launches(self) -> int:
        return sum(kernel.launches for kernel in self.kernels.values())

    @property
    def servers(self) -> dict[str, Member]:
        return {name: member for name, member in self.members.items() if member.remote}

    def work(self) -> dict[str, float]:
        """Each member's share of each kernel, weighted by that kernel's time on devices."""
        sums = dict.fromkeys(self.members, 0.0)
        for kernel in self.kernels.values():
            for name, work in kernel.work.items():
                sums[name] += (kernel.seconds or 1e-9) * work / sum(kernel.work.values())
        return {name: work for name, work in sums.items() if work}

    def traffic(self) -> tuple[Traffic, Traffic]:
        up, down = Traffic(), Traffic()
        for member in self.members.values():
            for total, part in ((up, member.up), (down, member.down)):
                total.wire += part.wire
                total.plain += part.plain
        return up, down
