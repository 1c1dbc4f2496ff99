"""All that is known of one step when its plan is made afresh."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from outboard.planner.interface import Plan, Request
from outboard.planner.members import Demand, MemberModel
from outboard.planner.objectives import Objective
from outboard.planner.traffic import Stamps, Traffic
from outboard.planner.working_sets import WorkingSet
from outboard.planner.workloads import History, Workload
from outboard.work.program import Kernel
from outboard.work.steps import Step

WORTH = 0.9
"""Exploring needs the prospect of a price this much lower."""

OPTIMISM = 1 / 4
"""When exploring, a member that has not been timed is taken to need this share of the estimate."""

_PACKING = (1 / 2, 1 / 10)
"""And inputs and results that have not been seen on its link, to pack to this share."""

_LOOP = 8
"""A step that has repeated is expected to do so at least this many times more."""


class Notes(Struct, eq=False):
    """What the planner keeps on a template."""

    began: float
    repeats: int = -1
    """The template's count at its latest review."""
    stamps: Stamps = {}
    waits: float | None = None
    """The share of its repeats that the program has waited for."""
    prospect: float = 0
    """What its repeats might have saved so far, had their kernels been summarised."""
    members: Sequence[int] = ()
    """If it is cut, the member for each piece."""
    cut: Any = None
    """The latest search for a cut: the count of repeats then, and its result."""
    plan: Plan | None = None
    until: float = 0
    limit: float = 0
    situation: object = None
    """Its plan is used again until that time and that count of repeats, in the same situation."""


class Launch(Struct, eq=False):
    kernel: Kernel
    history: History
    workload: Workload
    seconds: list[float]
    """On each member."""
    gain: float = 0
    """What a split might save, if it has no proof."""


class Review(Struct, eq=False):
    step: Step
    notes: Notes
    launches: list[Launch | None]
    """None for a copy."""
    working_set: WorkingSet
    traffic: Traffic
    demand: Demand
    members: Sequence[MemberModel]
    objective: Objective
    now: float
    able: list[int]
    requests: list[Request] = []

    @property
    def weight(self) -> int:
        """The repeats that this review stands for."""
        return max(self.step.template.repeats - self.notes.repeats, 1)

    @property
    def histories(self) -> list[History]:
        return list({each.history: None for each in self.launches if each})

    @property
    def horizon(self) -> int:
        """How many repeats are likely to come, this one included."""
        repeats, histories = self.step.template.repeats, self.histories
        foretold = min([each.expected - each.launches for each in histories], default=0)
        return max(max(repeats, _LOOP) if repeats else 1, foretold // len(self.launches))

    def divisible(self, member: int) -> bool:
        """Whether most of its time on a member is in launches that may be split."""
        proven = [e.seconds[member] for e in self.launches if e and e.workload.slabs > 1]
        return sum(proven) > self.demand.compute[member] / 2 and not self.objective.radio

    def timed_on(self, member: int) -> bool:
        """Whether a member's estimates rest on its own timings, from the run's later half."""
        at, began = self.working_set.timed_at.get(member), self.notes.began
        if self.step.template.repeats > 4 * _LOOP and (at or began) < (began + self.now) / 2:
            return False
        device = self.members[member].device
        return all(each.record.timed_on(device) for each in self.histories)

    def packing(self, member: int) -> tuple[float, float]:
        """Optimistic factors on a member's uploads and downloads."""
        up, down = self.working_set.compression[member]
        return 1 if up.known else _PACKING[0], 1 if down.known else _PACKING[1]

    def optimistic(self, member: int, demand: Demand) -> float:
        """A demand's price on a member, if what is unknown about it turns out well."""
        factor, (up, down) = 1 if self.timed_on(member) else OPTIMISM, self.packing(member)
        compute = [seconds * factor for seconds in demand.compute]
        if factor < 1:
            compute[member] -= demand.waits * self.members[member].delay
        hoped = Demand(compute, demand.up * up, demand.down * down, demand.waits, demand.pauses)
        return self.working_set.price(member, hoped)

    def compiling(self, member: int, histories: Sequence[History]) -> float:
        """The price of these kernels' first launches on a member."""
        model = self.members[member]
        new = sum(
            not (h.compiled & model.bit or h.record.timed_on(model.device)) for h in histories
        )
        return model.working(self.objective, new * model.compile_seconds)

    def supplying(self, member: int) -> float:
        """The price of bringing a member this step's inputs, apart from the fresh ones."""
        needs = [(effect.buffer, effect.needs) for effect in self.step.effects if effect.needs]
        return self.working_set.supplying(member, needs)
