"""What a program has been seen to do with each kernel, and with what the kernel makes."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import Any, Protocol

from msgspec.structs import replace

from outboard.coherence.buffer import Buffer
from outboard.planner.costs import Costs
from outboard.planner.guess import Device
from outboard.planner.learned import Record
from outboard.planner.link import Squeeze
from outboard.planner.plans import Plan
from outboard.planner.routes import Route
from outboard.planner.schedule import Layout, Schedule
from outboard.protocol.analysis import Outline, Part, Proof
from outboard.work.footprints import joined
from outboard.work.program import Kernel
from outboard.work.read_ahead import ReadPredictor
from outboard.work.steps import Step

_MEMORY = 128
"""Launches after which half of what a program's habits rest on is forgotten."""

_LOOP = 8
"""A kernel that has been launched twice is expected to be launched this many times more."""

_STEPS = 32
"""So is one that feeds itself and is not read, as in a simulation, if no earlier run says."""

NOTICEABLE_SECONDS = 0.002
"""A shorter queue, or a shorter move of data, is not worth planning anew for."""

_USUAL_SLACK = 0.003
_JOINS_KEPT = 256
_STAMPS_KEPT = 1024
_CIRCUIT_MARGIN = 0.85


def outputs(launch: Step) -> list[tuple[Buffer, ReadPredictor]]:
    return [(launch.buffers[role], predictor) for role, predictor in launch.footprint.outputs]


class Chosen(Protocol):
    """What a history needs of a choice."""

    plans: list[Plan]
    routes: list[Route]
    alone: list[float]
    feeders: list[Output]
    lanes: dict[int, int]


class Tally:
    """How much a counter grows for each launch, lately."""

    __slots__ = ("_count", "_launches")

    def __init__(self) -> None:
        self._count = self._launches = 0.0

    def rate(self, count: float, launches: int, usual: float) -> float:
        if launches - self._launches > _MEMORY:
            self._count = (self._count + count) / 2
            self._launches = (self._launches + launches) / 2
        return (count - self._count) / (launches - self._launches) if launches else usual


class Output:
    """What a kernel writes through one parameter."""

    __slots__ = ("_passes", "_reads", "habit", "history", "parameter", "passes")

    def __init__(self, history: History, parameter: int, habit: ReadPredictor) -> None:
        self.history = history
        self.parameter = parameter
        self.habit = habit
        self.passes = 0
        """How often another kernel has taken it up."""
        self._reads, self._passes = Tally(), Tally()

    def read(self, size: int, usual: float) -> float:
        """The share of it that the program reads."""
        habit = self.habit
        return min(self._reads.rate(habit.read_bytes, habit.writes, usual * size) / size, 1)

    def passed(self) -> float:
        return min(self._passes.rate(self.passes, self.habit.writes, 0), 1)


class Circuit:
    """Kernels that feed one another. What passes between them is kept on one member, its home.

    Judged alone, a cheap first stage would never pay for the upload that a whole pipeline repays.
    """

    def __init__(self, history: History, members: int) -> None:
        self.histories = [history]
        self.home: int | None = None
        self.totals = [0.0] * members
        """What its recent launches would have cost, had they all run on each member."""
        self.launches = 0

    def absorb(self, other: Circuit) -> None:
        self.totals[:] = map(sum, zip(self.totals, other.totals, strict=True))
        self.launches += other.launches
        self.histories += other.histories
        for history in other.histories:
            history.circuit = self

    def review(self, members: list[int]) -> None:
        best = min(members, key=self.totals.__getitem__)
        if self.home not in members or self.totals[best] < _CIRCUIT_MARGIN * self.totals[self.home]:
            self.home = best
        while self.launches > _MEMORY * len(self.histories):
            self.launches //= 2
            self.totals[:] = [total / 2 for total in self.totals]


