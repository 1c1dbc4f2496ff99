"""Keeping the lineage within its budget, a replay of it short, and the job protected."""

import math
from collections.abc import Callable

from outboard.coherence import region
from outboard.coherence.blob import Blob
from outboard.coherence.buffer import UNTOUCHED, Buffer, Span
from outboard.coherence.lineage import Computation, Gap, Lineage
from outboard.coherence.region import Region
from outboard.coherence.spill import Disk, Spill
from outboard.config.limits import KIB, MIB
from outboard.engine.directory import Directory
from outboard.engine.instructions import Output
from outboard.engine.ties import Ties
from outboard.work.program import Program

MAINTAIN_BYTES = 8 * MIB
_MAINTAIN_NANOSECONDS = 250_000_000
"""The lineage is maintained each time that it has grown by these bytes, or that members have worked
this long."""

_RETRY_SECONDS = 1.0
"""And this often while the job waits for its protection to return, or for room on the disk."""

_CHECKPOINT_SHARE = 0.01
"""The share of a link's time that checkpoints may take, unless the lineage needs one."""

_RESIDENT_SHARE = 2 / 3
"""Of the budget. The rest is for transfers under way, and for the pages that they reuse."""

_LOG_SHARE = 1 / 16
"""Slicing a long log costs more than a checkpoint of this share of its computations' weight."""

_UNMEASURED_BYTES = 64 * KIB
"""What a link is taken to carry in a round trip, until it has been measured."""

_RESUMING_TRIPS = 3
"""The round trips that a loop pays before it is run ahead again."""

_LOCAL_RATE = 1e8
_ENTRIES = 8192
_IDLE_BYTES = 32 * MIB


