"""Keeping the lineage within its budget, and a replay of it short."""

from collections.abc import Callable

from outboard.coherence import region
from outboard.coherence.buffer import UNTOUCHED, Buffer, Span
from outboard.coherence.lineage import Lineage
from outboard.coherence.region import Region
from outboard.config.limits import MIB
from outboard.engine.directory import Directory
from outboard.engine.instructions import Output

TEND_BYTES = 8 * MIB
_TEND_NANOSECONDS = 250_000_000
"""A checkpoint is considered each time that the lineage has grown by these bytes, or that members
have worked this long."""

_CHECKPOINT_SHARE = 0.01
"""The share of a link's time that checkpoints may take, unless memory is running out."""

_UNKNOWN_RATE = 1e6


class Checkpoints:
    def __init__(
        self,
        directory: Directory,
        lineage: Lineage,
        budget: int,
        clock: Callable[[], float],
        output: Output,
    ) -> None:
        self.budget = budget
        self._directory = directory
        self._lineage = lineage
        self._now = clock
        self._output = output
        self._checkpointed = clock()
        self._arriving = 0
        self._arrived = False
        self._threshold = TEND_BYTES

    @property
    def _active(self) -> bool:
        """While a replay has yet to be checked, the log is needed whole."""
        return self._lineage.protected and not self._output.holds

    @property
    def due(self) -> bool:
        lineage = self._lineage
        grown = lineage.growth > self._threshold or lineage.nanoseconds > _TEND_NANOSECONDS
        return (grown or self._arrived) and self._active

    def tend(self) -> None:
        """Shorten the lineage: by a checkpoint where that is cheap, and otherwise by slicing."""
        lineage = self._lineage
        lineage.nanoseconds = 0
        if self._arrived:
            self.compact()
        elif not self._arriving and self._checkpoint(
            (self._now() - self._checkpointed) * _CHECKPOINT_SHARE
        ):
            lineage.growth = 0
        elif lineage.growth > self._threshold:
            self.compact()

    def fetch(self, buffer: Buffer, wanted: Region) -> list[Span]:
        """Fetch for the program. Before a large download, free what the lineage can spare."""
        if self._lineage.log and wanted[-1] - wanted[0] >= TEND_BYTES:
            coming = region.size(region.intersection(buffer.elsewhere(), wanted))
            if coming >= TEND_BYTES:
                self.compact(coming)
        return self._directory.fetch(buffer, wanted)

    def invalidate(self, buffer: Buffer, old: Region) -> None:
        """Let the lineage drop bytes that are to be overwritten, so the new can replace them."""
        if self._lineage.protected:
            self._directory.mark_lost(buffer, region.intersection(buffer.elsewhere(), old))
            self.compact()

    def compact(self, coming: int = 0) -> None:
        lineage, buffers = self._lineage, self._directory.buffers
        if not self._active:
            return
        self._arrived = False
        lineage.compact(buffers)
        self._directory.trim()
        used = [each for each in buffers if each.pieces != [UNTOUCHED]]
        # One copy of each buffer in use is the client's anyway; the budget is for what is beyond.
        excess = coming + lineage.weight - sum(each.size for each in used)
        self._threshold = max(TEND_BYTES, sum(entry.weight for entry in lineage.log) // 2)
        if excess > self.budget:
            self.abandon(f"the record of this run has outgrown {self.budget // MIB} MiB")
        elif excess - coming > self.budget // 2 and not self._arriving:
            self._checkpoint(float("inf"))

    def _checkpoint(self, seconds: float) -> bool:
        """Download what only members hold, the smallest first. True if all of it is on its way."""
        directory = self._directory
        rates = [member.link.down for member in directory.members if member.remote]
        allowance = seconds * (min(rates) or _UNKNOWN_RATE)
        lacking = {buffer: buffer.elsewhere() for buffer in directory.buffers}
        for buffer in sorted(lacking, key=lambda each: region.size(lacking[each])):
            allowance -= region.size(lacking[buffer])
            if allowance < 0:
                return False
            for blob in dict.fromkeys(s.blob for s in directory.fetch(buffer, lacking[buffer])):
                assert blob.waiters is not None
                blob.waiters.append(self._count)
                self._arriving += 1
                self._checkpointed = self._now()
        return self._arriving > 0

    def _count(self) -> None:
        self._arriving -= 1
        self._arrived = not self._arriving

    def abandon(self, why: str) -> None:
        if self._active:
            self._lineage.abandon()
            self._output.say(f"{why}, so from here on a lost server is an error.")
