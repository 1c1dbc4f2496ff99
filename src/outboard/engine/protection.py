"""Keeping the lineage within its budget, and a replay of it short."""

from __future__ import annotations

from typing import TYPE_CHECKING

from outboard.coherence import lineage, region
from outboard.coherence.buffer import UNTOUCHED, Buffer
from outboard.coherence.region import Region
from outboard.config.limits import MIB
from outboard.engine.transfers import Span

if TYPE_CHECKING:
    from outboard.engine.engine import Engine

TEND_BYTES = 8 * MIB
"""The lineage is tended each time that it has grown by this much."""

BYTES_A_NANOSECOND = TEND_BYTES / 0.25e9
"""Device time counts as growth too, so that a replay stays short."""

_CHECKPOINT_SHARE = 0.01
"""The share of a link's time that checkpoints may take, unless memory is running out."""

_UNKNOWN_RATE = 1e6


class Protection:
    def __init__(self, engine: Engine, budget: int) -> None:
        self._engine = engine
        self._transfers = engine.transfers
        self.budget = budget
        self._checkpointed = engine.now()
        self._arriving = 0
        self.threshold = TEND_BYTES
        if budget and engine.placement.distant:
            self._transfers.log = []

    def tend(self) -> None:
        """Shorten the lineage: by a checkpoint where that is cheap, and by slicing."""
        self._transfers.growth = 0
        if self._transfers.log is None or self._engine.recovery.rolling_back:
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
        if transfers.log is None or self._engine.recovery.rolling_back:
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
        if self._transfers.log is not None and not self._engine.recovery.rolling_back:
            self._transfers.log = None
            self._engine.say(f"{why}, so from here on a lost server is an error.")
