"""The pooled device as a state machine.

Commands take effect in the order in which they are given, whichever members run them. Whoever
drives the engine lends it a clock, passes in what arrives, and carries out what it finds in each
member's `frames()`, `analysis.outbox`, `printed`, `said` and `take_finished()`.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count

import msgspec

from outboard.coherence.blob import Pattern
from outboard.coherence.buffer import Buffer
from outboard.coherence.region import Region
from outboard.config.limits import CHUNK_BYTES, INLINE_BYTES, MIB, WINDOW_MESSAGES
from outboard.engine.analysis import Analysis
from outboard.engine.chunks import Dealer
from outboard.engine.journal import Changed, Measured, Record
from outboard.engine.launch import Launching, Use
from outboard.engine.member import Member
from outboard.engine.placement import Placement
from outboard.engine.program import BuildCache, Program, Programs
from outboard.engine.protection import BYTES_A_NANOSECOND, Protection
from outboard.engine.reading import Reading
from outboard.engine.recovery import Recovery
from outboard.engine.task import Copying, Order, Ticket
from outboard.engine.transfers import Transfers
from outboard.engine.writing import Writer
from outboard.protocol import messages as m
from outboard.protocol.arena import Arena
from outboard.protocol.frames import Frame

_SPARE_BYTES = 64 * MIB
_QUEUED_BYTES = 256 * MIB
_SIZES_REMEMBERED = 256


class Engine:
    def __init__(
        self,
        members: list[Member],
        arena: Arena,
        policy: str,
        clock: Callable[[], float],
        *,
        lineage_bytes: int = 0,
        analyst: bool = False,
        builds: BuildCache | None = None,
    ) -> None:
        self.members = members
        self.arena = arena
        self.now = clock
        self.alarm = float("inf")
        """When `advance` should be called even if nothing has arrived."""
        self.buffers: set[Buffer] = set()
        self.backlog: deque[Order] = deque()
        self.soon: list[Callable[[], None]] = []
        """Work that must not start in the middle of other work."""
        self.finished: list[tuple[Ticket, int, int]] = []
        self.printed: list[bytes] = []
        self.said: list[str] = []
        self.journal: list[Record] | None = None
        self.broken = 0
        """An error code once no further result can be trusted."""
        self.transfers = Transfers(members, arena)
        self.placement = Placement(self, policy)
        self.programs = Programs(self, builds)
        self.analysis = Analysis(self, analyst and self.placement.distant)
        self.protection = Protection(self, lineage_bytes)
        self.recovery = Recovery(self)
        self.writer = Writer(self)
        self.write = self.writer.write
        self._ids = count(1)
        self._keys: dict[int, list[int]] = {}
        self._live_bytes = 0
        self._told: set[str] = set()

    # Commands

    def create(self, size: int) -> Buffer:
        identity = next(self._ids)
        keys = self._keys.get(size)
        buffer = Buffer(identity, size, keys.pop(0) if keys else identity)
        self.buffers.add(buffer)
        self._live_bytes += size
        return buffer

    def release(self, buffer: Buffer) -> None:
        if len(self._keys) > _SIZES_REMEMBERED:
            self._keys.clear()
        if buffer.size > INLINE_BYTES:
            keys = self._keys.setdefault(buffer.size, [])
            keys[:] = sorted([*keys, buffer.key])[:_SIZES_REMEMBERED]
        self._live_bytes -= buffer.size
        self.submit(partial(self.discard, buffer))

    def read(self, buffer: Buffer, region: Region, target: memoryview, ticket: Ticket) -> None:
        self.submit(Reading(self, buffer, region, target, ticket).issue)

    def copy(
        self,
        source: Buffer,
        target: Buffer,
        source_box: m.Box,
        target_box: m.Box,
        shape: m.Shape,
        ticket: Ticket,
    ) -> None:
        message = m.Copy(source.id, target.id, source_box, target_box, shape)
        self.submit(Copying(self, source, target, message, ticket).issue)

    def fill(self, buffer: Buffer, start: int, end: int, pattern: bytes, ticket: Ticket) -> None:
        if start < end:
            self.submit(
                partial(self.writer.put, buffer, (start, end), Pattern(pattern, len(pattern)))
            )
        self.finished.append((ticket, 0, 0))

    def build(self, recipe: m.Recipe, ticket: Ticket) -> Program:
        program = self.programs.new(recipe, ticket)
        self.programs.build(program)
        if self.programs.is_live(program):
            self.analysis.building(program)
        return program

    def forget(self, program: Program) -> None:
        self.submit(partial(self.drop, program))

    def launch(
        self,
        program: Program,
        signature: m.Signature,
        arguments: tuple[m.Argument, ...],
        uses: tuple[Use, ...],
        offset: m.Range | None,
        size: m.Range,
        group: m.Range | None,
        ticket: Ticket,
    ) -> None:
        kernel = program.kernels[signature.name]
        self.submit(Launching(self, kernel, arguments, uses, offset, size, group, ticket).issue)

    # Issuing

    def discard(self, buffer: Buffer) -> bool:
        self.transfers.evict(buffer)
        self.buffers.discard(buffer)
        if buffer.size > CHUNK_BYTES:
            self.arena.trim(max(_SPARE_BYTES, self._live_bytes))
        return True

    def drop(self, program: Program) -> bool:
        self.programs.forget(program)
        return True

    def submit(self, order: Order) -> None:
        if self.backlog or self.recovery.rolling_back or not order():
            self.backlog.append(order)
        elif self.transfers.growth > self.protection.threshold:
            self.protection.tend()

    def tend(self) -> None:
        if self.transfers.growth > self.protection.threshold and not self.dealer():
            self.protection.tend()

    def advance(self) -> None:
        """Issue whatever was waiting and need wait no longer."""
        self.alarm = float("inf")
        if self.recovery.rolling_back and not self.recovery.roll_back():
            return
        backlog = self.backlog
        while backlog:
            order = backlog.popleft()
            if not order():
                backlog.appendleft(order)
                break
            self.tend()
        while self.soon and not self.dealer():
            self.soon.pop()()
        self.tend()
        if self.placement.auto and not backlog:
            self.alarm = min(self.alarm, self.placement.auto.survey())

    def dealer(self) -> Dealer | None:
        """The dealer of the launch that is going out in chunks, if one is."""
        task = getattr(self.backlog[0], "__self__", None) if self.backlog else None
        return task.dealer if isinstance(task, Launching) else None

    @property
    def crowded(self) -> bool:
        """Whether the program is so far ahead of the members that it should wait for them."""
        if len(self.backlog) > WINDOW_MESSAGES:
            return True
        for member in self.members:
            if len(member.outbox) > WINDOW_MESSAGES:
                return True
        return self.arena.taken > self._live_bytes + self.protection.budget + _QUEUED_BYTES and (
            bool(self.backlog) or any(member.outbox for member in self.members)
        )

    def take_finished(self) -> list[tuple[Ticket, int, int]]:
        if self.recovery.checks:
            return []
        finished, self.finished = self.finished, []
        if self.broken:
            return [(ticket, self.broken, 0) for ticket, _, _ in finished]
        return finished

    def say(self, line: str) -> None:
        """Tell the user something, once."""
        if line not in self._told:
            self._told.add(line)
            self.said.append(line)

    # What members say

    def receive(self, member: Member, frame: Frame) -> list[m.Notice]:
        """Take in a frame, and return its news about the member. Call `advance` afterwards."""
        notices: list[m.Notice] = []
        try:
            for reply in m.decode_replies(frame.body):
                if type(reply) is m.Done:
                    self._done(member, reply)
                elif type(reply) is m.Data:
                    member.fill(reply.data, frame).arrive()
                elif isinstance(reply, m.Notice):
                    notices.append(reply)
                else:
                    self._hear(member, reply)
        except (m.ProtocolError, msgspec.DecodeError) as error:
            reason = (
                f"{member.name} broke the protocol ({error}). Check that its Outboard is sound."
            )
            return [m.Lost(reason, "refused")]
        return notices

    def _done(self, member: Member, done: m.Done) -> None:
        member.acknowledge(done)
        running = member.running
        for nanoseconds in done.nanoseconds:
            if run := running.popleft()[1]:
                run.task.ran(run, nanoseconds)
        if self.transfers.log is not None:
            self.transfers.growth += int(sum(done.nanoseconds) * BYTES_A_NANOSECOND)

    def _hear(self, member: Member, reply: m.Reply) -> None:
        match reply:
            case m.Built():
                self.programs.answered(member, reply)
            case m.Macros():
                self.analysis.probed(member, reply.values)
            case m.Printed():
                for number, run in member.running:
                    if number == reply.number and run:
                        run.task.printed += reply.text
                        break
            case m.Failed():
                self.say(f"{member.name} could not run a command: {reply.reason}")
                self.recovery.poison(min(reply.status, -1), [], [])
            case m.Link():
                member.link = reply
                if self.placement.auto:
                    self.placement.auto.heard(member)
                if self.journal is not None:
                    self.journal.append(Measured(member.index, self.now(), reply))

    # Members coming and going

    def join(self, member: Member, description: m.Description) -> None:
        newcomer = member not in self.placement.usable
        member.description = description
        member.state = "ready"
        self._changed(member, "joined", str(description.info.get("NAME", "")))
        if newcomer:
            self.analysis.joined()

    def lose(self, member: Member, reason: str, *, crashed: bool = False) -> None:
        """A member's session is over. It may join again."""
        member.state = "joining" if member.state == "ready" else member.state
        self.programs.disown(member)
        self.recovery.lose(member, crashed=crashed and not self.programs.blame(member))
        self.analysis.left(member)
        self._changed(member, "lost", reason)

    def give_up(self, member: Member, reason: str) -> None:
        """Stop waiting for a member that is not ready. It may still join later."""
        member.state = "gone"
        self._changed(member, "given up", reason)

    def _changed(self, member: Member, what: str, reason: str = "") -> None:
        if self.journal is not None:
            self.journal.append(Changed(member.index, self.now(), what, reason))
        self.placement.review()
        for program in self.programs:
            if program.ticket or program.kernels:
                self.programs.build(program)
