"""What it takes for one member to run some slabs of a launch, each time that the launch recurs."""

from msgspec import Struct

from outboard.config.limits import INLINE_BYTES
from outboard.planner.link import Link
from outboard.planner.members import Compressions
from outboard.planner.schedule import Chunk
from outboard.planner.workloads import Curve

PIECE_SECONDS = 600e-6
"""What one more part costs the client, the pipe and the worker."""

_PIECES = 8


class Route(Struct):
    member: int
    slabs: int
    curve: Curve
    link: Link
    compression: Compressions
    timed: bool
    """Whether the curve rests on this member's own timings of this kernel."""
    waits: float = 1
    """The share of launches whose results the program waits for. The others overlap."""
    ready: float = 0
    """Seconds until the member, and all that it needs from others, is free."""
    common: float = 0
    """Bytes that it is sent whichever slabs it runs."""
    inward: float = 0
    outward: float = 0
    """Bytes to it and from it for all slabs, of which it moves its share."""
    relay: float = 0
    detour: float = 0
    """Seconds on the home's link: for any slabs, and for all of them."""
    halo: float = 0
    halo_delay: float = 0
    """If it runs only some: seconds to fetch what other members made last time, and the delay."""
    parting: float = 0
    """What running only some slabs adds, by making the steps before and after it wait."""

    def sending(self, size: float) -> float:
        return size * self.link.up_seconds(self.compression[0].ratio)

    def fetching(self, size: float) -> float:
        return size * self.link.down_seconds(self.compression[1].ratio)

    def stages(self, low: int, high: int) -> tuple[float, float, float]:
        """Seconds of upload, compute and download, which overlap if the slabs go in pieces."""
        share = (high - low) / self.slabs
        return (
            self.sending(self.inward * share) + self.detour * share,
            self.curve.between(low, high),
            self.fetching(self.outward * share),
        )

    def delay(self, chunk: Chunk) -> float:
        """From a chunk's issue to its results, if nothing is ahead of it."""
        _, compute, down = self.stages(chunk.low, chunk.high)
        return self.link.round_trip + self.sending(chunk.sent) + compute + down

    @property
    def least(self) -> int:
        """The slabs in a piece whose bytes travel by themselves, and so overlap and pack well."""
        size = max(self.inward, self.outward) * self.link.remote
        return int(INLINE_BYTES * self.slabs / size) + 1 if size > INLINE_BYTES else 1

    def finish(self, low: int, high: int, most: int = _PIECES) -> tuple[float, int]:
        """Seconds until the slabs' results are where they are wanted, and in how many pieces."""
        if low == high:
            return 0, 0
        stages, partial = self.stages(low, high), high - low < self.slabs
        longest = max(stages)
        others = (sum(stages) - longest) * self.waits
        pieces = 1
        if self.link.remote:
            worthwhile = int((others / PIECE_SECONDS) ** 0.5 + 0.3)
            pieces = max(1, min(worthwhile, most, (high - low) // self.least))
        delay = self.link.round_trip * self.waits
        if self.halo and partial:
            delay = max(delay, self.halo_delay) + self.halo * (1 - (high - low) / self.slabs)
        seconds = self.ready + delay + self.sending(self.common) + self.relay
        seconds += PIECE_SECONDS * (pieces - 1 + partial / 3) + self.parting * partial
        return seconds + longest + others / pieces, pieces
