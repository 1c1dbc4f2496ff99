"""Surviving the loss of a member.

When a member takes bytes or unfinished work with it, the pool rolls back: the others finish what
they were sent, every buffer is emptied, and the lineage is issued again as if it were new. So a
replay has no machinery of its own, and a second loss in the middle of one is no special case.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from outboard.cl import constants as cl
from outboard.coherence import lineage, region
from outboard.coherence.blob import Blob
from outboard.config.limits import CRASHES
from outboard.engine.launch import Launching
from outboard.engine.replay import Replay
from outboard.engine.task import Task

if TYPE_CHECKING:
    from outboard.engine.engine import Engine
    from outboard.engine.member import Member


class Recovery:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._transfers = engine.transfers
        self.rolling_back = False
        self.checks = 0
        """Results that a replay has yet to reproduce. No ticket finishes until it has."""

    def lose(self, member: Member, *, crashed: bool) -> None:
        engine = self._engine
        runs, blobs = member.outstanding()
        if crashed:
            for task in {run.task for _, run in member.running if run}:
                task.crashes += 1
                if task.crashes >= CRASHES:
                    task.status = cl.OUT_OF_RESOURCES
        member.reset()
        for buffer in engine.buffers:
            buffer.disown(member.bit)
        orphans = [
            (buffer, (start, end))
            for buffer in engine.buffers
            for start, end, (holders, blob, _) in buffer
            if not holders and blob is None
        ]
        dealer = engine.dealer()
        if not (runs or blobs or orphans or dealer):
            return
        if self._transfers.log is not None:
            if dealer:
                dealer.abort()
            self.rolling_back = True
            for each in engine.members:
                each.withdraw()
            return
        for buffer, bytes_ in orphans:
            self._transfers.ruin(buffer, bytes_)
        self.poison(cl.OUT_OF_RESOURCES, [run.task for run in runs], blobs)
        for run in runs:
            run.task.ran(run, 0)
        for blob in blobs:
            blob.arrive()

    def poison(self, status: int, tasks: list[Task], blobs: list[Blob]) -> None:
        """Fail all unfinished work, since any of it may rest on something that went wrong."""
        engine = self._engine
        for member in engine.members:
            runs, downloads = member.outstanding()
            tasks = tasks + [run.task for run in runs]
            blobs = blobs + downloads
        for blob in blobs:
            blob.status = status
        if dealer := engine.dealer():
            dealer.abort()
            if not dealer.launch.pending:
                dealer.launch.fail(status)
        for task in tasks:
            task.status = status
        suspect = {effect for task in set(tasks) for effect in task.effects}
        for buffer, _, writes, _ in suspect:
            if buffer in engine.buffers:
                self._transfers.ruin(buffer, region.intersection(buffer.elsewhere(), writes))
        for buffer in engine.buffers:
            for start, end, (holders, held, _) in list(buffer):
                if holders and held and held.status:  # What a member got from it is no better.
                    self._transfers.ruin(buffer, (start, end))

    def roll_back(self) -> bool:
        """Once the survivors are idle, put the lineage at the head of the backlog."""
        engine, transfers = self._engine, self._transfers
        if any(member.sent > member.done for member in engine.members):
            return False
        assert transfers.log is not None
        for entry in transfers.log:
            if isinstance(entry, Launching):
                entry.reconsider()
        log = lineage.sliced(transfers.log, engine.buffers)
        transfers.log = []
        for buffer in engine.buffers:
            transfers.evict(buffer)
        engine.backlog.extendleft(reversed(Replay(engine).orders(log)))
        self.rolling_back = False
        return True

    def diverged(self) -> None:
        """A replay has contradicted what the program saw, so nothing that it made may be used."""
        engine = self._engine
        engine.say(
            "a lost launch gave different results when it was run again, after the program had "
            "seen some of the first. Run the program again."
        )
        status = cl.OUT_OF_RESOURCES
        self.poison(status, [], [])
        engine.finished[:] = [(ticket, status, 0) for ticket, _, _ in engine.finished]
        engine.broken = status
