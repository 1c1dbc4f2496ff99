"""Whether one launch can be cut into the wanted parts, and what each part then reads and writes.

The regions that are checked against each other are the very ones that the parts are given.
"""

import struct
from functools import cached_property
from itertools import accumulate, pairwise, repeat

import numpy as np

from outboard.config.limits import REGION_INTERVALS
from outboard.kernels import work
from outboard.kernels.evaluation import Evaluation
from outboard.kernels.footprint import (
    Conflict,
    Footprint,
    Pattern,
    Patterns,
    conflict,
    footprint,
    intervals_of,
    patterns,
    regions,
    united,
)
from outboard.kernels.scan import Partition
from outboard.kernels.summary import Summary, Touch
from outboard.protocol.analysis import Access, Part, Proof, Prove
from outboard.protocol.messages import Range

_INTERVAL_BYTES = 256
"""One more interval costs about as much as moving this many bytes."""

_NEARLY_FREE = 1.125
"""If halves move no more than this times what the whole does, no other dimension is looked at."""

_FINE = 8
"""A dimension that can be cut in fewer places than this is penalised: it may miss the shares."""

_ROUND = (256, 16, 16)
"""Where the driver picks the groups, parts begin at multiples of up to this."""

_MOST_INTERVALS = 48 * REGION_INTERVALS
"""In all the parts together, so that a proof fits in one message."""

_Cuts = tuple[int, ...]


def prove(summary: Summary, launch: Prove, evaluation: Evaluation | None = None) -> Proof:
    """`evaluation` may be one from an earlier question about the same launch."""
    if len(launch.arguments) != len(summary.parameters) or not all(launch.size):
        return Proof(None, obstacle="the launch is empty, or does not fit its kernel")
    evaluation = evaluation or Evaluation(summary, launch)
    if launch.shares is None:
        return Proof(None, work=work.estimate(evaluation))
    return _Prover(evaluation, launch).proof()


def extra_arguments(offset: Range, size: Range) -> tuple[bytes, ...]:
    """The whole range, as the program that `parts` makes takes it."""
    return tuple(
        struct.pack("<4I", *given, *[absent] * (4 - len(given)))
        for given, absent in ((offset, 0), (size, 1))
    )


