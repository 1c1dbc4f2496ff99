"""Carrying out plans and orders. Only this changes the directory, the lineage and the queues.

Builds and macro probes are the exception: they touch no buffer, and go straight to their members.
"""

from collections.abc import Callable, Sequence

from outboard.coherence.buffer import UNTOUCHED
from outboard.coherence.lineage import Lineage
from outboard.coherence.spill import Disk
from outboard.engine.analysis import Analysis
from outboard.engine.builds import Builds
from outboard.engine.bypass import Bypass
from outboard.engine.checkpoints import Checkpoints
from outboard.engine.directory import Directory
from outboard.engine.dispatcher import Dispatcher
from outboard.engine.events import Forget, Invalidate, Release
from outboard.engine.instructions import Output
from outboard.engine.member import Member
from outboard.engine.reading import Reader, Reading
from outboard.engine.replay import Check, Refetch, Verifier, Verify
from outboard.engine.runs import Runs
from outboard.engine.task import Task
from outboard.engine.ties import Ties
from outboard.engine.writing import Store, Writer
from outboard.planner import interface as p
from outboard.protocol import messages as m
from outboard.work.program import Kernel
from outboard.work.steps import Templates

Order = Task | Reading | Store | Invalidate | Release | Forget | Check
"""Orders are carried out one at a time, whether the program gave them or a replay."""


class Executor:
    def __init__(
        self,
        directory: Directory,
        lineage: Lineage,
        builds: Builds,
        analysis: Analysis,
        prepare: Callable[[Sequence[Kernel], Member], None],
        budget: int,
        disk: Disk,
        clock: Callable[[], float],
        output: Output,
    ) -> None:
        bypass = Bypass(directory.members)
        self.directory = directory
        self.lineage = lineage
        self.templates = Templates()
        self.ties = Ties(directory, lineage, builds, analysis)
        self.checkpoints = Checkpoints(directory, lineage, self.ties, budget, disk, clock, output)
        self.runs = Runs(directory, clock, output)
        self.writer = Writer(directory, bypass)
        self.dispatcher: Dispatcher | None = None
        """While a launch goes out in chunks, all later orders wait."""
        self._dispatched: tuple[p.Plan, float] | None = None
        self._reader = Reader(directory, bypass, self.checkpoints, output)
        self.verifier = Verifier(directory, lineage, output)
        self._builds = builds
        self._analysis = analysis
        self._prepare = prepare
        self._now = clock
        self._has_server = any(member.remote for member in directory.members)

    def carry_out(self, order: Order) -> bool:
        """For any order but a task, which needs a plan. False if it has to wait."""
        match order:
            case Reading():
                return self._reader.issue(order)
            case Release(buffer):
                self.checkpoints.release(buffer)
            case Store():
                self.writer.store(order)
            case Invalidate(buffer, region):
                self.checkpoints.invalidate(buffer, region)
            case Forget(program):
                self._builds.forget(program)
                self._analysis.discard(program)
                self.templates.forget(program)
                self.checkpoints.forget(program)
            case Verify() | Refetch():
                return self.verifier.carry_out(order)
        return True

    def run_whole(self, task: Task, member: Member, plan: p.Plan) -> int:
        """An error code, and nothing done, if an input is lost."""
        task.note, task.decision = plan.note, plan.decision
        status = self.runs.start_whole(task, member)
        if not status:
            self.lineage.note(task)
            self._issued(task, plan, self._now() if plan.followed else 0)
            if task.footprint.provable and self._analysis.enabled:
                self._analysis.refine(task)
        return status

    def run_split(self, task: Task, split: p.Split, plan: p.Plan) -> int:
        """Likewise: a launch fails whole, never after some parts. Call `dispatch` next."""
        task.note, task.decision = plan.note, plan.decision
        if split.proof.whole is not None:
            task.effects = task.effects_of(split.proof.whole)
        for effect in task.effects:
            for span in effect.buffer.within(effect.needs):
                if span.piece.blob and span.piece.blob.status:
                    return span.piece.blob.status
        members = {share.member for share in split.schedule.foreseen()}
        for index in members | {0} if split.backup else members:
            self._builds.provide(task.template.programs[0], self.directory.members[index])
        self.dispatcher = Dispatcher(
            task, split, self.directory, self.lineage, self.runs, self._now
        )
        self._dispatched = plan, self._now()
        return 0

    def dispatch(self) -> float | None:
        """When to call again, if a split launch has chunks still to go out."""
        if not (self.dispatcher and self._dispatched):
            return None
        alarm = self.dispatcher.deal()
        if alarm is None:
            task, self.dispatcher = self.dispatcher.task, None
            self._issued(task, *self._dispatched)
            self.runs.count(task)
        return alarm

    def _issued(self, task: Task, plan: p.Plan, began: float) -> None:
        """What follows a task without delaying it."""
        buffers = task.buffers
        for role, predictor in task.footprint.outputs:
            buffer = buffers[role]
            buffer.predictor = predictor
            predictor.writes += 1
            if predictor.steady and self._has_server and (ahead := predictor.ahead(buffer)):
                self.checkpoints.fetch(buffer, ahead)
        for program in task.template.programs:
            if program.built.stateful:
                self.checkpoints.suspend(program)
        if plan.followed:
            self.runs.follow(task, began)
        if plan.requests:
            self.serve(plan)

    def serve(self, plan: p.Plan) -> None:
        """Do what a plan asks for besides its action."""
        members = self.directory.members
        for request in plan.requests:
            match request:
                case p.Prove(launch, shares, urgent):
                    self._analysis.prove(launch, shares, urgent=urgent)
                case p.Summarise(kernel):
                    self._analysis.summarise(kernel)
                case p.Prepare(kernels, member):
                    self._prepare(kernels, members[member])
                case p.BuildParts(program) if program.parts:
                    self._builds.build(program.parts, everywhere=True)
                case p.Probe(member, size):
                    self.directory.probe(members[member], size, self._now().hex().encode())

    def copy_on_client(self, task: Task) -> bool:
        """Make a copy share its source's blobs, at no cost, if no member has those bytes yet."""
        (command,), (touch,) = task.commands, task.footprint.touches
        (source, target), (reads, writes) = command.buffers, touch.uses
        if len(reads.needs) > 2 or len(writes.writes) > 2:
            return False
        spans = source.within(reads.needs)
        for span in spans:
            piece = span.piece
            if piece is not UNTOUCHED and (
                piece.holders or not piece.blob or piece.blob.waiters is not None
            ):
                return False
        shift = writes.writes[0] - reads.needs[0]
        for span in spans:
            span.blob.seen = True  # The lineage will not know where the target's bytes came from.
            region = (span.start + shift, span.end + shift)
            self.directory.store(target, region, span.blob, span.offset)
        self.runs.end(task)
        return True

    def acknowledge(self, member: Member, done: m.Done) -> list[p.Timing]:
        """Take a member's word that commands have ended. Returns what the planner asked to hear."""
        timings = []
        for run, nanoseconds in member.acknowledge(done):
            if run.task and run.task.note is not None:
                timing = (run.ended, nanoseconds, run.issued, run.chunk)
                timings.append(p.Timing(run.task.note, member.index, *timing))
            self.runs.ended(member, run, nanoseconds)
        self.lineage.nanoseconds += sum(done.nanoseconds)
        return timings

    def printed(self, member: Member, printed: m.Printed) -> None:
        for run in member.running:
            if run.task and 0 <= printed.number - run.first < run.count:
                run.task.printed += ((printed.number - run.first, printed.text),)
