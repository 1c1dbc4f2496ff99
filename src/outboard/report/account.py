"""The sum of a run, over all its processes. Its size does not grow with the run's length."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple, TypeVar

from outboard.planner.decision import Decision
from outboard.report.lanes import Lane, Series

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


class Cause(Enum):
    """What a program can be waiting for."""

    KERNELS = "kernels"
    LINK = "the link"
    BUILDS = "builds"
    COMPILING = "compiling at first launches"
    BUSY = "a busy device"
    ANALYSIS = "analysis"
    JOINING = "members to join"
    OVERHEAD = "local overhead"


class Blame(NamedTuple):
    cause: Cause
    offloading: bool
    """Whether a pool of the local device alone would have been spared it."""


OTHERS = "(others)"

_FEATURES = 20
_KERNELS, _CHOICES, _FAULTS = 500, 8, 100


class Bounded(defaultdict[K, T]):
    """Past `most` keys, newcomers share the entry `overflow`."""

    def __init__(self, factory: Callable[[], T], most: int, overflow: K) -> None:
        super().__init__(factory)
        self._most, self._overflow = most, overflow

    def __missing__(self, key: K) -> T:
        if len(self) < self._most or key == self._overflow:
            return super().__missing__(key)
        return self[self._overflow]


@dataclass(slots=True)
class Placed:
    """The launches of one kernel that went to the same members, for the same reason."""

    launches: int = 0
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

    @property
    def overruled(self) -> bool:
        """Whether a plan that lost was predicted to cost less, for these launches by themselves."""
        won, lost = self.joules, self.energies
        if not self.joules:
            won, lost = self.predicted, self.alternatives
        return any(lost[plan] / self.weighed[plan] < won / self.predictions for plan in lost)


@dataclass(slots=True)
class Work:
    """What a device did of one kernel. A part counts as its share of a launch."""

    launches: float = 0
    items: float = 0
    seconds: float = 0

    def add(self, other: "Work") -> None:
        self.launches += other.launches
        self.items += other.items
        self.seconds += other.seconds


Placement = tuple[tuple[str, ...], str]
"""The members that ran a launch, and the reason."""


@dataclass(slots=True)
class Kernel:
    name: str = OTHERS
    label: str = OTHERS
    """Its name, and a number if an earlier program had a kernel of that name."""
    work: defaultdict[str, Work] = field(default_factory=lambda: defaultdict(Work))
    """By member, without replays or the parts of a launch that never ended."""
    launches: int = 0
    choices: Bounded[Placement, Placed] = field(
        default_factory=lambda: Bounded(Placed, _CHOICES, ((), OTHERS))
    )

    @property
    def seconds(self) -> float:
        return sum(work.seconds for work in self.work.values())


@dataclass(slots=True)
class Obstacle:
    """The first thing that was found to keep a kernel whole."""

    reason: str = ""
    source: str = ""


@dataclass(slots=True)
class Transferred:
    """One direction of a link."""

    wire: int = 0
    plain: int = 0
    seconds: float = 0
    """What those bytes took, at the speeds that were measured."""
    lane: Lane = field(default_factory=Lane)

    @property
    def saved(self) -> int:
        return max(self.plain - self.wire, 0)


@dataclass(slots=True)
class Member:
    remote: bool = False
    device: str = ""
    """Empty if it never joined."""
    seconds: float = 0
    """On its device, with replays."""
    builds: int = 0
    programs: Bounded[str, float] = field(default_factory=lambda: Bounded(float, _KERNELS, OTHERS))
    """By digest, the seconds that its builds took."""
    runs: Lane = field(default_factory=Lane)
    preparing: Lane = field(default_factory=Lane)
    up: Transferred = field(default_factory=Transferred)
    down: Transferred = field(default_factory=Transferred)
    round_trip: float = 0
    speeds: Series = field(default_factory=Series)
    """Bytes a second up and down, and the round trip."""

    @property
    def saved(self) -> int:
        return self.up.saved + self.down.saved


@dataclass(slots=True)
class Fault:
    member: str
    at: float
    what: str
    reason: str = ""
    mended: float | None = None
    replayed: float = 0
    """Launches, with a part as its share."""

    @property
    def headline(self) -> str:
        if self.what == "cut":
            return f"the connection to {self.member} broke"
        return f"{self.member} {'was lost' if self.what == 'lost' else 'did not join'}"


@dataclass(slots=True)
class Stops:
    """The waits in one kind of call, while a server had work."""

    count: int = 0
    link: float = 0
    """Seconds."""
    after: Counter[str] = field(default_factory=Counter)
    """How many came after each kernel."""


class Account:
    def __init__(self, command: list[str], policy: str, began: float) -> None:
        self.command = command
        self.policy = policy
        self.began = self.ended = began
        self.status = 0
        """The command's exit status, or minus the signal that ended it."""
        self.processes = self.finished = self.interrupted = 0
        """Those that opened the device, that exited, and that ended inside a wait."""
        self.dropped = self.failed = 0
        """Records that were never read, and commands that ended with an error."""
        self.members: defaultdict[str, Member] = defaultdict(Member)
        self.kernels: dict[tuple[str, str], Kernel] = {}
        self.obstacles = Bounded(Obstacle, _KERNELS, ("", OTHERS))
        """Both by program and name."""
        self.blamed: defaultdict[Blame, float] = defaultdict(float)
        """Seconds of the run. A moment is shared equally by the processes that are alive in it."""
        self.helpers = 0.0
        """The processor time of couriers and analysts."""
        self.slack = 0.0
        """Seconds that the program worked on, between a launch on a server and its next wait."""
        self.stops: defaultdict[int, Stops] = defaultdict(Stops)
        self.waits = Lane()
        self.analysis = Lane()
        self.faults: list[Fault] = []
        self.fault_count = 0
        self.foretold = self.discarded = 0
        """Steps that servers ran ahead of the program: those that it then issued, and the rest."""
        self.withheld: list[str] = []
        """Features that the program's sources test for, and that `remote` would offer."""
        self._alive, self._counted_until, self._each = 0, began, 0.0

    def kernel(self, program: str, name: str) -> Kernel:
        if len(self.kernels) >= _KERNELS and (program, name) not in self.kernels:
            program, name = "", OTHERS
        if (program, name) not in self.kernels:
            number = 1 + sum(each.name == name for each in self.kernels.values())
            self.kernels[program, name] = Kernel(name, f"{name} ({number})" if number > 1 else name)
        return self.kernels[program, name]

    def come_or_go(self, at: float, change: int) -> float:
        """A process begins or ends. Returns one process's share of the run's seconds so far."""
        if at > self._counted_until:
            self._each += (at - self._counted_until) / max(self._alive, 1)
            self._counted_until = at
        self._alive += change
        return self._each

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
    def waited(self) -> dict[Cause, float]:
        sums = dict.fromkeys(Cause, 0.0)
        for blame, seconds in self.blamed.items():
            sums[blame.cause] += seconds
        return sums

    @property
    def own(self) -> float:
        """The seconds in which the program waited for nothing of Outboard's."""
        return max(self.seconds - sum(self.blamed.values()), 0)

    @property
    def launches(self) -> int:
        return sum(kernel.launches for kernel in self.kernels.values())

    @property
    def servers(self) -> dict[str, Member]:
        return {name: member for name, member in self.members.items() if member.remote}

    @property
    def local(self) -> str | None:
        return next((name for name, member in self.members.items() if not member.remote), None)

    @property
    def offloaded(self) -> bool:
        return not self.servers.keys().isdisjoint(self.work())

    def work(self) -> dict[str, float]:
        """Each member's share of each kernel, weighted by that kernel's time on devices."""
        sums = dict.fromkeys(self.members, 0.0)
        for kernel in self.kernels.values():
            for name, work in kernel.work.items():
                sums[name] += (kernel.seconds or 1e-9) * work.launches / kernel.launches
        return {name: work for name, work in sums.items() if work}

    def traffic(self) -> tuple[int, int, int]:
        """Bytes sent, received and saved."""
        members = self.members.values()
        sent, received = sum(m.up.wire for m in members), sum(m.down.wire for m in members)
        return sent, received, sum(member.saved for member in members)