class _Prover:
    def __init__(self, evaluation: Evaluation, launch: Prove) -> None:
        self._summary, self._launch = evaluation.summary, launch
        self._offset = launch.offset or (0,) * len(launch.size)
        self._evaluation = evaluation
        self._patterns = patterns(self._evaluation)
        self._footprints: dict[tuple[int, _Cuts], dict[int, Footprint]] = {}

    def proof(self) -> Proof:
        parts: tuple[Part, ...] = ()
        obstacle = self._summary.obstacle or self._range_obstacle()
        if self._launch.shares and not obstacle:
            parts, obstacle = self._split(self._launch.shares)
        needs_whole = parts and self._summary.needs_whole
        extra = extra_arguments(self._offset, self._launch.size) if needs_whole else ()
        (whole,) = _accesses(self._whole, 1)
        return Proof(whole, parts, extra, obstacle, work.estimate(self._evaluation))

    def _split(self, shares: tuple[float, ...]) -> tuple[tuple[Part, ...], str]:
        """The parts, or else the obstacle in the best dimension."""
        obstacles = []
        for axis in self._axes():
            cuts = self._cuts(axis, shares)
            if not (obstacle := self._obstacle(axis, cuts)):
                return self._parts(axis, cuts), ""
            obstacles.append(obstacle)
        return (), obstacles[0] if obstacles else "the launch is one work-group"

    @cached_property
    def _whole(self) -> dict[int, Footprint]:
        for known in self._footprints.values():
            if all(each.tight for found in known.values() for each in found):
                return {buffer: united(found) for buffer, found in known.items()}
        return self._footprint(0, (0, self._launch.size[0]))

    def _range_obstacle(self) -> str:
        size, group = self._launch.size, self._launch.group
        if group is None and self._summary.sees_group:
            return "the kernel can see its work-group, and the launch leaves that to the driver"
        if group and any(s % g for s, g in zip(size, group, strict=True)):
            return "the launch's work-groups are not all of one size"
        if any((start + s) >> 32 for start, s in zip(self._offset, size, strict=True)):
            return "the launch's ids pass 32 bits"
        return ""

    def _grain(self, axis: int) -> int:
        """Parts begin at multiples of this."""
        if self._launch.group:
            return self._launch.group[axis]
        return min(_ROUND[axis], 1 << max(self._launch.size[axis].bit_length() - 7, 0))

    def _grains(self, axis: int) -> int:
        return self._launch.size[axis] // self._grain(axis)

    def _cuts(self, axis: int, shares: tuple[float, ...]) -> _Cuts:
        """Where each part begins, and the last ends. None is empty."""
        grains = self._grains(axis)
        count = min(len(shares), grains)
        cuts = [0]
        for index, share in enumerate(accumulate(shares[: count - 1]), 1):
            cuts.append(min(max(round(share * grains), cuts[-1] + 1), grains - count + index))
        return (*(cut * self._grain(axis) for cut in cuts), self._launch.size[axis])

    def _axes(self) -> list[int]:
        """Best first. Halves decide, so that launches with other shares agree on the dimension."""
        axes = [axis for axis in reversed(range(len(self._launch.size))) if self._grains(axis) > 1]
        if len(axes) < 2 or self._cost(axes[0]) <= _NEARLY_FREE * _moved(self._whole):
            return axes
        return sorted(axes, key=self._cost)

    def _cost(self, axis: int) -> float:
        halves = self._footprint(axis, self._cuts(axis, (0.5, 0.5)))
        return _moved(halves) * max(1.0, _FINE / self._grains(axis))

    def _partition(self, axis: int, cuts: _Cuts) -> Partition:
        return Partition(self._evaluation.ids[axis], np.array(cuts[:-1]), np.array(cuts[1:]) - 1)

    def _footprint(self, axis: int, cuts: _Cuts) -> dict[int, Footprint]:
        if (axis, cuts) not in self._footprints:
            parts = self._partition(axis, cuts)
            self._footprints[axis, cuts] = {
                buffer: footprint(found, parts) for buffer, found in self._patterns.items()
            }
        return self._footprints[axis, cuts]

    def _obstacle(self, axis: int, cuts: _Cuts) -> str:
        footprints = self._footprint(axis, cuts)
        for buffer, found in footprints.items():
            if not found.writes.tight:
                line = self._patterns[buffer].writes[0].touches[0].line
                return f"{line}: a part would write more than {REGION_INTERVALS} separate intervals"
            if shared := conflict(found):
                return self._describe(shared, self._patterns[buffer], self._partition(axis, cuts))
        if sum(len(s.part) for found in footprints.values() for s in found) > _MOST_INTERVALS:
            return "the parts' regions have too many intervals in all"
        return ""

    def _describe(self, shared: Conflict, found: Patterns, parts: Partition) -> str:
        store = _touch_at(found.writes, parts, shared.writer, shared.byte)
        names = " or ".join(self._summary.parameters[i].name for i in self._summary.targets(store))
        second = found.writes if shared.other_writes else found.reads
        other = _touch_at(second, parts, shared.other, shared.byte)
        where = "" if other.line == store.line else f" at {store.line}"
        if shared.other_writes:
            also = where and f", here and{where}"
            return f"{other.line}: two parts may write the same bytes of {names}{also}"
        return f"{other.line}: one part may read bytes of {names} that another writes{where}"

    def _parts(self, axis: int, cuts: _Cuts) -> tuple[Part, ...]:
        offset, size = self._offset, self._launch.size
        by_part = _accesses(self._footprint(axis, cuts), len(cuts) - 1)
        return tuple(
            Part(
                (*offset[:axis], offset[axis] + start, *offset[axis + 1 :]),
                (*size[:axis], end - start, *size[axis + 1 :]),
                accesses,
            )
            for (start, end), accesses in zip(pairwise(cuts), by_part, strict=True)
        )


def _moved(footprints: dict[int, Footprint]) -> int:
    return 1 + sum(
        int((intervals.end - intervals.start).sum()) + _INTERVAL_BYTES * len(intervals.start)
        for found in footprints.values()
        for intervals in (found.reads, found.writes)
    )


def _accesses(footprints: dict[int, Footprint], parts: int) -> list[tuple[Access, ...]]:
    by_buffer = [
        map(Access, repeat(buffer), *(regions(each, parts) for each in found))
        for buffer, found in footprints.items()
    ]
    return list(zip(*by_buffer, strict=True)) or [()] * parts


def _touch_at(candidates: list[Pattern], parts: Partition, part: int, byte: int) -> Touch:
    """A touch that reaches this byte from this part; any, if only a hull of touches does."""
    for pattern in candidates:
        for found in intervals_of(pattern, parts):
            if ((found.part == part) & (found.start <= byte) & (byte < found.end)).any():
                return pattern.touches[0]
    return candidates[0].touches[0]
