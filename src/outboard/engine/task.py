"""What the program has asked for, from the moment it is issued until its ticket is finished."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from outboard.coherence import region as regions
from outboard.coherence.buffer import UNTOUCHED, Buffer
from outboard.coherence.lineage import Step
from outboard.protocol import messages as m

if TYPE_CHECKING:
    from outboard.engine.engine import Engine
    from outboard.engine.member import Member


class Ticket(Protocol):
    def finish(self, status: int, nanoseconds: int) -> None: ...


Order = Callable[[], bool]
"""Issues one command. False means "not yet": it is tried again, and all after it wait."""


class Task(Step):
    """A launch or a copy. It ends when all its runs have, and may be run again by a replay."""

    engine: Engine
    ticket: Ticket | None
    # Most tasks never change most of these, so they do not pay for setting them.
    crashes = status = pending = nanoseconds = 0
    printed = b""

    def restart(self) -> None:
        self.ended = False
        self.pending = self.nanoseconds = 0
        self.printed = b""

    def issue(self) -> bool:
        raise NotImplementedError

    def ran(self, run: Run, nanoseconds: int) -> None:
        if nanoseconds > self.nanoseconds:
            self.nanoseconds = nanoseconds
        self.pending -= 1
        if not self.pending:
            self.end()

    def end(self) -> None:
        self.ended = True
        if self.ticket:  # A replay repeats neither the ticket nor the output.
            if self.printed:
                self.engine.printed.append(self.printed)
            self.engine.finished.append((self.ticket, self.status, self.nanoseconds))
            self.ticket = None

    def fail(self, status: int) -> bool:
        """End without running. What it would have written is lost."""
        self.status = status
        for buffer, _, writes, _ in self.effects:
            self.engine.transfers.ruin(buffer, writes)
        self.end()
        return True


class Run:
    """A task, or a part of one, on one member."""

    __slots__ = ("issued", "member", "share", "task")

    def __init__(self, task: Task, member: Member, message: m.Command, share: float = 1) -> None:
        self.task = task
        self.member = member
        self.share = share
        self.issued = task.engine.now()
        task.pending += 1
        member.outbox.append((message, self))


class Copying(Task):
    def __init__(
        self, engine: Engine, source: Buffer, target: Buffer, message: m.Copy, ticket: Ticket
    ) -> None:
        self.engine = engine
        self.ticket = ticket
        self.message = message
        reads = regions.from_box(message.source_box, message.shape)
        writes = regions.from_box(message.target_box, message.shape)
        self.effects = ((source, reads, (), ()), (target, (), writes, writes))

    def issue(self) -> bool:
        if self.status:
            return self.fail(self.status)
        if self._share_blobs():
            self.end()
            return True
        engine, transfers = self.engine, self.engine.transfers
        member = engine.placement.nearest(self)
        if member is None:
            return bool(self.status)
        if status := transfers.supply(member, self.effects):
            return self.fail(status)
        Run(self, member, self.message)
        transfers.claim(member, self.effects)
        transfers.note(self)
        return True

    def _share_blobs(self) -> bool:
        """Copy on the client, at no cost, if no member has the bytes yet."""
        (source, reads, _, _), (target, _, writes, _) = self.effects
        if len(reads) > 2 or len(writes) > 2:
            return False
        spans = source.within(reads)
        for _, _, piece in spans:
            if piece is not UNTOUCHED and (
                piece[0] or not piece[1] or piece[1].waiters is not None
            ):
                return False
        shift = writes[0] - reads[0]
        for start, end, (_, blob, origin) in spans:
            assert blob is not None
            self.engine.transfers.put(target, (start + shift, end + shift), blob, start - origin)
        return True
