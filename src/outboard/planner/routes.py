"""What it takes for one member to run some slabs of a launch, each time that the launch recurs."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from outboard.config.limits import INLINE_BYTES
from outboard.planner.costs import Curve
from outboard.planner.energy import Power
from outboard.planner.link import Link, Squeeze

PIECE_SECONDS = 600e-6
"""What one more part costs the client, the pipe and the worker."""

_PART_SECONDS = 200e-6
_COURIER_SECONDS = 25e-6
_PIECES = 8
_SLACK = (-0.25, 1.0)
"""The most that a prediction is moved by past errors, which may have been stalls."""


class Route(Struct):
    member: int
    slabs: int
    curve: Curve
    link: Link
    squeezes: tuple[Squeeze, Squeeze]
    timed: bool
    """Whether the curve rests on this member's own timings of this kernel."""
    waits: float = 1
    """The share of launches whose results the program waits for. The others overlap."""
    ready: float = 0
    """Seconds until the member, and all that it needs from others, is free."""
    shared: float = 0
    """Bytes that it is sent whichever slabs it runs."""
    inward: float = 0
    outward: float = 0
    """Bytes to it and from it for all slabs, of which it moves its share."""
    typical: bool = True
    """False while lasting inputs go up too, which may pack otherwise, or be in a cache."""
    relay: float = 0
    detour: float = 0
    """Seconds on other members' links: for any slabs, and for all of them."""
    halo: float = 0
    halo_delay: float = 0
    """If it runs only some: seconds to fetch what other members made last time, and the delay."""
    parting: float = 0
    """What running only some slabs adds, by making the kernels before and after it wait."""
    slack: float = 0
    """How much later than predicted its parts have lately ended."""
    hope: tuple[float, float, float] = (1, 1, 1)
    """Factors on its uploads, its compute and its downloads."""

    def hopeful(self, compute: float, packing: float) -> Route:
        """The route if what is unknown about it turns out well. Results pack better than inputs."""
        up, down = (not each.known and self.link.remote for each in self.squeezes)
        hope = (max(packing, 1 / 2) if up else 1, compute, packing if down else 1)
        return replace(self, hope=hope)

    def carry(self) -> None:
        """Have its link put what it measures next down to this kernel."""
        up, down = self.squeezes
        inputs = Squeeze() if not self.typical else up if self.shared or self.inward else None
        self.link.carry(inputs, down if self.outward else None)

    def sending(self, size: float) -> float:
        return size * self.link.up_seconds(self.squeezes[0].ratio * self.hope[0])

    def fetching(self, size: float) -> float:
        return size * self.link.down_seconds(self.squeezes[1].ratio * self.hope[2])

    def stages(self, low: int, high: int) -> tuple[float, float, float]:
        """Seconds of upload, compute and download, which overlap if the slabs go in pieces."""
        share = (high - low) / self.slabs
        return (
            self.sending(self.inward * share) + self.detour * share,
            self.curve.between(low, high) * self.hope[1],
            self.fetching(self.outward * share),
        )

    @property
    def exposed(self) -> bool:
        """Whether a link ten times slower would be the bottleneck."""
        up, compute, down = self.stages(0, self.slabs)
        return 10 * (up + down + self.sending(self.shared)) > compute

    @property
    def least(self) -> int:
        """The slabs in a piece whose bytes travel by themselves, and so overlap and pack well."""
        size = max(self.inward, self.outward) * self.link.remote
        return int(INLINE_BYTES * self.slabs / size) + 1 if size > INLINE_BYTES else 1

    def supplying(self, low: int, high: int) -> float:
        """The seconds of all that brings it its inputs."""
        return self._lead(high - low) + self.stages(low, high)[0]

    def _lead(self, slabs: int) -> float:
        lead = self.sending(self.shared) + self.relay
        if self.halo and slabs < self.slabs:
            lead += self.halo * (1 - slabs / self.slabs) + self.halo_delay
        return lead

    def finish(self, low: int, high: int, most: int = _PIECES) -> tuple[float, int]:
        """Seconds until the slabs' results are where they are wanted, and in how many pieces."""
        if low == high:
            return 0, 0
        stages = self.stages(low, high)
        longest = max(stages)
        others = (sum(stages) - longest) * self.waits
        pieces = 1
        if self.link.remote:
            pieces = max(
                1, min(int((others / PIECE_SECONDS) ** 0.5 + 0.3), most, (high - low) // self.least)
            )
        delay = self.link.round_trip * self.waits
        if self.halo and high - low < self.slabs:
            delay = max(delay - self.halo_delay, 0)
        overhead = PIECE_SECONDS * (pieces - 1) + (_PART_SECONDS + self.parting) * (
            high - low < self.slabs
        )
        overhead += _COURIER_SECONDS * self.link.remote
        fixed = self.ready + delay + self._lead(high - low) + overhead
        seconds = fixed + longest + others / pieces
        if pieces > 1 or high - low < self.slabs:
            seconds += min(max(self.slack, _SLACK[0] * seconds), _SLACK[1] * seconds)
        return seconds, pieces

    def joules(self, low: int, high: int, power: Power) -> float:
        """Modelled. The radio's tail belongs to the whole plan, so this is only what is over it."""
        link, share = self.link, (high - low) / self.slabs
        abroad = self._lead(high - low) - self.sending(self.shared) + self.detour * share
        if not link.remote:
            return power.watts * self.stages(low, high)[1] + abroad * power.radio.active
        up = (self.shared + self.inward * share) * self.squeezes[0].ratio * self.hope[0]
        down = self.outward * share * self.squeezes[1].ratio * self.hope[2]
        seconds = up / link.up + down / link.down + abroad
        return power.radio.moving(up, down, seconds) - power.radio.tail * seconds * self.waits
