"""What the engine decided and what came of it. Times are seconds on the clock that it is given."""

from typing import Literal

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
    program: str = ""
    """Its digest, which tells kernels of one name apart."""
    size: tuple[int, ...] = (1,)
    """Of the whole launch."""


class Delayed(Value, tag=13):
    """A device took this long to begin the runs whose records follow."""

    member: int
    seconds: float


class Failed(Value, tag=14):
    """Commands have ended with an error."""

    commands: int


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


START, BUILD, ROOM, FINISH, EVENTS = range(5)
"""Waits for the pool to start, for a build, for room in the queues, in clFinish, and for events."""


class Waited(Value, tag=3):
    """Some of the program's threads were blocked. No two of these overlap."""

    began: float
    ended: float
    call: int
    """One of the waits above, or the CL_COMMAND_* of a blocking command."""
    distant: bool
    """Whether a server had commands or results outstanding."""


class Blocked(Value, tag=15):
    """A wait that has not ended, and what stands in its way at this moment."""

    began: float
    at: float
    doing: Literal["running", "moving", "building", "joining", "analysing", ""]
    member: int | None = None


class Prepared(Value, tag=4):
    """A member built a program or, where there is no member, the analyst answered a question."""

    member: int | None
    began: float
    ended: float
    kernels: tuple[str, ...] = ()
    program: str = ""
    for_parts: bool = False
    """Whether it is a program's rewriting, which only split launches need."""


class Probed(Value, tag=18):
    """A member has said what its compiler makes of some macros, which the analyst wanted."""

    member: int
    at: float


class Spent(Value, tag=19):
    """The processor time that a courier or the analyst has used since its last such record."""

    seconds: float


class Unsplit(Value, tag=16):
    """Why a kernel, or one launch of it, cannot be split."""

    program: str
    kernel: str
    obstacle: str
    source: str
    """The text of the line that the obstacle names, if it names one."""


class Foretold(Value, tag=17):
    """Steps that a server ran ahead of the program, since the last such record.

    Each counts as discarded until it is used, so that the sums hold wherever the run ends.
    """

    used: int
    discarded: int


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


Record = (
    Began | Ended | Dropped | Changed | Measured | Prepared | Probed | Withheld | Unsplit |
    Ran | Delayed | Outcome | Failed | Foretold | Waited | Blocked | Spent
)  # fmt: skip


class Journal(Value):
    """One process's records: all of them in OUTBOARD_JOURNAL's folder, or a batch of telemetry."""

    members: list[str]
    records: list[Record]
