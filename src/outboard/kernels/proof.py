"""Whether one launch can be cut into the wanted parts, and what each part then needs and makes.

The regions that are checked against each other are the very ones that the parts are given.
"""

from itertools import accumulate, pairwise

import numpy as np

from outboard.config.limits import REGION_INTERVALS
from outboard.kernels import work
from outboard.kernels.evaluation import Evaluation
from outboard.kernels.footprint import Footprint, Sweep, clash, footprint, regions, spans_of, sweeps
from outboard.kernels.parts import extra_arguments
from outboard.kernels.scan import Slabs
from outboard.kernels.summary import Summary, Touch
from outboard.protocol.analysis import Access, Part, Proof, Prove

_INTERVAL_BYTES = 256
"""One more interval costs about as much as moving this many bytes."""

_FINE = 8
"""A dimension that can be cut in this many places is as good as any for meeting the shares."""

_ROUND = (256, 16, 16)
"""Where the driver picks the groups, parts begin at multiples of up to this."""

_Cuts = tuple[int, ...]


def prove(summary: Summary, launch: Prove) -> Proof:
    if len(launch.arguments) != len(summary.parameters) or not all(launch.size):
        return Proof(None, obstacle="the launch is empty, or does not fit its kernel")
    return _Prover(summary, launch).proof()


class _Prover:
    def __init__(self, summary: Summary, launch: Prove) -> None:
        self._summary, self._launch = summary, launch
        self._offset = launch.offset or (0,) * len(launch.size)
        self._evaluation = Evaluation(summary, launch)
        self._sweeps = sweeps(self._evaluation)
        self._footprints: dict[tuple[int, _Cuts], dict[int, Footprint]] = {}

    def proof(self) -> Proof:
        launch = self._launch
        (whole,) = self._accesses(0, (0, launch.size[0]))
        counts = work.estimate(self._evaluation)
        obstacle = self._summary.obstacle or self._range_obstacle()
        if obstacle or not launch.shares:
            return Proof(whole, obstacle=obstacle, work=counts)
        for axis in self._axes():
            cuts = self._cuts(axis, launch.shares)
            if found := self._obstacle(axis, cuts):
                obstacle = obstacle or found
                continue
            extra = extra_arguments(self._offset, launch.size) if self._summary.needs_whole else ()
            return Proof(whole, self._parts(axis, cuts), extra, work=counts)
        return Proof(whole, obstacle=obstacle or "the launch is one work-group", work=counts)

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
        if self._launch.group:
            return self._launch.group[axis]
        return min(_ROUND[axis], 1 << max(self._launch.size[axis].bit_length() - 7, 0))

    def _grains(self, axis: int) -> int:
        return self._launch.size[axis] // self._grain(axis)

    def _cuts(self, axis: int, shares: tuple[float, ...]) -> _Cuts:
        """Where each slab begins, and the last ends. Each gets a grain at least."""
        grains = self._grains(axis)
        count = min(len(shares), grains)
        cuts = [0]
        for index, share in enumerate(accumulate(shares[: count - 1]), 1):
            cuts.append(min(max(round(share * grains), cuts[-1] + 1), grains - count + index))
        return (*(cut * self._grain(axis) for cut in cuts), self._launch.size[axis])

    def _axes(self) -> list[int]:
        """Best first. Halves decide, so that launches with other shares agree on the dimension."""
        axes = [axis for axis in reversed(range(len(self._launch.size))) if self._grains(axis) > 1]
        return sorted(axes, key=self._cost) if len(axes) > 1 else axes

    def _cost(self, axis: int) -> float:
        halves = self._footprint(axis, self._cuts(axis, (0.5, 0.5)))
        moved = sum(
            int((spans.end - spans.start).sum()) + _INTERVAL_BYTES * len(spans.start)
            for found in halves.values()
            for spans in found[:2]
        )
        return (moved + 1) * max(1.0, _FINE / self._grains(axis))

    def _slabs(self, axis: int, cuts: _Cuts) -> Slabs:
        return Slabs(self._evaluation.ids[axis], np.array(cuts[:-1]), np.array(cuts[1:]) - 1)

    def _footprint(self, axis: int, cuts: _Cuts) -> dict[int, Footprint]:
        if (axis, cuts) not in self._footprints:
            slabs = self._slabs(axis, cuts)
            self._footprints[axis, cuts] = {
                buffer: footprint(found, slabs) for buffer, found in self._sweeps.items()
            }
        return self._footprints[axis, cuts]

    def _obstacle(self, axis: int, cuts: _Cuts) -> str:
        footprints = self._footprint(axis, cuts)
        for buffer, found in footprints.items():
            reads, writes, _ = self._sweeps[buffer]
            if not found.writes.tight:
                line = writes[0].touches[0].line
                return f"{line}: a part would write more than {REGION_INTERVALS} separate intervals"
            if shared := clash(found):
                byte, verb = shared
                slabs = self._slabs(axis, cuts)
                store = _culprit(writes, slabs, byte)
                names = " or ".join(
                    self._summary.parameters[i].name for i in self._summary.targets(store)
                )
                if verb == "writes":
                    return f"{store.line}: two parts may write the same bytes of {names}"
                load = _culprit(reads, slabs, byte)
                where = "" if load.line == store.line else f" at {store.line}"
                return f"{load.line}: one part may read bytes of {names} that another writes{where}"
        if sum(len(s.slab) for found in footprints.values() for s in found) > 48 * REGION_INTERVALS:
            return "the parts' regions have too many intervals in all"
        return ""

    def _accesses(self, axis: int, cuts: _Cuts) -> list[tuple[Access, ...]]:
        count = len(cuts) - 1
        found = {
            buffer: [regions(spans, count) for spans in each]
            for buffer, each in self._footprint(axis, cuts).items()
        }
        return [
            tuple(
                Access(b, reads[i], writes[i], sure[i])
                for b, (reads, writes, sure) in found.items()
            )
            for i in range(count)
        ]

    def _parts(self, axis: int, cuts: _Cuts) -> tuple[Part, ...]:
        offset, size = self._offset, self._launch.size
        return tuple(
            Part(
                (*offset[:axis], offset[axis] + start, *offset[axis + 1 :]),
                (*size[:axis], end - start, *size[axis + 1 :]),
                accesses,
            )
            for (start, end), accesses in zip(
                pairwise(cuts), self._accesses(axis, cuts), strict=True
            )
        )


def _culprit(candidates: list[Sweep], slabs: Slabs, byte: int) -> Touch:
    """The touch that reaches this byte from the most slabs."""

    def reach(sweep: Sweep) -> int:
        hits = (s.slab[(s.start <= byte) & (byte < s.end)] for s in spans_of(sweep, slabs))
        return len({slab for hit in hits for slab in hit.tolist()})

    return max(candidates, key=reach).touches[0]
