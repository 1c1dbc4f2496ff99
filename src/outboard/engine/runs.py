"""Starting a task's commands on members, and ending them."""

from collections.abc import Callable
from math import prod

from outboard.coherence.buffer import Effect
from outboard.engine.directory import Directory
from outboard.engine.instructions import Finish, Output
from outboard.engine.journal import Outcome, Ran
from outboard.engine.member import Member
from outboard.engine.task import Run, Task
from outboard.planner.decision import Decision
from outboard.planner.schedule import Chunk
from outboard.protocol import messages as m
from outboard.protocol.analysis import Part, Proof


class Runs:
    def __init__(self, directory: Directory, clock: Callable[[], float], output: Output) -> None:
        self._directory = directory
        self._now = clock
        self._output = output
        self._followed: dict[Task, _Follower] = {}

    def start_whole(self, task: Task, member: Member) -> int:
        """An error code, and nothing started, if an input is lost."""
        status = self._directory.acquire(member, task.effects)
        if not status:
            task.pending += 1
            member.outbox.append(Run(task, len(task.commands), self._now()))
        return status

    def start_part(
        self, task: Task, member: Member, proof: Proof, part: Part, chunk: Chunk
    ) -> tuple[Effect, ...]:
        whole, program = task.commands[0].message(), task.template.programs[0]
        assert isinstance(whole, m.Launch)
        if proof.extra:
            assert program.parts is not None
            program = program.parts
        arguments = whole.arguments + proof.extra
        launch = m.Launch(program.id, whole.kernel, arguments, part.offset, part.size, whole.group)
        effects = task.effects_of(part.accesses)
        chunk.sent = sum(each.buffer.lacking(each.needs, member.bit) for each in effects)
        status = self._directory.make_valid(member, effects)
        self._directory.invalidate_others(member, effects)
        task.status = task.status or status
        task.pending += 1
        share = prod(part.size) / prod(whole.size)
        member.outbox.append(Run(task, 1, self._now(), launch, share, chunk))
        return effects

    def ended(self, member: Member, run: Run, nanoseconds: list[int]) -> None:
        """The next few of a run's commands have ended."""
        task, first = run.task, run.ended
        run.ended += len(nanoseconds)
        if task is None:
            return
        if self._output.journal is not None:
            self._record(task, member, run, first, nanoseconds)
        if run.chunk:
            run.chunk.count(self._now())
            task.nanoseconds = max(task.nanoseconds, *nanoseconds)
        else:
            self._finish(task, run.ended, nanoseconds)
        if run.ended == run.count:
            self.count(task)

    def count(self, task: Task) -> None:
        """One of the things that a task waits for is over."""
        task.pending -= 1
        if not task.pending:
            self.end(task)

    def fail(self, task: Task, status: int) -> None:
        """End without running. What it would have written is lost."""
        task.status = status
        for effect in task.effects:
            self._directory.mark_lost(effect.buffer, effect.writes)
        self.end(task)

    def end(self, task: Task) -> None:
        task.ended = True
        if task.tickets:
            self._finish(task, len(task.commands), [task.nanoseconds] * len(task.tickets))
        if self._followed and (follower := self._followed.pop(task, None)):
            follower.count()

    def _finish(self, task: Task, count: int, nanoseconds: list[int]) -> None:
        """Finish the tickets of the first `count` commands. A replay has none, and no output."""
        due = len(task.tickets) - (len(task.commands) - count)
        if due > 0:
            tickets, task.tickets = task.tickets[:due], task.tickets[due:]
            printed = b""
            if task.printed:
                printed = b"".join(text for index, text in task.printed if index < count)
                task.printed = tuple(each for each in task.printed if each[0] >= count)
            self._output.finish(Finish(tickets, task.status, nanoseconds[-due:], printed))

    def _record(self, task: Task, member: Member, run: Run, first: int, times: list[int]) -> None:
        now, replayed, record = self._now(), not task.tickets, self._output.record
        for form, time in zip(task.template.forms[first:], times, strict=False):
            if kernel := form.kernel:
                what = (kernel.name, member.index, run.share, run.issued, now, time)
                size = form.message.size  # type: ignore[union-attr]
                record(Ran(*what, task.decision, replayed, kernel.program.digest, size))

    def follow(self, task: Task, began: float) -> None:
        """Journal a decision's outcome, once its task has ended and its downloads have arrived."""
        if task.decision:
            follower = _Follower(task.decision, began, self._now, self._output)
            for effect in task.effects:
                for span in effect.buffer.within(effect.writes):
                    if span.piece.blob and span.piece.blob.waiters is not None:
                        follower.owed += 1
                        span.piece.blob.waiters.append(follower.count)
            self._followed[task] = follower

    def unfollow(self) -> None:
        """After a loss, outcomes say nothing about their decisions."""
        self._followed.clear()


class _Follower:
    def __init__(
        self, decision: Decision, began: float, clock: Callable[[], float], output: Output
    ) -> None:
        self.owed = 1
        self._number, self._began, self._now, self._output = decision.number, began, clock, output

    def count(self) -> None:
        self.owed -= 1
        if not self.owed:
            self._output.record(Outcome(self._number, self._now() - self._began))
