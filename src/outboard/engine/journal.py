"""What the engine decided and what came of it. Times are seconds on the clock that it is given."""

from outboard.protocol.messages import Link, Value


class Decision(Value):
    """Why a launch ran where it did. The runs of one launch share one."""

    number: int
    reason: str
    predicted: float = 0
    """Seconds from issue to result, or 0 where the policy predicts nothing."""
    alternatives: dict[str, float] = {}
    """The plans that lost, with their predictions."""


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
    replayed: bool


class Measured(Value, tag=1):
    member: int
    at: float
    link: Link


class Changed(Value, tag=2):
    """A member joined or was lost, or a replay began."""

    member: int
    at: float
    what: str
    reason: str = ""


Record = Ran | Measured | Changed


class Journal(Value):
    """One process's records, as it leaves them in the folder that OUTBOARD_JOURNAL names."""

    members: list[str]
    records: list[Record]
