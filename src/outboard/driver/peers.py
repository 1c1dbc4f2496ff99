"""The processes behind the pool: starting them, listening to them, and starting them again."""

from collections.abc import Callable

from outboard.config.say import printable
from outboard.engine.engine import Engine
from outboard.engine.journal import Prepared
from outboard.engine.member import Member
from outboard.protocol import analysis
from outboard.protocol import messages as m
from outboard.protocol.frames import Frame
from outboard.transport.channel import Channel

_NEVER = float("inf")
_RESTART_SECONDS = 0.5
"""The least time between two starts of one member's process."""


class MemberPeer:
    """A local worker, or the courier to a server."""

    def __init__(
        self,
        engine: Engine,
        member: Member,
        start: Callable[[], Channel],
        admit: Callable[[Member, m.Description], str],
        patience: float,
    ) -> None:
        """`admit` gives a reason to refuse a device. A server is waited for `patience` seconds."""
        self._engine = engine
        self._member = member
        self._start = start
        self._admit = admit
        self._patience = patience
        self._reason = f"{member.name} did not answer. Run `outboard doctor`."
        self._deadline = self._restart = self.alarm = _NEVER
        self._connect()
        self._expect()

    def _connect(self) -> None:
        self.channel: Channel | None = self._start()
        self._started = self._engine.now()
        self._restart = _NEVER

    def _expect(self) -> None:
        if self._member.remote and self._deadline == _NEVER:
            self._deadline = self._engine.now() + self._patience
        self.alarm = min(self._deadline, self._restart)

    def send(self) -> None:
        if channel := self.channel:
            if self._member.outbox:
                for frame in self._member.frames():
                    channel.unsent += frame.pack()
            if channel.unsent:
                channel.flush()

    def receive(self) -> None:
        assert self.channel is not None
        try:
            frames = self.channel.receive()
        except (EOFError, m.ProtocolError):
            self._hear(self._death())
            return
        for frame in frames:
            for notice in self._engine.receive(self._member, frame):
                self._hear(notice)
                if self.channel is None:
                    return

    def _death(self) -> m.Lost:
        member = self._member
        process = f"the courier to {member.name}" if member.remote else "the local worker"
        if member.state != "ready":
            return m.Lost(f"{process} could not start. Run `outboard doctor`.", "refused")
        if member.remote:
            return m.Lost(f"{process} has died.", "link")
        return m.Lost(f"{process} crashed. Check the kernel for an access out of bounds.", "crash")

    def _hear(self, notice: m.Notice) -> None:
        engine, member = self._engine, self._member
        if isinstance(notice, m.Resumed):
            return
        if isinstance(notice, m.Stalled):
            notice = m.Lost(notice.reason, "link")
        if isinstance(notice, m.Ready):
            if refusal := self._admit(member, notice.description):
                self._hear(m.Lost(refusal, "refused"))
            else:
                self._deadline = self.alarm = _NEVER
                engine.join(member, notice.description)
            return
        self._reason = printable(notice.reason)
        if isinstance(notice, m.Absent):
            if engine.placement.self_reliant:
                self._give_up()
            return
        assert self.channel is not None
        self.channel.close()
        self.channel = None
        engine.lose(member, self._reason, crashed=notice.cause == "crash")
        if notice.cause == "refused":
            self._give_up()
            return
        if notice.cause == "crash":
            engine.say(self._reason)
            self._reason = f"{member.name} started no new worker in time. Run `outboard doctor`."
        elif engine.placement.self_reliant:
            self._give_up()
        self._restart = self._started + _RESTART_SECONDS
        self._expect()

    def ring(self) -> None:
        now = self._engine.now()
        if self._restart <= now:
            self._connect()
        if self._deadline <= now:
            self._give_up()
        self.alarm = min(self._deadline, self._restart)

    def _give_up(self) -> None:
        engine, member = self._engine, self._member
        if member.state != "gone":
            going_on = member.remote and engine.placement.self_reliant
            engine.say(self._reason + " Going on without it." * going_on)
            if member.sent or member.outbox:
                # Commands went ahead of its answer. They must not run if it answers after all.
                if self.channel:
                    self.channel.close()
                    self.channel = None
                    self._restart = self._engine.now()
                engine.lose(member, self._reason)
            engine.give_up(member, self._reason)
        self._deadline = _NEVER
        self.alarm = self._restart


class AnalystPeer:
    """The analyst, started by the first question and again by the first after its death."""

    alarm = _NEVER

    def __init__(self, engine: Engine, start: Callable[[], Channel]) -> None:
        self._engine = engine
        self._analysis = engine.analysis
        self._busy_since = 0.0
        self._start = start
        self.channel: Channel | None = None

    def send(self) -> None:
        if questions := self._analysis.outbox:
            self.channel = self.channel or self._start()
            for question in questions:
                self.channel.unsent += Frame(m.encode([question])).pack()
            questions.clear()
            if not self._busy_since and not self._analysis.idle:
                self._busy_since = self._engine.now()
        if self.channel and self.channel.unsent:
            self.channel.flush()

    def receive(self) -> None:
        assert self.channel is not None
        try:
            for frame in self.channel.receive():
                for answer in analysis.decode_answers(frame.body):
                    self._analysis.receive(answer)
                    now = self._engine.now()
                    if self._engine.journal is not None:
                        self._engine.journal.append(Prepared(None, self._busy_since or now, now))
                    self._busy_since = 0.0 if self._analysis.idle else now
        except (EOFError, m.ProtocolError):
            self.channel.close()
            self.channel = None
            self._analysis.died()

    def ring(self) -> None:
        pass