class Checkpoints:
    def __init__(
        self,
        directory: Directory,
        lineage: Lineage,
        ties: Ties,
        budget: int,
        disk: Disk,
        clock: Callable[[], float],
        output: Output,
    ) -> None:
        self.budget = budget
        self.spill = Spill(disk)
        self.alarm = math.inf
        self._directory = directory
        self._arena = directory.arena
        self._lineage = lineage
        self._ties = ties
        self._limit = int(budget * _RESIDENT_SHARE)
        self._now = clock
        self._output = output
        self._checkpointed = clock()
        self._arriving = 0
        self._arrived = self._disk_full = self._pausing = False
        self._stateful: set[Program] = set()
        self._idle_bytes = _IDLE_BYTES
        self._stride = min(MAINTAIN_BYTES, self._limit // 8) or MAINTAIN_BYTES
        self._maintain_at = self._compact_at = self._stride
        self._measure_at = self._limit
        """Each is a value of the lineage's `growth`."""
        self._longest = _ENTRIES

    @property
    def due(self) -> bool:
        lineage = self._lineage
        return (
            lineage.growth > self._maintain_at
            or lineage.nanoseconds > _MAINTAIN_NANOSECONDS
            or self._arena.idle > self._idle_bytes
            or self._arrived
            or (self._pausing and not any(member.guessing for member in self._directory.members))
            or (self.alarm != math.inf and self.alarm <= self._now())
        )

    def maintain(self) -> None:
        """Shorten the lineage: by a checkpoint where that is cheap, and otherwise by slicing."""
        lineage = self._lineage
        self._pause(False)
        grown = lineage.growth > self._compact_at or len(lineage.log) > self._longest
        if (
            self._arrived
            or not lineage.protected
            or (not self._checkpoint_if_cheap(grown) and grown)
        ):
            self.compact()
        if lineage.recording and (self._disk_full or lineage.growth > self._measure_at):
            self._fit()
        self._trim()
        lineage.nanoseconds, self._arrived = 0, False
        self._maintain_at = lineage.growth + self._stride
        waiting = lineage.recording and (self._disk_full or not lineage.protected)
        self.alarm = self._now() + _RETRY_SECONDS if waiting else math.inf

    # Before the program's commands

    def fetch(self, buffer: Buffer, wanted: Region) -> list[Span]:
        """Fetch for the program. Before a large download, free what the lineage can spare."""
        large = self._lineage.log and wanted[-1] - wanted[0] >= MAINTAIN_BYTES
        if large and region.size(region.intersection(buffer.elsewhere(), wanted)) >= MAINTAIN_BYTES:
            self.compact()
        return self._directory.fetch(buffer, wanted)

    def invalidate(self, buffer: Buffer, old: Region) -> None:
        """Let the lineage drop bytes that are to be overwritten, so the new can replace them."""
        if self._lineage.recording:
            self._directory.mark_lost(buffer, region.intersection(buffer.elsewhere(), old))
            self.compact()

    def release(self, buffer: Buffer) -> None:
        # The lineage may be all that holds its bytes now. If no member had it, those were written.
        large = buffer.homes and buffer.size > MIB
        self._lineage.growth += buffer.size if large else min(buffer.size, buffer.written)
        self._directory.remove(buffer)

    # Slicing and checkpoints

    def compact(self) -> None:
        lineage, buffers = self._lineage, self._directory.buffers
        if lineage.checks or not lineage.recording:
            return
        lineage.compact(buffers)
        weight, entries = lineage.weight, sum(entry.weight for entry in lineage.log)
        # A pass takes time for each entry, so a long log is left to grow in proportion.
        self._compact_at = lineage.growth + max(self._stride, weight // 4)
        self._longest = len(lineage.log) * 3 // 2 + _ENTRIES
        if self._arriving:
            return
        # A checkpoint would leave one copy of each buffer in use. It must free more than it costs.
        lacking = self._lacking()
        gain = weight - sum(each.size for each in buffers if each.pieces != [UNTOUCHED])
        worthwhile = gain > max(self._limit // 2, sum(map(region.size, lacking.values())))
        if worthwhile or entries > self._limit // 2 or not lineage.protected:
            self._checkpoint(lacking, math.inf)

    def _lacking(self) -> dict[Buffer, Region]:
        return {buffer: buffer.elsewhere() for buffer in self._directory.buffers}

    def _checkpoint_if_cheap(self, grown: bool) -> bool:
        members, log = self._directory.members, self._lineage.log
        if self._arriving or self._lineage.checks or self._ties.forbid_checkpoints():
            return False
        links = [member.link for member in members if member.remote and member.allocated]
        rates = [link.down or _UNMEASURED_BYTES / (link.round_trip or 1) for link in links]
        seconds = (self._now() - self._checkpointed) * _CHECKPOINT_SHARE
        allowance = seconds * min(rates, default=_LOCAL_RATE)
        if grown:
            weight = sum(entry.weight for entry in log if isinstance(entry, Computation))
            allowance = max(allowance, weight * _LOG_SHARE)
        if not any(member.guessing for member in members):
            return self._checkpoint(self._lacking(), allowance)
        if seconds > _RESUMING_TRIPS * max(link.round_trip for link in links):
            self._pause(sum(map(region.size, self._lacking().values())) <= allowance)
        return False

    def _pause(self, wanted: bool) -> None:
        """A checkpoint waits for steps that run ahead to drain, so that none has to be undone."""
        self._pausing = wanted
        for member in self._directory.members:
            member.pausing = wanted

    def _checkpoint(self, lacking: dict[Buffer, Region], allowance: float) -> bool:
        """Download what only members hold, the smallest first. True if all of it is on its way."""
        sizes = {buffer: region.size(lacking[buffer]) for buffer in lacking if lacking[buffer]}
        total = min(sum(sizes.values()), allowance)
        if total > self._limit // 2 and not self.spill.disk.has_room(int(total) + self._limit):
            return False
        for buffer in sorted(sizes, key=sizes.__getitem__):
            allowance -= sizes[buffer]
            if allowance < 0:
                return False
            spans = self._directory.fetch(buffer, lacking[buffer], checkpoint=True)
            for blob in dict.fromkeys(span.blob for span in spans):
                assert blob.waiters is not None
                blob.waiters.append(self._count)
                self._arriving += 1
            self._checkpointed = self._now()
        return self._arriving > 0

    def _count(self) -> None:
        self._arriving -= 1
        self._arrived = not self._arriving

    # Memory

    def _fit(self) -> None:
        lineage = self._lineage
        resident, coming = lineage.memory()
        self._disk_full = False
        if resident > self._limit:
            lent = {blob for member in self._directory.members for blob in member.lent}
            room = self.spill.shed(lineage.log, resident - self._limit * 3 // 4, lent)
            if not room:
                self._disk_full = True
                self._do_without_disk()
            resident, coming = lineage.memory()
        self._measure_at = lineage.growth + max(self._limit - resident, self._stride)
        for blob in coming:
            assert blob.waiters is not None
            if blob.size >= MIB // 16 and self._landed not in blob.waiters:
                blob.waiters.append(self._landed)

    def _landed(self) -> None:
        """A download takes its memory as it arrives."""
        self._measure_at -= MIB
        self._maintain_at -= MIB

    def _do_without_disk(self) -> None:
        """Give up the log if it passes the budget, beyond what the client would hold anyway."""
        self.compact()
        buffers = self._directory.buffers
        own: set[Blob | None] = {piece.blob for buffer in buffers for piece in buffer.pieces}
        extra = self._lineage.memory()[0] - sum(blob.resident for blob in own if blob and blob.seen)
        if extra > self.budget and not self._lineage.checks:
            self.restart()
            if not self._lineage.protected:
                self._output.say(
                    f"the disk has no room in {self.spill.disk.name}. Until it has, a lost server "
                    "is an error."
                )

    def _trim(self) -> None:
        """Return the pages that the present buffers are unlikely to need."""
        arena, keep = self._arena, max(_IDLE_BYTES, self._directory.live_bytes)
        if self._lineage.recording:
            keep = max(_IDLE_BYTES, min(keep, self.budget - arena.taken))
        arena.trim(keep)
        self._idle_bytes = keep + MAINTAIN_BYTES
        self.spill.slots.trim(self.spill.slots.taken // 4)

    # Losing protection, and getting it back

    def restart(self) -> None:
        """Begin the log anew. The job is protected once nothing in it rests on the time before."""
        directory = self._directory
        for buffer in directory.buffers:
            buffer.drop_unseen()
        owed = [member.outstanding() for member in directory.members]
        tasks = [run.task for runs, _ in owed for run in runs if run.task]
        downloads = [blob for _, blobs in owed for blob in blobs]
        self._lineage.restart(Gap(directory.buffers, tasks, downloads), directory.buffers)
        self._maintain_at = -1

    def suspend(self, program: Program) -> None:
        """Nothing can restore a program's own variables."""
        if self.budget and program not in self._stateful:
            self._stateful.add(program)
            self._lineage.abandon()
            self._output.say(
                "a program has program-scope variables. Until it is released, a lost server is an "
                "error."
            )

    def forget(self, program: Program) -> None:
        if program in self._stateful:
            self._stateful.remove(program)
            if not self._stateful:
                self.restart()
