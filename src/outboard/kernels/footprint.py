"""The bytes of each buffer that each part of a launch may read, may write, and is sure to write."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from outboard.coherence import region
from outboard.config.limits import REGION_INTERVALS
from outboard.kernels.cells import Cell, Linear, constant, expand_divisions
from outboard.kernels.evaluation import Evaluation
from outboard.kernels.scan import Intervals, Partition, scan
from outboard.kernels.summary import Touch
from outboard.kernels.terms import const, equal
from outboard.protocol.messages import BufferArgument, ImageArgument, Region

_NOTHING = Intervals(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.int64))


class Pattern(NamedTuple):
    """Touches whose addresses differ by constants: at each point of a cell, the same offsets."""

    argument: BufferArgument | ImageArgument
    cell: Cell
    address: Linear
    offsets: list[tuple[int, int]]
    touches: list[Touch]


class Patterns(NamedTuple):
    reads: list[Pattern]
    writes: list[Pattern]
    sure: list[Pattern]


class Footprint(NamedTuple):
    """In each of these, one part's intervals are apart, and all are in order of part and start."""

    reads: Intervals
    writes: Intervals
    sure: Intervals


class Conflict(NamedTuple):
    """A byte that one part may write, and another may read or write too."""

    byte: int
    writer: int
    other: int
    other_writes: bool


def patterns(evaluation: Evaluation) -> dict[int, Patterns]:
    """By buffer."""
    arguments = evaluation.launch.arguments
    found = {
        argument.buffer: Patterns([], [], [])
        for argument in arguments
        if isinstance(argument, BufferArgument | ImageArgument)
    }
    alike: dict[object, Pattern] = {}
    for touch in evaluation.summary.touches:
        for index in evaluation.summary.targets(touch):
            argument = arguments[index]
            if not isinstance(argument, BufferArgument | ImageArgument):
                continue
            size = argument.end - argument.start
            for cell, address, width, certain in _cases(evaluation, touch, index, size):
                for kind in (1, 2) if certain else (int(touch.writes),):
                    key = kind, argument, cell.shape(), address.terms
                    if key not in alike:
                        alike[key] = Pattern(argument, cell, Linear(address.terms, 0), [], [])
                        found[argument.buffer][kind].append(alike[key])
                    alike[key].offsets.append((address.constant, address.constant + width))
                    alike[key].touches.append(touch)
    for reads, writes, _ in found.values():
        if not writes:
            reads[:] = map(_relaxed, reads)
    return found


def _relaxed(pattern: Pattern) -> Pattern:
    """Without rows that cut off little, such as a stencil's edges. Boxes scan far quicker."""

    def matters(row: Linear) -> bool:
        low, high = pattern.cell.bounds(row)
        return -8 * low > high and any(
            pattern.address.coefficient(v) or v.division for v, _ in row.terms
        )

    return pattern._replace(
        cell=pattern.cell._replace(rows=tuple(filter(matters, pattern.cell.rows)))
    )


def _cases(
    evaluation: Evaluation, touch: Touch, index: int, size: int
) -> Iterator[tuple[Cell, Linear, int, bool]]:
    """Where a touch happens, at what address and width, and whether it surely writes all that."""
    guard = touch.guard
    if touch.origin.op != "const":
        guard = (*guard, equal(touch.origin, const(index)))
    cells = evaluation.guarded(guard)
    if not cells:
        return
    widths = [cell.bounds(form) for cell, form in evaluation.value(touch.width)] or [(0, 0)]
    width = min(max(high for _, high in widths), 1 << 62)
    for cell, address in evaluation.within(cells, touch.offset):
        if any(
            abs(c) * (v.bounds[1] - v.bounds[0]) >= size for v, c in address.terms if not v.known
        ):
            case = constant(0), size, False
        else:
            certain = touch.certain and cell.exact and address.known and widths == [(width, width)]
            case = address, width, touch.writes and certain
        if width > 0 and (spelled := expand_divisions(cell, case[0])):
            yield *spelled, *case[1:]


def intervals_of(pattern: Pattern, parts: Partition) -> Iterator[Intervals]:
    """In the buffer's own offsets. A kernel has no right to bytes outside its argument."""
    start, end = pattern.argument.start, pattern.argument.end
    scanned: dict[int, Intervals | None] = {}
    for low, high in region.intervals(region.from_intervals(pattern.offsets)):
        if high - low not in scanned:
            scanned[high - low] = scan(pattern.cell, pattern.address, high - low, parts)
        intervals = scanned[high - low]
        if intervals is None or abs(low) >> 60:
            every = np.arange(len(parts.first))
            yield Intervals(every, np.full_like(every, start), np.full_like(every, end), False)
        else:
            first = np.maximum(intervals.start + (start + low), start)
            beyond = np.minimum(intervals.end + (start + low), end)
            yield intervals._replace(start=first, end=beyond)


