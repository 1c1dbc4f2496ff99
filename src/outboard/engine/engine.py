"""The pooled device as a state machine: events in, instructions out.

    commands ─▶ steps ─▶ planner ─▶ executor ─▶ instructions

Commands take effect in the order in which they are given, whichever members run them. Whoever
drives the engine lends it a clock, and gives it an `Alarm` once `alarm` has come.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Literal

import msgspec

from outboard.cl import constants as cl
from outboard.coherence.blob import Pattern
from outboard.coherence.buffer import Buffer
from outboard.coherence.lineage import Lineage
from outboard.coherence.spill import Disk
from outboard.config.limits import MIB
from outboard.engine import events as e
from outboard.engine.ahead import RunAhead
from outboard.engine.analysis import Analysis
from outboard.engine.analysts import OwnAnalyst, ServerAnalyst
from outboard.engine.builds import BuildCache, Builds
from outboard.engine.directory import Directory
from outboard.engine.eligibility import Eligibility
from outboard.engine.executor import Executor, Order
from outboard.engine.groups import Groups
from outboard.engine.instructions import Finish, Instruction, Output, Send
from outboard.engine.journal import Delayed, Measured, Probed
from outboard.engine.member import Member
from outboard.engine.membership import Admit, Membership
from outboard.engine.open_step import OpenStep
from outboard.engine.reading import Reading
from outboard.engine.recovery import Recovery
from outboard.engine.task import Task
from outboard.engine.writing import Store
from outboard.planner.choice import planner_for
from outboard.planner.interface import Cut, Plan, Split, Wait, Whole
from outboard.protocol import messages as m
from outboard.protocol.arena import Arena
from outboard.protocol.frames import Frame

_BATCH = 64
"""A member's queue goes out without waiting for a flush once it is this long."""

_WORTH_A_FRAME = 8
"""A step this long goes out with the read that ends it, while the program gives the next."""

_NO_FRAME = Frame(b"")

_QUEUED_ORDERS = 1024
_QUEUED_BYTES = 256 * MIB


