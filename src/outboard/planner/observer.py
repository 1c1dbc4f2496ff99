"""Learning from what happens: each kernel's history, what steps take, and what the program does."""

import math
from collections.abc import Sequence

from msgspec import Struct

from outboard.planner.guess import trained
from outboard.planner.interface import PoolView, Timing
from outboard.planner.learned import Estimator, Learned, Record, Totals
from outboard.planner.members import Demand, MemberModel
from outboard.planner.objectives import TIME, Objective
from outboard.planner.review import Launch, Notes, Review
from outboard.planner.traffic import Output, Traffic
from outboard.planner.working_sets import WorkingSet
from outboard.planner.workloads import History
from outboard.work.commands import Command
from outboard.work.program import Kernel
from outboard.work.steps import Step

_LAUNCH_SECONDS = 50e-6
"""What a worker spends on a launch besides the device's time."""

_CACHED_BUILD_SECONDS = 0.05
_SMOOTHING = 0.3


def record_name(kernel: Kernel) -> str:
    return f"{kernel.program.digest} {kernel.name}"


class Issue(Struct, eq=False):
    """A step that has gone out to be timed."""

    launches: list[Launch | None]
    working_set: WorkingSet
    weight: int
    first_seen: int
    """Its kernels that are new to this run."""
    new_there: int
    expected: float | None
    """Those that are new to its member. And seconds so far accounted for, if that was idle."""