class Shape:
    """A kernel's launches of one size, with one set of the arguments that steer it."""

    def __init__(self, costs: Costs, proof: Proof | None) -> None:
        self.costs = costs
        self.proof = proof
        self.splittable = costs.slabs > 1
        self.choices: dict[object, Any] = {}
        """By the state of the launch's buffers and of the members' queues."""
        self.layout: Layout = ()
        self.dealt = False
        self.seconds = 0.0
        """The latest plan, whether chunks may have strayed from it, and its prediction."""
        self.spent = 0.0
        """The seconds that its launches have taken since its choices were last dropped."""
        self.review_at = 0
        self.expires = 0.0
        self.epoch = 0
        """Its choices are dropped at that count of launches, at that time, or in another epoch."""
        self.witness: tuple[Chosen, Schedule, float] | None = None
        """Its latest split and when it began, if no member was busy, new to it, or owed a move."""
        self._slacks: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=3))
        self.awaited: float | None = None
        """Until when it waits for a member that is about to be ready."""
        self._joins: dict[tuple[int, int], Part] = {}

    def slack(self, member: int) -> float:
        """Parts share their cores with the pipe, which no stage accounts for."""
        seen = sorted(self._slacks[member])
        usual = min(_USUAL_SLACK, self.seconds / 10)
        return seen[(len(seen) - 1) // 2] if len(seen) > 1 else sum(seen, usual) / (len(seen) + 1)

    def doubt_slack(self) -> None:
        """Lateness that keeps a launch whole would never be measured again."""
        if len(self.layout) == 1 and self.layout[0].pieces == 1:
            self._slacks.clear()

    def note_slack(self) -> None:
        """Compare how the latest split went with what its timings would now predict."""
        if self.witness:
            (choice, schedule, began), self.witness = self.witness, None
            routes = {route.member: replace(route, slack=0) for route in choice.routes}
            for member, low, high, pieces in choice.plans[0].layout:
                last = schedule.last.get(member)
                if routes[member].link.changed_at > began:
                    self._slacks[member].clear()  # It was the link, and the new rate covers that.
                elif last and not last.owed and (not choice.lanes or routes[member].link.remote):
                    predicted, _ = routes[member].finish(low, high, pieces)
                    self._slacks[member].append(last.ended - began - predicted)

    def part(self, low: int, high: int) -> Part:
        if (low, high) not in self._joins:
            if len(self._joins) >= _JOINS_KEPT:
                self._joins.clear()
            assert self.proof is not None
            self._joins[low, high] = joined(self.proof.parts[low:high])
        return self._joins[low, high]


class History:
    def __init__(self, kernel: Kernel, record: Record, members: int) -> None:
        self.record = record
        self.outline: Outline | None = None
        self.shapes: dict[object, Shape] = {}
        self.rough: dict[object, Shape] = {}
        """By size alone, for launches that have no proof."""
        self.glimpsed: set[object] = set()
        """Shapes that have been seen, but not yet proven."""
        self.outputs = {
            habit: Output(self, index, habit) for index, habit in enumerate(kernel.predictors)
        }
        self.circuit = Circuit(self, members)
        self.launches = self.waited = self.strays = 0
        """`strays` counts plans in a row that found their data moved by someone else."""
        self.stamps: dict[int, tuple[int, object]] = {}
        """Each buffer's `written` and `made` when this kernel last took it."""
        self.sent = [0] * members
        self.timed_at: dict[int, int] = {}
        """By member: the launches sent there, and the count of all launches at its last timing."""
        self._squeezes: dict[str, tuple[Squeeze, Squeeze]] = {}
        self._waits = Tally()
        self._expected = record.launches

    def situation(
        self, launch: Step, shape: Shape, members: list[int], queues: list[float]
    ) -> object:
        """What a choice depends on that may differ from one launch to the next."""
        stamps = self.stamps
        marks: list[object] = [self.circuit.home, *members]
        earliest, unit = min(queues), max(shape.seconds, NOTICEABLE_SECONDS) / 4
        if max(queues) > earliest + unit:
            marks += [int(min((queue - earliest) / unit, 16)).bit_length() for queue in queues]
        for effect in launch.effects:
            if effect.needs:
                buffer = effect.buffer
                written, made = stamps.get(buffer.id, (0, None))
                fresh, pieces = (buffer.written - written).bit_length(), buffer.pieces
                maker = None if buffer.made is made else buffer.made[0]
                marks += (fresh, maker, pieces[0].holders, pieces[-1].holders)
        return tuple(marks)

    def launched(self, launch: Step, shape: Shape, choice: Chosen) -> None:
        plan, circuit, stamps = choice.plans[0], self.circuit, self.stamps
        self.launches += 1
        if self.launches >= _MEMORY // 2 and self.launches.bit_count() == 1:
            shape.doubt_slack()
        shape.layout, shape.dealt, shape.seconds = plan.layout, bool(choice.lanes), plan.seconds
        shape.spent += plan.seconds
        circuit.launches += 1
        for index, score in enumerate(choice.alone):
            circuit.totals[index] += score
        if circuit.home is None:
            circuit.home = max(plan.layout, key=lambda share: share.high - share.low).member
        for feeder in choice.feeders:
            feeder.passes += 1
        if len(stamps) > _STAMPS_KEPT:
            stamps.clear()
        written = []
        for effect in launch.effects:
            buffer = effect.buffer
            stamps[buffer.id] = (buffer.written, buffer.made)
            if effect.writes:
                written.append(buffer)
        for buffer, habit in outputs(launch):
            if buffer in written:
                buffer.made = [self.outputs[habit]]  # A new mark, which is told apart by `is`.

    def waits(self) -> float:
        self.record.waits = min(self._waits.rate(self.waited, self.launches, self.record.waits), 1)
        return self.record.waits

    def horizon(self, stepping: bool) -> int:
        """How many launches are likely to come, this one included."""
        usual = _STEPS if stepping and not self._expected else _LOOP
        loop = max(self.launches, usual) if self.launches else 1
        return max(loop, self._expected - self.launches)

    def squeezes(self, device: Device) -> tuple[Squeeze, Squeeze]:
        if device.key not in self._squeezes:
            up, down = self.record.squeezes.get(device.key, (None, None))
            self._squeezes[device.key] = Squeeze(up), Squeeze(down)
        return self._squeezes[device.key]

    def conclude(self) -> None:
        """Bring the record up to date."""
        self.record.launches = self.launches
        for key, (up, down) in self._squeezes.items():
            if up.known or down.known:
                ratios = [each.ratio if each.known else None for each in (up, down)]
                self.record.squeezes[key] = (ratios[0], ratios[1])
