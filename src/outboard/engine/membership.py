"""Which members are in the pool: waiting for them, starting them again, and giving up."""

import math
from collections.abc import Callable

from msgspec import Struct

from outboard.config.limits import MIB
from outboard.config.quotas import Quotas
from outboard.config.say import printable
from outboard.engine.instructions import Connect, Disconnect, Output
from outboard.engine.journal import Changed
from outboard.engine.member import Member
from outboard.engine.states import TRANSITIONS, Cause, State
from outboard.protocol import messages as m

_RESTART_SECONDS = 0.5
"""The least time between two starts of one member's process."""

_STALL_SECONDS = Quotas().orphan_time
"""A stall that the job could not survive is waited out for as long as a server keeps a session."""

_FULL_SECONDS = 60.0
"""How long a refused allocation is remembered. Each further refusal doubles that."""

Admit = Callable[[Member, m.Description], str]
"""Gives a reason to refuse a device, or nothing."""


class Change(Struct):
    """What the rest of the engine must act on."""

    member: Member
    newcomer: bool = False
    """It has begun to take commands."""
    lost: bool = False
    """Its session is over, and all that it held is gone."""
    crashed: bool = False


class _Process(Struct):
    """The local worker, or a courier."""

    reason: str
    """What to say if it is given up."""
    running: bool = False
    started: float = 0
    restart: float = -math.inf
    deadline: float = math.inf
    refusals: int = 0
    full_until: float = math.inf
    missed_until: float = math.inf
    """For a server that the pool has gone on without: until when its return is expected."""


