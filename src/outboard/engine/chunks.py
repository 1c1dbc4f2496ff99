"""Sending a launch out in chunks, each followed by the download of its results."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from outboard.coherence.buffer import Buffer
from outboard.coherence.lineage import Effect, Entry
from outboard.coherence.region import Region, intersection
from outboard.protocol.analysis import Part, Proof

if TYPE_CHECKING:
    from outboard.engine.launch import Launching
    from outboard.engine.member import Member
    from outboard.planner.dealing import Chunk, Schedule
    from outboard.planner.rescue import Rescue


class Dealer:
    def __init__(
        self,
        launch: Launching,
        proof: Proof,
        part: Callable[[int, int], Part],
        schedule: Schedule,
        rescue: Rescue | None,
        wanted: Sequence[tuple[Buffer, Region]],
        dealt: Callable[[], None],
    ) -> None:
        """`part` joins a proof's slabs. `wanted` is what the program is expected to read."""
        self.launch = launch
        self._proof = proof
        self._part = part
        self._schedule = schedule
        self._rescue = rescue if rescue and _repeatable(launch.effects) else None
        self._wanted = wanted
        self._dealt = dealt
        self._running: dict[Member, deque[Chunk]] = {}
        self._downloads: dict[Chunk, list[Entry]] = {}
        """The lineage's entries for each chunk's results. They must follow the launch's."""
        self._news = True
        for member, low, high in schedule.foreseen():
            launch.gather(launch.engine.members[member], part(low, high))
        launch.dealer = self
        launch.pending += 1  # It must not end between two chunks.

    def deal(self) -> bool:
        """Keep each member fed. True once the last chunk has gone out, and none may come back."""
        launch, schedule = self.launch, self._schedule
        engine, now = launch.engine, launch.engine.now()
        if self._news or (schedule.left and schedule.alarm <= now):
            self._news = False
            for chunk in schedule.chunks(now):
                self._send(chunk)
        alarm = schedule.alarm if schedule.left else self._watch(now)
        if alarm is not None:
            engine.alarm = min(engine.alarm, alarm)
            return False
        # Only now, so that the inputs fetched for its chunks stand before it in the lineage.
        engine.transfers.note(launch)
        for entries in self._downloads.values():
            for entry in entries:
                engine.transfers.note(entry)
        launch.fetch_ahead()
        launch.pending -= 1
        self._dealt()
        if not launch.pending:
            launch.end()
        return True

    def _send(self, chunk: Chunk) -> None:
        launch, transfers = self.launch, self.launch.engine.transfers
        member, part = launch.engine.members[chunk.member], self._part(chunk.low, chunk.high)
        if self._schedule.left or self._rescue:
            effects = launch.effects_of(part.accesses)
            chunk.sent = sum(buffer.lacking(needs, member.bit) for buffer, needs, _, _ in effects)
        effects = launch.run_part(member, [part], self._proof)
        if self._rescue and not _repeatable(effects):
            self._rescue = None
        self._running.setdefault(member, deque()).append(chunk)
        member.bulky = True
        written = {buffer: writes for buffer, _, writes, _ in effects}
        with transfers.aside(self._downloads.setdefault(chunk, [])):
            for buffer, region in self._wanted:
                results = transfers.fetch(buffer, intersection(written[buffer], region))
                for blob in {blob for _, _, (_, blob, _) in results}:
                    assert blob is not None and blob.waiters is not None
                    chunk.owed += 1
                    blob.waiters.append(partial(self._count, chunk))

    def _watch(self, now: float) -> float | None:
        """Run again at home what servers are too late with. When to look again, if at all."""
        rescue, launch = self._rescue, self.launch
        deadline = rescue.deadline(list(self._downloads)) if rescue else None
        if rescue is None or deadline is None or now < deadline:
            return deadline
        self._rescue = None
        late, again = rescue.take_over(list(self._downloads), now)
        for chunk in late:
            del self._downloads[chunk]
            member = launch.engine.members[chunk.member]
            launch.pending -= len(self._running.pop(member, ()))
            member.disown(launch)
        for chunk in again:
            self._send(chunk)
        return None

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


def _repeatable(effects: Iterable[Effect]) -> bool:
    """Whether a run leaves its inputs as they were, so that another member can do it over."""
    return not any(intersection(needs, writes) for _, needs, writes, _ in effects)
