"""What the engine decided and what came of it. Times are seconds on the clock that it is given."""

from outboard.planner.decision import Decision
from outboard.protocol.messages import Link, Value


class Ran(Value, tag=0):
    kernel: str
    member: int
    share: float
    """1 for a whole launch; less for a part."""
    issued: float
    ended: float
    nanoseconds: int
    """Time on the device."""
    decision: Decision | None
    """None for a whole launch that the policy left no choice about."""
    replayed: bool


class Measured(Value, tag=1):
    member: int
    at: float
    link: Link


class Changed(Value, tag=2):
    """A member has `joined`, was `lost` or `given up`; or its link was `cut` or has `resumed`."""

    member: int
    at: float
    what: str
    reason: str = ""
    """For a member that has joined, its device."""


class Waited(Value, tag=3):
    """One of the program's threads was blocked."""

    began: float
    ended: float
    command: int
    """The CL_COMMAND_* that it waited for; 0 for a build, a member, or room in the queues."""
    distant: bool
    """Whether a server had work outstanding."""


class Prepared(Value, tag=4):
    """A member built a program or, where there is no member, the analyst answered a question."""

    member: int | None
    began: float
    ended: float
    kernels: tuple[str, ...] = ()


class Began(Value, tag=5):
    """A driver's first record."""

    at: float
    remote: list[bool]
    """Which members are servers."""


class Ended(Value, tag=6):
    """The program is exiting. One that is killed leaves no such record."""

    at: float


class Dropped(Value, tag=7):
    """Stands for records that their reader was too slow to take."""

    records: int


class Outcome(Value, tag=9):
    """What came of a planned launch, to set beside its decision's prediction."""

    decision: int
    seconds: float


class Withheld(Value, tag=12):
    """A program's source tests for features that a server has, and that the pool hides."""

    features: list[str]


Record = Withheld | Outcome | Ran | Measured | Changed | Waited | Prepared | Began | Ended | Dropped


class Journal(Value):
    """One process's records: all of them in OUTBOARD_JOURNAL's folder, or a batch on a tap."""

    members: list[str]
    records: list[Record]