class Membership:
    def __init__(
        self,
        members: list[Member],
        policy: str,
        patience: float,
        admit: Admit,
        clock: Callable[[], float],
        output: Output,
    ) -> None:
        """A server that the policy needs is waited for `patience` seconds."""
        self.members = members
        self.has_server = any(member.remote for member in members)
        self.changes: list[Change] = []
        self.alarm = -math.inf
        self._flexible = policy in ("auto", "energy")
        self._patience = patience
        self._admit = admit
        self._now = clock
        self._output = output
        self._processes = [
            _Process(f"{member.name} did not answer. Run `outboard doctor`.") for member in members
        ]
        self._review()

    def _review(self) -> None:
        members, first = self.members, self.members[0]
        self.usable = [member for member in members if member.ready]
        if len(members) == 1 and first.state is State.STARTING and first.description:
            # With no other to choose from, commands may as well follow the hello at once.
            self.usable = [first]
        self.can_fall_back = self._flexible and not first.remote and not first.gone
        """Whether the pool does without a server that is not there, in place of waiting for it."""
        self.expected = [
            member
            for member in members
            if not member.gone and (member.ready or member is first or not self.can_fall_back)
        ]
        """The members that are worth waiting for."""

    def connected(self, member: Member) -> bool:
        return self._processes[member.index].running

    def may_join(self, member: Member) -> bool:
        """Whether work that no other member can do should wait for this one."""
        return not member.gone or self._processes[member.index].missed_until != math.inf

    def ring(self) -> None:
        now = self._now()
        for member, process in zip(self.members, self._processes, strict=True):
            if process.restart <= now:
                process.running, process.started, process.restart = True, now, math.inf
                self._output.instructions.append(Connect(member.index))
                if member.state is State.STARTING:
                    self._expect(member)
            if process.deadline <= now:
                self._overdue(member)
            if process.full_until <= now:
                member.refused = process.full_until = math.inf
            if process.missed_until <= now:
                process.missed_until = math.inf
                self.changes.append(Change(member))
        self._set_alarm()

    def _overdue(self, member: Member) -> None:
        """A local driver that hangs is given up only for a server that is there."""
        if member.remote or self.usable:
            self._give_up(member)
        else:
            self._processes[member.index].deadline = self._now() + _RESTART_SECONDS

    def exhausted(self, member: Member, wanted: int, *, restart: bool) -> None:
        """It has refused an allocation. All that it ran since is void, so a replay restarts it."""
        process = self._processes[member.index]
        member.refused = min(member.refused - 1, wanted)
        process.full_until = self._now() + _FULL_SECONDS * 2**process.refusals
        process.refusals += 1
        if restart and self._move(member, Cause.LOST):
            process.reason = f"{member.name} has no room for {-(-wanted // MIB)} MiB of buffers."
            if process.refusals == 1:
                self._output.say(f"{process.reason} What does not fit there will run elsewhere.")
            self._end_session(member)
            self._expect(member)
        self._set_alarm()

    def welcomed(self, member: Member) -> None:
        """Its server has answered, and will say so itself if its worker takes too long to start."""
        if not (member.ready or self.can_fall_back):
            self._processes[member.index].deadline = math.inf
            self._set_alarm()

    def closed(self, member: Member) -> m.Lost:
        """What the end of a member's process amounts to."""
        process = f"the courier to {member.name}" if member.remote else "the local worker"
        if not member.ready:
            return m.Lost(f"{process} could not start. Run `outboard doctor`.", "refused")
        if member.remote:
            return m.Lost(f"{process} has died.", "link")
        return m.Lost(f"{process} crashed. Check the kernel for an access out of bounds.", "crash")

    def hear(self, member: Member, notice: m.Notice | m.Exhausted, *, replaceable: bool) -> None:
        """`replaceable` says that the job would survive the end of the member's session."""
        process = self._processes[member.index]
        if isinstance(notice, m.Absent | m.Lost | m.Stalled):
            process.reason = printable(notice.reason)
        match notice:
            case m.Ready(description):
                self._join(member, description)
            case m.Absent() if self.can_fall_back:
                self._give_up(member)
            case m.Stalled() if not replaceable and self._move(member, Cause.SILENT):
                seconds = max(_STALL_SECONDS, self._patience)
                process.deadline = self._now() + seconds
                self._output.say(
                    f"{member.name} has gone silent, and this job cannot go on without it. Waiting "
                    f"up to {seconds / 60:.0f} minutes for it."
                )
            case m.Stalled():
                self._lose(member, "link")
            case m.Resumed() if self._move(member, Cause.RESUMED):
                process.deadline = math.inf
            case m.Lost(_, cause):
                self._lose(member, cause)
        self._set_alarm()

    def _move(self, member: Member, cause: Cause) -> bool:
        """False if the member's state has no use for this cause."""
        state = TRANSITIONS[member.state].get(cause)
        member.state = state or member.state
        self._review()
        return state is not None

    def _join(self, member: Member, description: m.Description) -> None:
        process, newcomer = self._processes[member.index], member not in self.usable
        if refusal := self._admit(member, description):
            process.reason = refusal
            self._lose(member, "refused")
        elif self._move(member, Cause.JOINED):
            member.description = description
            process.deadline = process.missed_until = math.inf
            name = str(description.info.get("NAME", ""))
            self._tell(Change(member, newcomer=newcomer), "joined", name)

    def _lose(self, member: Member, cause: str) -> None:
        process, was_gone = self._processes[member.index], member.gone
        if not self._move(member, Cause.REFUSED if cause == "refused" else Cause.LOST):
            return
        self._end_session(member, crashed=cause == "crash")
        if cause == "refused":
            process.deadline = process.restart = process.missed_until = math.inf
            if not was_gone:
                self._tell_given_up(member)
            return
        self._expect(member)
        if cause == "crash":
            self._output.say(process.reason)
            process.reason = f"{member.name} started no new worker in time. Run `outboard doctor`."
        elif self.can_fall_back:
            if not was_gone:
                process.missed_until = self._now() + self._patience
            self._give_up(member)

    def _end_session(self, member: Member, *, crashed: bool = False) -> None:
        process = self._processes[member.index]
        if process.running:
            self._output.instructions.append(Disconnect(member.index))
        process.running, process.restart = False, process.started + _RESTART_SECONDS
        self._tell(Change(member, lost=True, crashed=crashed), "lost", process.reason)

    def _give_up(self, member: Member) -> None:
        self._processes[member.index].deadline = math.inf
        # Commands that went ahead of its answer must not run if it answers after all.
        engaged = member.state is State.STALLED or (
            member.state is State.STARTING and (member.sent or member.outbox)
        )
        if engaged and self._move(member, Cause.LOST):
            self._end_session(member)
        if self._move(member, Cause.GIVEN_UP):
            self._tell_given_up(member)

    def _tell_given_up(self, member: Member) -> None:
        reason = self._processes[member.index].reason
        self._output.say(reason + " Going on without it." * (member.remote and self.can_fall_back))
        self._tell(Change(member), "given up", reason)

    def _tell(self, change: Change, what: str, reason: str) -> None:
        self._output.record(Changed(change.member.index, self._now(), what, reason))
        self.changes.append(change)

    def _expect(self, member: Member) -> None:
        process = self._processes[member.index]
        if self.has_server:
            process.deadline = min(process.deadline, self._now() + self._patience)

    def _set_alarm(self) -> None:
        self.alarm = min(
            min(each.deadline, each.restart, each.full_until, each.missed_until)
            for each in self._processes
        )
