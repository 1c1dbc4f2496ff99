"""Learning from what happens: each kernel's history, what steps take, and what the program does."""

import math
from collections.abc import Sequence

from msgspec import Struct

from outboard.planner.forecast import Forecast
from outboard.planner.guess import trained
from outboard.planner.home import Home
from outboard.planner.interface import PoolView, Timing
from outboard.planner.learned import Estimator, Learned
from outboard.planner.link import Compression
from outboard.planner.members import Demand, MemberModel
from outboard.planner.review import Launch, Notes, Review
from outboard.planner.traffic import Output, Traffic
from outboard.planner.workloads import History
from outboard.work.commands import Command
from outboard.work.program import Kernel
from outboard.work.steps import Step

_SMOOTHING = 0.3


def record_name(kernel: Kernel) -> str:
    return f"{kernel.program.digest} {kernel.name}"


class Issue(Struct, eq=False):
    """A step that has gone out to be timed."""

    launches: list[Launch | None]
    weight: int
    compiling: set[History]
    """Its kernels that its member has to compile."""


class Observer:
    def __init__(self, pool: PoolView, members: Sequence[MemberModel], home: Home) -> None:
        self.estimator = Estimator(trained(), Learned())
        self.forecast = Forecast(pool, members)
        self.watched: Review | None = None
        """The latest review, until the next step shows whether the program waited for it."""
        self._pool, self._members, self._home = pool, members, home
        self._histories: dict[str, History] = {}
        self._idle = [0.0] * len(members)
        self._waits = self._read_bytes = 0
        self._ended_at = math.inf

    def review(self, step: Step, able: list[int], now: float) -> Review:
        """This may be repeated, since the step is counted only by `count`."""
        self._charge_program()
        members, objective, template = self._members, self._members[0].objective, step.template
        launches = [self._launch(command) for command in step.commands]
        waits = launches[-1].history.record.waits if launches[-1] else 1
        notes = template.plan = template.plan or Notes(now, template.repeats - 1, waits)
        traffic = Traffic(step, notes.stamps, self.forecast.usually_read)
        seconds = [each.seconds for each in launches if each]
        compute = [sum(each) for each in zip(self._idle, *seconds, strict=True)]
        up, down = sum(traffic.fresh.values()), sum(traffic.read.values())
        demand = Demand(compute, up, down, notes.waits)
        if objective.radio and all(each.member.idle for each in members):
            demand.pauses = objective.pause(now - self._ended_at)
        return Review(step, notes, launches, traffic, demand, members, objective, now, able)

    def _launch(self, command: Command) -> Launch | None:
        if (kernel := command.form.kernel) is None:
            return None
        history = kernel.history or self._meet(kernel)
        workload = history.workload(kernel, command)
        seconds = workload.seconds([each.device for each in self._members])
        return Launch(kernel, history, workload, seconds)

    def _meet(self, kernel: Kernel) -> History:
        name, learned = record_name(kernel), self.estimator.learned
        history = self._histories.pop(name, None) or History(self.estimator, learned.record(name))
        kernel.history = self._histories[name] = history
        if len(self._histories) > len(learned.kernels):
            del self._histories[next(iter(self._histories))]
        for parameter, predictor in enumerate(kernel.predictors):
            predictor.note = Output(history.record, parameter)
        # Programs share library kernels, so the latest kernel is the best sign of which this is.
        self.forecast.last = history.record.totals
        self.forecast.programs[kernel.program.digest] = kernel.program.answers
        for model in self._members:
            ratios = history.record.compression.get(model.device.key)
            if ratios and not any(each.known for each in model.compression):
                model.compression = Compression(ratios[0]), Compression(ratios[1])
        return history

    def count(self, review: Review) -> None:
        """A whole step has its plan."""
        for launch in filter(None, review.launches):
            launch.history.launches += review.weight
            self.forecast.launches += review.weight
        demand = Demand(self._idle, review.demand.up, pauses=review.demand.pauses)
        self.forecast.demand.add(demand, review.weight)
        if review.step.template.repeats:  # Other inputs may last, and count in the cost of a move.
            self._home.charge(demand, review.weight)
        self._home.use(review)
        self.watched = review

    def issue(self, review: Review, member: int | None) -> Issue:
        """The note for a step's timings. `member` is None for a split."""
        bit = 0 if member is None else 1 << member
        new = {each.history for each in review.kernels if bit & ~each.history.compiled}
        for history in new:
            history.compiled |= bit
        return Issue(review.launches, review.weight, new)

    def look_back(self) -> None:
        assert self.watched is not None
        review, self.watched = self.watched, None
        waited, notes = (review.step.parent or review.step).awaited, review.notes
        notes.waits += (waited - notes.waits) * (_SMOOTHING if notes.repeats else 1)
        if last := review.launches[-1]:
            last.history.record.waits = notes.waits

    def _charge(self, demand: Demand, times: float) -> None:
        self.forecast.demand.add(demand, times)
        self._home.charge(demand, times)

    def _charge_program(self) -> None:
        waits, read = self._pool.waits - self._waits, self._pool.read_bytes - self._read_bytes
        self._waits, self._read_bytes = self._pool.waits, self._pool.read_bytes
        if waits or read:
            self._charge(Demand(self._idle, 0, read / max(waits, 1), min(waits, 1)), max(waits, 1))

    def timed(self, timing: Timing) -> None:
        issue: Issue = timing.note
        members, model, chunk = self._members, self._members[timing.member], timing.chunk
        self._ended_at = now = self._pool.now()
        demand, devices = Demand(self._idle), [each.device for each in members]
        ended = zip(issue.launches[timing.first :], timing.nanoseconds, strict=False)
        timed = [(launch, time / 1e9) for launch, time in ended if launch and time > 0]
        compiled = issue.compiling.intersection([launch.history for launch, _ in timed])
        issue.compiling -= compiled
        model.timed(now, len(compiled))
        if new := sum(not each.record.samples for each in compiled):  # No later run pays this.
            self._home.charge(Demand([each.compile_seconds for each in members]), new)
        for launch, seconds in timed:
            workload, launch.history.untimed = launch.workload, 0
            low, high = (chunk.low, chunk.high) if chunk else (0, workload.slabs)
            workload.observe(model.device, low, high, min(seconds, now - timing.issued))
            demand.add(Demand(workload.seconds(devices)), (high - low) / workload.slabs)
        self._charge(demand, issue.weight)

    def conclude(self) -> Learned:
        """What this run has added."""
        self._charge_program()
        totals = self.forecast.totals()
        learned = Learned({name: each.record for name, each in self._histories.items()})
        for history in self._histories.values():
            history.record.launches, history.record.totals = history.launches, totals
        for model in self._members:
            up, down = (each.ratio if each.known else None for each in model.compression)
            for record in learned.kernels.values() if up or down else ():
                record.compression[model.device.key] = (up, down)
            if model.remote and (link := model.link).measured:
                learned.links[model.member.name] = (link.up, link.down, link.round_trip)
        return learned