class Engine:
    def __init__(
        self,
        members: list[Member],
        arena: Arena,
        policy: str,
        clock: Callable[[], float],
        *,
        disk: Disk,
        patience: float = 10,
        lineage_bytes: int = 0,
        analyst: Literal["own", "server"] | None = None,
        cache: BuildCache | None = None,
        admit: Admit = lambda *_: "",
        run_ahead: bool = True,
    ) -> None:
        self.members = members
        self.now = clock
        self.alarm = -math.inf
        self.output = out = Output()
        self.step = OpenStep(clock)
        self.backlog: deque[Order] = deque()
        """Orders that cannot be carried out yet. All later ones wait behind the first."""
        self.membership = pool = Membership(members, policy, patience, admit, clock, out)
        budget = lineage_bytes if pool.has_server else 0
        self.lineage = lineage = Lineage(recording=bool(budget))
        self.directory = directory = Directory(members, arena, lineage)
        lazy = policy in ("auto", "energy") and len(members) > 1
        self.builds = builds = Builds(pool, cache, clock, out, lazy=lazy)
        own = OwnAnalyst(analyst == "own" and pool.has_server, out)
        asked = ServerAnalyst(members) if analyst == "server" else own
        self.analysis = analysis = Analysis(asked, pool, builds, clock, out)
        self._eligible = eligible = Eligibility(pool, builds, analysis, lineage, clock, out)
        self.executor = Executor(
            directory, lineage, builds, analysis, eligible.prepare, budget, disk, clock, out
        )
        self._recovery = Recovery(self.executor, pool, builds, analysis, out)
        self._ahead = {
            member: RunAhead(member, builds, analysis, clock, out)
            for member in members
            if member.remote and run_ahead
        }
        self._confirming = False
        """Whether some replies to guesses may be due."""
        self._sealed: Task | None = None
        """The latest step, until the program has waited for it."""
        self.planner = planner_for(policy, self._eligible)
        self._groups = Groups()
        self._pooled = len(members) > 1
        self._handlers: dict[type, Callable[[Any], None]] = {
            e.Create: lambda event: directory.add(event.buffer),
            e.Release: self._release,
            e.Write: self._write,
            e.Invalidate: lambda event: self._change(event.buffer, event),
            e.Fill: self._fill,
            e.Read: self._read,
            e.Enqueue: self._enqueue,
            e.Build: self._build,
            e.Forget: self._forget,
            e.Flush: self._flush,
            e.Waited: self._waited,
            e.Profile: self._profile,
            e.Received: self._received,
            e.Closed: self._closed,
            e.Answered: self._answered,
            e.AnalystDied: self._analyst_died,
            e.Alarm: self._ring,
        }

    def handle(self, event: e.Event) -> Sequence[Instruction]:
        self._handlers[type(event)](event)
        while self._confirming:
            self._release_guessed()
        output = self.output
        if not output.instructions:
            return ()
        instructions, output.instructions = output.instructions, []
        return instructions

    @property
    def congested(self) -> bool:
        """Whether the program is so far ahead of the members that it should wait for them."""
        longest = max(len(self.backlog), *[len(member.outbox) for member in self.members])
        room = self.directory.live_bytes + self.executor.checkpoints.budget + _QUEUED_BYTES
        return longest > _QUEUED_ORDERS or (longest > 0 and self.directory.arena.taken > room)

    @property
    def guessing(self) -> bool:
        """Whether the open step is probably running already."""
        return any(member.guessing for member in self._ahead)

    def check(self) -> None:
        """Assert what must hold between any two events."""
        for member in self.members:
            member.check()
            assert member in self.membership.usable or (member.idle and not member.allocated)
        if not self._recovery.rolling_back:
            self.directory.check()
            for buffer in self.directory.buffers:
                held = [piece for piece in buffer.pieces if piece.holders > 0]
                assert all(piece.holders & buffer.homes for piece in held)
        assert self.lineage.recording or not self.lineage.log
        assert self.lineage.protected or not (self.lineage.checks or self._recovery.rolling_back)
        assert all(buffer in self.directory.buffers for buffer in self.step.buffers())
        assert not self.membership.changes and not self.output.instructions

    # The program's commands

    def _enqueue(self, event: e.Enqueue) -> None:
        command, step = event.command, self.step
        form = command.form
        if self._pooled and form.kernel and form.message.group is None:  # type: ignore[union-attr]
            command = self._groups.choose(command, self.builds.changes)
        if step.ends_before(command):
            self._seal()
            self._send()
        step.add(command, event.ticket)
        if not form.kernel and len(step.commands) == 1:  # The client may be able to do it.
            self._seal()

    def _seal(self) -> None:
        if self.step.commands:
            self._sealed = Task(*self.step.take(), self.executor.templates)
            self._submit(self._sealed)

    def _waited(self, _: e.Waited) -> None:
        for ahead in self._ahead.values():
            ahead.waited()
        if self._sealed and not self.step.commands:
            self._sealed.awaited, self._sealed = True, None
            self._eligible.waits += 1

    def _profile(self, _: e.Profile) -> None:
        for member in self.members:
            member.repeats.timed = True

    def _read(self, event: e.Read) -> None:
        worth_sending = len(self.step.commands) >= _WORTH_A_FRAME
        self._seal()
        self._eligible.read_bytes += len(event.target)
        self._submit(Reading(event))
        if worth_sending:
            self._send()

    def _write(self, event: e.Write) -> None:
        if self.step.touches(event.buffer):
            self._seal()
        if self._blocked():
            self.backlog.append(self.executor.writer.later(event))
        else:
            self.executor.writer.now(event)
            self._issued()

    def _fill(self, event: e.Fill) -> None:
        if event.start < event.end:
            pattern = Pattern(event.pattern, len(event.pattern))
            self._change(event.buffer, Store(event.buffer, (event.start, event.end), pattern))
        self.output.finish(Finish((event.ticket,)))

    def _release(self, event: e.Release) -> None:
        self.directory.pass_on_key(event.buffer)
        self._change(event.buffer, event)

    def _change(self, buffer: Buffer, order: Order) -> None:
        """A change to a buffer that the open step leaves alone may go ahead of that step."""
        if self.step.touches(buffer):
            self._seal()
        self._submit(order)

    def _build(self, event: e.Build) -> None:
        self.builds.build(event.program, event.ticket)
        self._announce_builds()
        self._send()

    def _announce_builds(self) -> None:
        while self.builds.succeeded:
            self.executor.serve(self.planner.built(self.builds.succeeded.pop()))

    def _forget(self, event: e.Forget) -> None:
        self._seal()
        self._groups = Groups()
        self._submit(event)

    def _flush(self, _: e.Flush) -> None:
        self._seal()
        self._send()

    # Issuing

    def _blocked(self) -> bool:
        return bool(self.backlog or self.executor.dispatcher or self._recovery.rolling_back)

    def _changing(self) -> bool:
        """Whether the directory is between two states, so that the lineage cannot be maintained."""
        return bool(self.executor.dispatcher or self._recovery.rolling_back)

    def _submit(self, order: Order) -> None:
        blocked = self._blocked()
        self.backlog.append(order)
        if not blocked:
            self._drain()
            self._issued()

    def _issued(self) -> None:
        if self.executor.checkpoints.due and not self._changing():
            self.executor.checkpoints.maintain()
        for member in self.members:
            if member.urgent or len(member.outbox) >= _BATCH:
                self._send()
                return

    def _advance(self) -> None:
        """Something has happened. Issue whatever was waiting and need wait no longer."""
        self.alarm = self.membership.alarm
        if self.builds.succeeded:
            self._announce_builds()
        if self._recovery.rolling_back:
            self.backlog.extendleft(reversed(self._recovery.roll_back() or ()))
        if not self._recovery.rolling_back:
            self._drain()
            if not self._blocked():
                self._await(plan := self.planner.idle())
                self.executor.serve(plan)
            self._issued()
        if not self._changing():
            self.alarm = min(self.alarm, self.executor.checkpoints.alarm)
        self._send()

    def _drain(self) -> None:
        backlog, executor = self.backlog, self.executor
        while True:
            if executor.dispatcher and (alarm := executor.dispatch()) is not None:
                self.alarm = min(self.alarm, alarm)
                return
            if not backlog:
                return
            order = backlog.popleft()
            if not (self._place(order) if type(order) is Task else executor.carry_out(order)):
                backlog.appendleft(order)
                return
            if backlog and not executor.dispatcher and executor.checkpoints.due:
                executor.checkpoints.maintain()

    def _place(self, task: Task) -> bool:
        """False if it has to wait."""
        executor, eligible = self.executor, self._eligible
        task.measure(self.analysis.knowledge)
        if task.status:
            return self._fail(task, task.status)
        if not task.template.programs and len(task.commands) == 1 and executor.copy_on_client(task):
            return True
        able = eligible.able(task)
        if not able:
            return not eligible.may_come(task) and self._refuse(task)
        plan = self.planner.plan(task, able)
        action = plan.action
        if type(action) is Whole:
            eligible.going_to(task, action.member)
            status = executor.run_whole(task, self.members[action.member], plan)
            return not status or self._fail(task, status)
        if type(action) is Split:
            eligible.going_to(task, next(action.schedule.foreseen()).member)
            status = executor.run_split(task, action, plan)
            return not status or self._fail(task, status)
        executor.serve(plan)
        if type(action) is Cut:
            return self._cut(task, action.lengths)
        if type(action) is Wait:
            self._await(plan)
            self._send()
            return False
        return self._fail(task, cl.OUT_OF_RESOURCES)

    def _await(self, plan: Plan) -> None:
        assert isinstance(plan.action, Wait)
        self.alarm = min(self.alarm, plan.action.until)

    def _cut(self, task: Task, lengths: Sequence[int]) -> bool:
        self.backlog.extendleft(reversed(task.cut(lengths, self.executor.templates)))
        return True

    def _refuse(self, task: Task) -> bool:
        if len(task.commands) == 1 and (reason := self._eligible.refusal(task)):
            self.output.say(reason)
        return self._fail(task, cl.OUT_OF_RESOURCES)

    def _fail(self, task: Task, status: int) -> bool:
        """Only the commands that are to blame fail, and those that need their results."""
        if len(task.commands) > 1:
            task.ended = True  # The planner may be counting on it to run.
            return self._cut(task, [1] * len(task.commands))
        self.executor.runs.fail(task, status)
        return True

    def _send(self) -> None:
        for member in self.members:
            ahead = self._ahead.get(member)
            active = ahead is not None and ahead.episode is not None
            if (member.outbox or active) and self.membership.connected(member):
                self._confirming |= active and bool(member.outbox)
                if frames := (ahead or member).frames():
                    self.output.instructions.append(Send(member.index, frames))
                if ahead:
                    self.alarm = min(self.alarm, ahead.alarm)

    def _release_guessed(self) -> None:
        self._confirming = heard = False
        for member, ahead in self._ahead.items():
            try:
                heard |= self._hear_guessed(ahead)
            except m.ProtocolError as error:
                self._broke_protocol(member, error)
                heard = True
        if heard:
            self._advance()

    def _hear_guessed(self, ahead: RunAhead) -> bool:
        replies = ahead.release()
        session = ahead.member.sessions
        for reply in replies:
            if ahead.member.sessions == session:
                self._hear(ahead.member, reply, _NO_FRAME)
        return bool(replies)

    # Other processes, and time

    def _received(self, event: e.Received) -> None:
        member = self.members[event.member]
        session, ahead = member.sessions, self._ahead.get(member)
        try:
            for frame in event.frames:
                for reply in m.decode_replies(frame.body):
                    if member.sessions != session:
                        break
                    if not (ahead and ahead.takes(reply)):
                        self._hear(member, reply, frame)
                    elif type(reply) is m.Done:
                        self._hear_guessed(ahead)
        except (m.ProtocolError, msgspec.DecodeError) as error:
            self._broke_protocol(member, error)
        self._advance()

    def _broke_protocol(self, member: Member, error: Exception) -> None:
        line = f"{member.name} broke the protocol ({error}). Check that its Outboard is sound."
        self._notice(member, m.Lost(line, "refused"))

    def _hear(self, member: Member, reply: m.Reply, frame: Frame) -> None:
        match reply:
            case m.Done():
                for timing in self.executor.acknowledge(member, reply):
                    self.planner.timed(timing)
            case m.Data():
                member.fill(reply.data, frame).arrive()
            case m.Built():
                self.builds.answered(member, reply)
            case m.Macros():
                self.output.record(Probed(member.index, self.now()))
                self.analysis.probed(member, reply.values)
            case m.Answers():
                self.analysis.answered(member, reply.answers)
            case m.Printed():
                self.executor.printed(member, reply)
            case m.Exhausted(wanted) if self._pooled:
                self.membership.exhausted(member, wanted, restart=self.lineage.protected)
                self._follow_membership()
            case m.Failed():
                self.output.say(f"{member.name} could not run a command: {reply.reason}")
                self._recovery.poison(min(reply.status, -1), [], [])
            case m.Delayed():
                member.delayed += max(reply.nanoseconds, 0) * 1e-9
                self.output.record(Delayed(member.index, reply.nanoseconds * 1e-9))
            case m.Link():
                member.link = reply
                self.membership.welcomed(member)
                self.planner.measured(member.index)
                self.output.record(Measured(member.index, self.now(), reply))
            case _:
                self._notice(member, reply)

    def _notice(self, member: Member, notice: m.Notice | m.Exhausted) -> None:
        replaceable = type(notice) is not m.Stalled or self._recovery.survives(member)
        self.membership.hear(member, notice, replaceable=replaceable)
        self._follow_membership()

    def _follow_membership(self) -> None:
        changes, self.membership.changes = self.membership.changes, []
        for change in changes:
            if change.lost:
                crashed = change.crashed and not self.builds.blame(change.member)
                self._recovery.lose(change.member, crashed=crashed)
                self.analysis.left(change.member)
                if change.member in self._ahead:
                    self._ahead[change.member].reset()
        if changes:
            self._eligible.changes += 1
            self.builds.review()
            self.planner.changed()
        if any(change.newcomer for change in changes):
            self.analysis.joined()

    def _closed(self, event: e.Closed) -> None:
        member = self.members[event.member]
        self._notice(member, self.membership.closed(member))
        self._advance()

    def _answered(self, event: e.Answered) -> None:
        for answer in event.answers:
            self.analysis.receive(answer)
        self._advance()

    def _analyst_died(self, _: e.AnalystDied) -> None:
        self.analysis.died()
        self._advance()

    def _ring(self, _: e.Alarm) -> None:
        self.membership.ring()
        for ahead in self._ahead.values():
            if ahead.alarm <= self.now():
                ahead.ring()
        self._follow_membership()
        self._advance()
