"""A planner's account of one choice, for the journal."""

from outboard.protocol.messages import Value


class Decision(Value):
    """Why a launch ran where it did. The runs of one plan share one."""

    number: int
    reason: str
    predicted: float = 0
    """Seconds from issue to result, or 0 where the policy predicts nothing."""
    alternatives: dict[str, float] = {}
    """The plans that lost, with their predictions."""
    joules: float = 0
    energies: dict[str, float] = {}
    """Under `energy`: the modelled energy of the plan, and of those that lost."""