def footprint(found: Patterns, parts: Partition) -> Footprint:
    seen: defaultdict[object, list[Intervals]] = defaultdict(list)

    def scanned(kind: list[Pattern]) -> Iterator[Intervals]:
        for pattern in kind:
            argument, cell, address, offsets, _ = pattern
            key = argument, cell.shape(), address, frozenset(offsets)
            if key not in seen:
                seen[key] += intervals_of(pattern, parts)
            yield from seen[key]

    reads, writes = (_merged(list(scanned(kind))) for kind in found[:2])
    sure = list(scanned(found.sure))
    tight = [each for each in sure if each.tight]
    return _limited(reads, writes, _merged(tight)._replace(tight=len(tight) == len(sure)))


def united(parts: Footprint) -> Footprint:
    """That of all the parts as one."""
    return _limited(*(_merged([each._replace(part=each.part * 0)]) for each in parts))


def _limited(reads: Intervals, writes: Intervals, sure: Intervals) -> Footprint:
    return Footprint(
        _hulls(reads) if _too_many(reads) else reads,
        _hulls(writes) if _too_many(writes) else writes,
        _NOTHING._replace(tight=False) if _too_many(sure) else sure,
    )


def _merged(many: list[Intervals]) -> Intervals:
    if not many:
        return _NOTHING
    part, start, end = (np.concatenate([each[i] for each in many]) for i in (0, 1, 2))
    full = start < end
    if not full.any():
        return _NOTHING
    # Laid end to end with room between, all the parts merge in one pass.
    pitch = int(end.max()) + 1
    start, end = (start + part * pitch)[full], (end + part * pitch)[full]
    start.sort(kind="stable")
    end.sort(kind="stable")
    gaps = np.ones(len(start) + 1, bool)
    gaps[1:-1] = start[1:] > end[:-1]
    part, start = np.divmod(start[gaps[:-1]], pitch)
    return Intervals(part, start, end[gaps[1:]] - part * pitch, all(each.tight for each in many))


def _too_many(intervals: Intervals) -> bool:
    return len(intervals.part) > REGION_INTERVALS and (
        len(intervals.part) > 8 * REGION_INTERVALS
        or np.bincount(intervals.part).max() > REGION_INTERVALS
    )


def _hulls(intervals: Intervals) -> Intervals:
    part, first, counts = np.unique(intervals.part, return_index=True, return_counts=True)
    return Intervals(part, intervals.start[first], intervals.end[first + counts - 1], False)


def regions(intervals: Intervals, parts: int) -> list[Region]:
    if not len(intervals.part):
        return [()] * parts
    bounds = np.empty(2 * len(intervals.part), np.int64)
    bounds[::2], bounds[1::2] = intervals.start, intervals.end
    flat = tuple(bounds.tolist())
    cuts = (2 * intervals.part.searchsorted(np.arange(parts + 1))).tolist()
    return [flat[cuts[part] : cuts[part + 1]] for part in range(parts)]


def conflict(footprint: Footprint) -> Conflict | None:
    reads, writes, _ = footprint
    if not len(writes.part):
        return None
    order = writes.start.argsort(kind="stable")
    owner, start, end = writes.part[order], writes.start[order], writes.end[order]
    overlaps = start[1:] < end[:-1]
    if overlaps.any():
        at = overlaps.argmax()
        return Conflict(int(start[at + 1]), int(owner[at]), int(owner[at + 1]), True)
    first, beyond = end.searchsorted(reads.start, "right"), start.searchsorted(reads.end)
    meets = first < beyond
    first, beyond, reader = first[meets], beyond[meets], reads.part[meets]
    handovers = np.concatenate(([0], (owner[1:] != owner[:-1]).cumsum()))
    foreign = (owner[first] != reader) | (handovers[first] != handovers[beyond - 1])
    if not foreign.any():
        return None
    at = foreign.argmax()
    written = first[at] + (owner[first[at] : beyond[at]] != reader[at]).argmax()
    byte = max(start[written], reads.start[meets][at])
    return Conflict(int(byte), int(owner[written]), int(reader[at]), False)