class Observer:
    def __init__(self, pool: PoolView, members: Sequence[MemberModel]) -> None:
        self.estimator = Estimator(trained(), Learned())
        self.objective: Objective = TIME
        self.watched: Review | None = None
        """The latest review, until the next step shows what the program did after it."""
        self._pool = pool
        self._members = members
        self._histories: dict[str, History] = {}
        self._latest: WorkingSet | None = None
        self._counts = (0, 0)
        """The program's waits, and bytes read, at the latest review."""
        self._waits = self._read = 1.0
        """The share of new steps that it has waited for, and of their results that it has read."""
        self._ended_at = math.inf

    # Reviews

    def review(self, step: Step, able: list[int], now: float) -> Review:
        """This may be repeated, since the step is counted only by `count`."""
        self._charge_program()
        notes = step.template.plan = step.template.plan or Notes(now)
        launches = [self._launch(command) for command in step.commands]
        traffic = Traffic(step, notes.stamps, self._read)
        histories = [each.history for each in launches if each]
        kin = [*histories, *[output.history for output in traffic.sources]]
        sets = [each.working_set.root for each in kin if each.working_set]
        if not sets:
            first = histories[0].record if histories else Record()
            known = None if histories else self._latest
            sets = [known.root if known else WorkingSet(self._members, self.objective, first)]
        working_set = WorkingSet.union(sets)
        for history in histories:
            history.working_set = working_set

        seconds = [each.seconds for each in launches if each] or [[0.0] * len(self._members)]
        waits = notes.waits
        if waits is None:
            waits = (
                histories[-1].record.waits if histories and histories[-1].expected else self._waits
            )
        compute = [sum(each) for each in zip(*seconds, strict=True)]
        demand = Demand(compute, sum(traffic.fresh.values()), sum(traffic.read.values()), waits)
        if self.objective.radio and all(each.member.idle for each in self._members):
            demand.pauses = self.objective.pause(now - self._ended_at)
        setting = (self._members, self.objective, now, able)
        return Review(step, notes, launches, working_set, traffic, demand, *setting)

    def _launch(self, command: Command) -> Launch | None:
        if (kernel := command.form.kernel) is None:
            return None
        history = kernel.history or self._meet(kernel)
        workload = history.workload(kernel, command)
        return Launch(
            kernel, history, workload, [workload.seconds(m.device) for m in self._members]
        )

    def _meet(self, kernel: Kernel) -> History:
        name, learned = record_name(kernel), self.estimator.learned
        history = self._histories.pop(name, None) or History(self.estimator, learned.record(name))
        kernel.history = self._histories[name] = history
        if len(self._histories) > len(learned.kernels):
            del self._histories[next(iter(self._histories))]
        for parameter, predictor in enumerate(kernel.predictors):
            predictor.note = Output(history, parameter)
        return history

    def count(self, review: Review, *, whole: bool) -> None:
        """A step has its plan. A piece of a step is not `whole`, and has been counted with that."""
        step, notes, working_set, weight = (
            review.step,
            review.notes,
            review.working_set,
            review.weight,
        )
        if whole:
            kernels = [each.kernel for each in review.launches if each]
            for launch in filter(None, review.launches):
                launch.history.launches += weight
                launch.history.prospect += launch.gain * weight
            for output in review.traffic.sources:
                output.passed = True
            working_set.launches += weight * len(kernels)
            working_set.use(kernels, step.buffers, review.now)
            idle = [0.0] * len(self._members)
            demand = Demand(idle, review.demand.up, 0, 0, review.demand.pauses)
            if step.template.repeats:
                working_set.charge(demand, weight)
            else:  # These inputs may be lasting, and then they count in the cost of a move.
                working_set.totals.add(demand)
            self.watched, self._latest = review, working_set
        notes.repeats, notes.stamps = step.template.repeats, review.traffic.stamps

    def issue(self, review: Review, member: int | None) -> Issue:
        """The note for a step's timings. `member` is None for a split."""
        histories, new_there, expected = review.histories, 0, None
        first_seen = sum(not each.compiled and not each.record.samples for each in histories)
        if member is not None:
            model = self._members[member]
            new_there = sum(not each.compiled & model.bit for each in histories)
            moving = review.supplying(member) + review.working_set.transfer(
                member, review.demand.up, 0
            )
            if model.member.idle and moving < _LAUNCH_SECONDS * 100:
                expected = moving + model.link.round_trip + _LAUNCH_SECONDS * len(review.launches)
            for history in histories:
                history.compiled |= model.bit
        return Issue(
            review.launches, review.working_set, review.weight, first_seen, new_there, expected
        )

    # What follows

    def look_back(self) -> None:
        """See whether the program waited for the last step that was reviewed, and read from it."""
        assert self.watched is not None
        review, self.watched = self.watched, None
        waited = float((review.step.parent or review.step).awaited)
        notes, read = review.notes, self._pool.read_bytes - self._counts[1]
        if notes.waits is None:
            notes.waits = waited
            self._waits += (waited - self._waits) * _SMOOTHING
            self._read += (float(read > review.demand.down / 2) - self._read) * _SMOOTHING
        notes.waits += (waited - notes.waits) * _SMOOTHING
        if last := review.launches[-1]:
            last.history.record.waits = notes.waits

    def _charge_program(self) -> None:
        (waits, read), self._counts = self._counts, (self._pool.waits, self._pool.read_bytes)
        if self._latest and (waits, read) != self._counts:
            waits, read = self._counts[0] - waits, self._counts[1] - read
            demand = Demand([0.0] * len(self._members), 0, read / max(waits, 1), min(waits, 1))
            self._latest.root.charge(demand, max(waits, 1))

    def timed(self, timing: Timing) -> None:
        issue: Issue = timing.note
        members, model, chunk = self._members, self._members[timing.member], timing.chunk
        self._ended_at = now = self._pool.now()
        working_set, compute, spent = issue.working_set.root, [0.0] * len(members), 0.0
        working_set.timed_at[timing.member] = now
        for launch, nanoseconds in zip(
            issue.launches[timing.first :], timing.nanoseconds, strict=False
        ):
            spent += (seconds := min(nanoseconds / 1e9, now - timing.issued))
            if launch and nanoseconds > 0:
                workload, launch.history.untimed = launch.workload, 0
                low, high = (chunk.low, chunk.high) if chunk else (0, workload.slabs)
                workload.observe(model.device, low, high, seconds)
                share = (high - low) / workload.slabs
                for n, each in enumerate(members):
                    compute[n] += workload.seconds(each.device) * share
        working_set.charge(Demand(compute), issue.weight)
        if issue.expected is not None:
            issue.expected += spent
        if timing.first + len(timing.nanoseconds) == len(issue.launches):
            if issue.expected is not None:
                model.observe(now - timing.issued - issue.expected, issue.new_there)
            if issue.first_seen:
                compiling = [issue.first_seen * each.compile_seconds for each in members]
                working_set.charge(Demand(compiling), recurring=False)
                issue.first_seen = 0

    # What is kept between runs

    def conclude(self) -> dict[str, Record]:
        self._charge_program()
        totals: dict[WorkingSet, Totals] = {}
        for history in self._histories.values():
            if history.working_set is None:
                continue
            working_set, record = history.working_set.root, history.record
            if working_set not in totals:
                totals[working_set] = self._totals(working_set)
            record.launches, record.totals = history.launches, totals[working_set]
            for model, (up, down) in zip(self._members, working_set.compression, strict=True):
                if up.known or down.known:
                    ratios = [each.ratio if each.known else None for each in (up, down)]
                    record.compression[model.device.key] = (ratios[0], ratios[1])
        return {name: each.record for name, each in self._histories.items()}

    def _totals(self, working_set: WorkingSet) -> Totals:
        histories = self._histories.items()
        programs = {name.split()[0] for name, each in histories
                    if each.working_set and each.working_set.root is working_set}  # fmt: skip
        demand, compute = working_set.totals, {}
        builds = dict(working_set.forecast.builds) if working_set.forecast else {}
        for model, seconds in zip(self._members, demand.compute, strict=True):
            compute[model.device.key] = seconds
            if (each := self._pool.build_seconds(model.index)) is not None:
                # PoCL keeps what it has built, so its next builds will be quick.
                each = min(each, _CACHED_BUILD_SECONDS) if model.device.family == "scalar" else each
                builds[model.device.key] = each * len(programs)
        return Totals(working_set.launches, compute, builds, demand.up, demand.down, demand.waits)
