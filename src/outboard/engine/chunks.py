"""Sending a launch out in chunks, each followed by the download of its results."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from outboard.coherence.buffer import Buffer
from outboard.coherence.lineage import Entry
from outboard.coherence.region import Region, intersection
from outboard.protocol.analysis import Part, Proof

if TYPE_CHECKING:
    from outboard.engine.launch import Launching
    from outboard.engine.member import Member
    from outboard.planner.dealing import Chunk, Schedule


class Dealer:
    def __init__(
        self,
        launch: Launching,
        proof: Proof,
        part: Callable[[int, int], Part],
        schedule: Schedule,
        wanted: Sequence[tuple[Buffer, Region]],
        dealt: Callable[[], None],
    ) -> None:
        """`part` joins a proof's slabs. `wanted` is what the program is expected to read."""
        self.launch = launch
        self._proof = proof
        self._part = part
        self._schedule = schedule
        self._wanted = wanted
        self._dealt = dealt
        self._running: dict[Member, deque[Chunk]] = {}
        self._downloads: list[Entry] = []
        """The lineage's entries for its results, which must not stand before the launch."""
        self._news = True
        for member, low, high in schedule.foreseen():
            launch.gather(launch.engine.members[member], part(low, high))
        launch.dealer = self
        launch.pending += 1  # It must not end between two chunks.

    def deal(self) -> bool:
        """Keep each member fed. True once the last chunk has gone out."""
        launch, schedule = self.launch, self._schedule
        engine = launch.engine
        if self._news or schedule.alarm <= engine.now():
            self._news = False
            for chunk in schedule.chunks(engine.now()):
                self._send(engine.members[chunk.member], chunk)
        if schedule.left:
            engine.alarm = min(engine.alarm, schedule.alarm)
            return False
        launch.pending -= 1
        # Only now, so that the inputs fetched for its chunks stand before it in the lineage.
        for entry in (launch, *self._downloads):
            engine.transfers.note(entry)
        launch.fetch_ahead()
        self._dealt()
        return True

    def _send(self, member: Member, chunk: Chunk) -> None:
        launch, transfers = self.launch, self.launch.engine.transfers
        part = self._part(chunk.low, chunk.high)
        if self._schedule.left:
            effects = launch.effects_of(part.accesses)
            chunk.sent = sum(buffer.lacking(needs, member.bit) for buffer, needs, _, _ in effects)
        written = {effect[0]: effect[2] for effect in launch.run_part(member, [part], self._proof)}
        self._running.setdefault(member, deque()).append(chunk)
        member.bulky = True
        with transfers.aside(self._downloads):
            for buffer, region in self._wanted:
                for _, _, (_, blob, _) in transfers.fetch(
                    buffer, intersection(written[buffer], region)
                ):
                    assert blob is not None and blob.waiters is not None
                    chunk.owed += 1
                    blob.waiters.append(partial(self._count, chunk))

    def abort(self) -> None:
        """Stop dealing, and leave the buffers and the lineage as if the launch had gone whole."""
        launch = self.launch
        launch.engine.backlog.popleft()
        launch.engine.transfers.claim(next(iter(self._running)), launch.effects)
        launch.engine.transfers.note(launch)
        launch.pending -= 1

    def ran(self, member: Member) -> Chunk:
        """The chunk that a member has just run."""
        chunk = self._running[member].popleft()
        self._count(chunk)
        return chunk

    def _count(self, chunk: Chunk) -> None:
        chunk.owed -= 1
        chunk.ended = self.launch.engine.now()
        self._news |= not chunk.owed
