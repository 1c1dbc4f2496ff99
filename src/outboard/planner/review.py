"""All that is known of one step when its plan is made afresh."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from outboard.coherence.blob import Pattern
from outboard.coherence.buffer import Buffer
from outboard.coherence.region import Region
from outboard.planner.interface import Plan, Request
from outboard.planner.link import Compression
from outboard.planner.members import Demand, MemberModel
from outboard.planner.objectives import Objective
from outboard.planner.traffic import Stamps, Traffic
from outboard.planner.workloads import History, Workload
from outboard.work.program import Kernel
from outboard.work.steps import Step

WORTH = 0.9
"""A departure from the plain plan needs the prospect of a price this much lower."""

SHORT_SECONDS = 0.003
"""A step that takes less is never split, cut or sent away from home."""

OPTIMISM, _LOCAL_OPTIMISM = 1 / 4, 3 / 4
"""When exploring, a server that has not been timed is taken to need this share of the estimate."""

_PACKING = (1 / 2, 1 / 10)
"""And inputs and results that have not been seen on its link, to pack to this share."""

_RAW = Compression(), Compression()
"""How a program's inputs and results pack says little about what its kernels keep."""

_LOOP = 8
"""A step that has repeated is expected to do so at least this many times more."""


class Notes(Struct, eq=False):
    """What the planner keeps on a template."""

    began: float
    repeats: int
    """The template's count at its latest review."""
    waits: float
    """The share of its repeats that the program has waited for."""
    stamps: Stamps = {}
    members: Sequence[int] = ()
    """If it is cut, the member for each piece."""
    cut: tuple[object, list[int]] = (None, [])
    """When the best cut was last looked for, and a member for each command."""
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


class Review(Struct, eq=False):
    step: Step
    notes: Notes
    launches: list[Launch | None]
    """None for a copy."""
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
    def kernels(self) -> list[Kernel]:
        return list({each.kernel: None for each in self.launches if each})

    @property
    def horizon(self) -> int:
        """How many repeats are likely to come, this one included."""
        repeats, histories = self.step.template.repeats, [k.history for k in self.kernels]
        foretold: int = min([each.expected - each.launches for each in histories], default=0)
        return max(max(repeats, _LOOP) if repeats else 1, foretold // len(self.launches))

    def timed_on(self, member: int) -> bool:
        """Whether a member's estimates rest on its own timings, from the loop's later half."""
        model, halfway = self.members[member], (self.notes.began + self.now) / 2
        if self.step.template.repeats > 4 * _LOOP and self.notes.began < model.timed_at < halfway:
            return False
        return all(each.history.record.timed_on(model.device) for each in self.kernels)

    def optimism(self, member: int) -> tuple[float, float, float]:
        """Factors on a member's uploads, compute and downloads, if what is unknown ends well."""
        model = self.members[member]
        packing = zip(model.compression, _PACKING, strict=True)
        up, down = (1 if each.known or not model.remote else hoped for each, hoped in packing)
        bonus = OPTIMISM if model.remote else _LOCAL_OPTIMISM
        return up, 1 if self.timed_on(member) else bonus, down

    def optimistic(self, member: int, demand: Demand) -> float:
        up, factor, down = self.optimism(member)
        compute = [seconds * factor for seconds in demand.compute]
        hoped = Demand(compute, demand.up * up, demand.down * down, demand.waits, demand.pauses)
        return self.members[member].price(hoped)

    def compiling(self, member: int, kernels: Iterable[Kernel]) -> float:
        """The price of these kernels' first launches on a member."""
        model, histories = self.members[member], {each.history for each in kernels}
        new = [
            h for h in histories if not (h.compiled & model.bit or h.record.timed_on(model.device))
        ]
        return model.working(len(new) * model.compile_seconds)

    def supplying(self, member: int, needs: Iterable[tuple[Buffer, Region]] | None = None) -> float:
        """The price of bringing a member what others hold of these bytes, or the step's."""
        if needs is None:
            needs = [(effect.buffer, effect.needs) for effect in self.step.effects]
        bit, up, down = 1 << member, 0, [0] * len(self.members)
        for buffer, region in needs:
            for span in buffer.within(region):
                holders, blob = span.piece.holders, span.piece.blob
                if holders and not holders & bit and type(blob) is not Pattern:
                    up += span.end - span.start
                    if blob is None:
                        down[(holders & -holders).bit_length() - 1] += span.end - span.start
        fetching = [self.members[n].transfer(0, size, _RAW) for n, size in enumerate(down) if size]
        return self.members[member].transfer(up, 0, _RAW) + sum(fetching)
