"""Surviving the loss of a member.

When a member takes bytes or unfinished work with it, the pool rolls back: the others finish what
they were sent, every buffer is emptied, and the lineage is issued again as if it were new. So a
replay has no machinery of its own, and a second loss in the middle of one is no special case.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from outboard.cl import constants as cl
from outboard.coherence import lineage, region
from outboard.coherence.blob import Blob
from outboard.coherence.buffer import UNTOUCHED, Buffer
from outboard.coherence.lineage import Entry, Known
from outboard.coherence.region import Region
from outboard.config.limits import CRASHES, MIB
from outboard.engine.launch import Launching
from outboard.engine.task import Order, Task
from outboard.engine.transfers import Span

if TYPE_CHECKING:
    from outboard.engine.engine import Engine
    from outboard.engine.member import Member
    from outboard.engine.program import Program

TEND_BYTES = 8 * MIB
"""The lineage is tended each time that it has grown by this much."""

BYTES_A_NANOSECOND = TEND_BYTES / 2e9
"""Device time counts as growth too, so that a replay stays short."""

_CHECKPOINT_SHARE = 0.01
"""The share of a link's time that checkpoints may take, unless memory is running out."""

_UNKNOWN_RATE = 1e6


class Recovery:
    def __init__(self, engine: Engine, budget: int) -> None:
        self._engine = engine
        self._transfers = engine.transfers
        self.budget = budget
        self._checkpointed = engine.now()
        self._arriving = 0
        self.threshold = TEND_BYTES
        self.rolling_back = False
        self.checks = 0
        """Results that a replay has yet to reproduce. No ticket finishes until it has."""
        if budget and engine.placement.distant:
            self._transfers.log = []

    # Keeping the lineage within bounds

    def tend(self) -> None:
        """Shorten the lineage: by a checkpoint where that is cheap, and by slicing."""
        self._transfers.growth = 0
        if self._transfers.log is None or self.rolling_back:
            return
        elapsed = self._engine.now() - self._checkpointed
        if self._arriving or not self._checkpoint(elapsed * _CHECKPOINT_SHARE):
            self.compact()

    def fetch(self, buffer: Buffer, wanted: Region) -> list[Span]:
        """Fetch for the program. Before a large download, free what the lineage can spare."""
        if self._transfers.log and wanted[-1] - wanted[0] >= TEND_BYTES:
            coming = region.size(region.intersection(buffer.elsewhere(), wanted))
            if coming >= TEND_BYTES:
                self.compact(coming)
        return self._transfers.fetch(buffer, wanted)

    def compact(self, coming: int = 0) -> None:
        transfers, buffers = self._transfers, self._engine.buffers
        if transfers.log is None or self.rolling_back:
            return
        transfers.log = lineage.sliced(transfers.log, buffers)
        used = [each for each in buffers if each.pieces != [UNTOUCHED]]
        # One copy of each buffer in use is the client's anyway; the budget is for what is beyond.
        excess = coming + lineage.weight(transfers.log) - sum(each.size for each in used)
        self.threshold = max(TEND_BYTES, len(transfers.log) * lineage.ENTRY_BYTES // 2)
        if excess > self.budget:
            self.abandon(f"the record of this run has outgrown {self.budget // MIB} MiB")
        elif excess - coming > self.budget // 2 and not self._arriving:
            self._checkpoint(float("inf"))

    def _checkpoint(self, seconds: float) -> bool:
        """Download what only members hold, the smallest first. True if all of it is on its way."""
        rates = [member.link.down for member in self._engine.members if member.remote]
        allowance = seconds * (min(rates) or _UNKNOWN_RATE)
        lacking = [(buffer, buffer.elsewhere()) for buffer in self._engine.buffers]
        for buffer, bytes_ in sorted(lacking, key=lambda each: region.size(each[1])):
            allowance -= region.size(bytes_)
            if allowance < 0:
                return False
            for blob in {piece[1] for _, _, piece in self._transfers.fetch(buffer, bytes_)}:
                assert blob is not None and blob.waiters is not None
                blob.waiters.append(self._arrived)
                self._arriving += 1
                self._checkpointed = self._engine.now()
        return self._arriving > 0

    def _arrived(self) -> None:
        self._arriving -= 1
        if not self._arriving:
            self._engine.soon.append(self.compact)

    def abandon(self, why: str) -> None:
        if self._transfers.log is not None and not self.rolling_back:
            self._transfers.log = None
            self._engine.say(f"{why}, so from here on a lost server is an error.")

    # Losses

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
        engine.backlog.extendleft(reversed(self._orders(log)))
        self.rolling_back = False
        return True

    def _orders(self, log: list[Entry]) -> list[Order]:
        """A log as commands. What the program has released comes back until its last use."""
        engine = self._engine
        orders: list[Order] = []
        for entry in reversed(log):
            for buffer in _buffers(entry):
                if buffer not in engine.buffers:
                    engine.buffers.add(buffer)
                    orders.append(partial(engine.discard, buffer))
            if isinstance(entry, Known):
                orders += self._restoring(entry)
                continue
            assert isinstance(entry, Task)
            if isinstance(entry, Launching):
                orders += self._reviving(entry.kernel.program)
            entry.restart()
            orders.append(entry.issue)
        return orders[::-1]

    def _reviving(self, program: Program) -> list[Order]:
        programs = self._engine.programs
        if programs.is_live(program):
            return []
        programs.build(program)
        return [partial(self._engine.drop, program)]

    def _restoring(self, known: Known) -> list[Order]:
        """The orders for one entry, last first."""
        if known.blob.waiters is not None:
            return [partial(self._fetch_again, known)]
        put = partial(self._engine.put, known.buffer, known.region, known.blob, known.offset)
        if not known.made or known.blob.status:
            return [put]
        self.checks += 1
        return [put, _Check(self, self._engine, known)]

    def _fetch_again(self, known: Known) -> bool:
        blob = known.blob
        spans = self._transfers.fetch(known.buffer, known.region)

        def fill() -> None:
            sources = [piece[1] for _, _, piece in spans if piece[1]]
            if waiting := next((each for each in sources if each.waiters is not None), None):
                assert waiting.waiters is not None
                waiting.waiters.append(fill)
                return
            blob.status = blob.status or min(each.status for each in sources)
            blob.overwrite(0, _gather(spans))
            blob.arrive()
            for each in sources:
                each.seen |= blob.seen

        fill()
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


class _Check:
    """Holds a replay until it has reproduced a download, if the program saw that download."""

    def __init__(self, recovery: Recovery, engine: Engine, known: Known) -> None:
        self._recovery = recovery
        self._engine = engine
        self._known = known

    def __call__(self) -> bool:
        known = self._known
        spans = self._engine.transfers.fetch(known.buffer, known.made)
        sources = [piece[1] for _, _, piece in spans if piece[1]]
        if any(blob.waiters is not None for blob in sources):
            return False
        self._recovery.checks -= 1
        if any(blob.status for blob in sources):
            return True
        first = Buffer(0, known.buffer.size)
        first.hold(known.region, known.blob, known.offset)
        again = _gather(spans)
        for blob in sources:
            blob.seen |= known.blob.seen
        if again == _gather(first.within(known.made)):
            return True
        if known.blob.seen:
            self._recovery.diverged()
            return True
        at = 0
        for start, end, (_, _, origin) in first.within(known.made):
            known.blob.overwrite(start - origin, again[at : at + end - start])
            at += end - start
        return True


def _gather(spans: list[Span]) -> bytes:
    return b"".join(blob.slice(a - origin, b - a) for a, b, (_, blob, origin) in spans if blob)


def _buffers(entry: Entry) -> list[Buffer]:
    return [entry.buffer] if isinstance(entry, Known) else [each[0] for each in entry.effects]
