"""The bytes of each buffer that each slab of a launch may read, may write, and is sure to write."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from outboard.coherence import region
from outboard.config.limits import REGION_INTERVALS
from outboard.kernels.cells import Cell, Linear, constant, spelled_out
from outboard.kernels.evaluation import Evaluation
from outboard.kernels.scan import Slabs, Spans, scan
from outboard.kernels.summary import Touch
from outboard.kernels.terms import const, equal
from outboard.protocol.messages import BufferArgument, ImageArgument, Region

_NOTHING = Spans(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.int64))


class Sweep(NamedTuple):
    """Touches that move together: at each point of a cell, the same pattern at an address."""

    argument: BufferArgument | ImageArgument
    cell: Cell
    address: Linear
    pattern: list[tuple[int, int]]
    touches: list[Touch]


class Sweeps(NamedTuple):
    reads: list[Sweep]
    writes: list[Sweep]
    sure: list[Sweep]


class Footprint(NamedTuple):
    """In each of these, one slab's intervals are apart, and all are in order of slab and start."""

    reads: Spans
    writes: Spans
    sure: Spans


class Clash(NamedTuple):
    """A byte that one slab may write, and another may read or write too."""

    byte: int
    writer: int
    other: int
    other_writes: bool


def sweeps(evaluation: Evaluation) -> dict[int, Sweeps]:
    """By buffer."""
    arguments = evaluation.launch.arguments
    found = {
        argument.buffer: Sweeps([], [], [])
        for argument in arguments
        if isinstance(argument, BufferArgument | ImageArgument)
    }
    alike: dict[object, Sweep] = {}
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
                        alike[key] = Sweep(argument, cell, Linear(address.terms, 0), [], [])
                        found[argument.buffer][kind].append(alike[key])
                    alike[key].pattern.append((address.constant, address.constant + width))
                    alike[key].touches.append(touch)
    for reads, writes, _ in found.values():
        if not writes:
            reads[:] = map(_loosened, reads)
    return found


def _loosened(sweep: Sweep) -> Sweep:
    """Without rows that cut off little, such as a stencil's edges. Boxes scan far quicker."""

    def matters(row: Linear) -> bool:
        low, high = sweep.cell.bounds(row)
        return -8 * low > high and any(
            sweep.address.coefficient(v) or v.division for v, _ in row.terms
        )

    return sweep._replace(cell=sweep.cell._replace(rows=tuple(filter(matters, sweep.cell.rows))))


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
        if width > 0 and (spelled := spelled_out(cell, case[0])):
            yield *spelled, *case[1:]


def spans_of(sweep: Sweep, slabs: Slabs) -> Iterator[Spans]:
    """In the buffer's own offsets. A kernel has no right to bytes outside its argument."""
    start, end = sweep.argument.start, sweep.argument.end
    scanned: dict[int, Spans | None] = {}
    for low, high in region.intervals(region.from_intervals(sweep.pattern)):
        if high - low not in scanned:
            scanned[high - low] = scan(sweep.cell, sweep.address, high - low, slabs)
        spans = scanned[high - low]
        if spans is None or abs(low) >> 60:
            every = np.arange(len(slabs.first))
            yield Spans(every, np.full_like(every, start), np.full_like(every, end), False)
        else:
            first = np.maximum(spans.start + (start + low), start)
            yield Spans(spans.slab, first, np.minimum(spans.end + (start + low), end), spans.tight)


def footprint(found: Sweeps, slabs: Slabs) -> Footprint:
    seen: defaultdict[object, list[Spans]] = defaultdict(list)

    def scanned(kind: list[Sweep]) -> Iterator[Spans]:
        for sweep in kind:
            key = sweep.argument, sweep.cell.shape(), sweep.address, frozenset(sweep.pattern)
            if key not in seen:
                seen[key] += spans_of(sweep, slabs)
            yield from seen[key]

    reads, writes = (_merged(list(scanned(kind))) for kind in found[:2])
    sure = list(scanned(found.sure))
    tight = [spans for spans in sure if spans.tight]
    return _limited(reads, writes, _merged(tight)._replace(tight=len(tight) == len(sure)))


def united(slabs: Footprint) -> Footprint:
    """That of all the slabs as one."""
    return _limited(*(_merged([spans._replace(slab=spans.slab * 0)]) for spans in slabs))


def _limited(reads: Spans, writes: Spans, sure: Spans) -> Footprint:
    return Footprint(
        _hulls(reads) if _too_many(reads) else reads,
        _hulls(writes) if _too_many(writes) else writes,
        _NOTHING._replace(tight=False) if _too_many(sure) else sure,
    )


def _merged(many: list[Spans]) -> Spans:
    if not many:
        return _NOTHING
    slab, start, end = (np.concatenate([spans[i] for spans in many]) for i in (0, 1, 2))
    full = start < end
    if not full.any():
        return _NOTHING
    # Laid end to end with room between, all the slabs merge in one pass.
    pitch = int(end.max()) + 1
    start, end = (start + slab * pitch)[full], (end + slab * pitch)[full]
    start.sort(kind="stable")
    end.sort(kind="stable")
    gaps = np.ones(len(start) + 1, bool)
    gaps[1:-1] = start[1:] > end[:-1]
    slab, start = np.divmod(start[gaps[:-1]], pitch)
    return Spans(slab, start, end[gaps[1:]] - slab * pitch, all(spans.tight for spans in many))


def _too_many(spans: Spans) -> bool:
    return len(spans.slab) > REGION_INTERVALS and (
        len(spans.slab) > 8 * REGION_INTERVALS or np.bincount(spans.slab).max() > REGION_INTERVALS
    )


def _hulls(spans: Spans) -> Spans:
    slab, first, counts = np.unique(spans.slab, return_index=True, return_counts=True)
    return Spans(slab, spans.start[first], spans.end[first + counts - 1], False)


def regions(spans: Spans, slabs: int) -> list[Region]:
    if not len(spans.slab):
        return [()] * slabs
    bounds = np.empty(2 * len(spans.slab), np.int64)
    bounds[::2], bounds[1::2] = spans.start, spans.end
    flat = tuple(bounds.tolist())
    cuts = (2 * spans.slab.searchsorted(np.arange(slabs + 1))).tolist()
    return [flat[cuts[slab] : cuts[slab + 1]] for slab in range(slabs)]


def clash(footprint: Footprint) -> Clash | None:
    reads, writes, _ = footprint
    if not len(writes.slab):
        return None
    order = writes.start.argsort(kind="stable")
    owner, start, end = writes.slab[order], writes.start[order], writes.end[order]
    overlaps = start[1:] < end[:-1]
    if overlaps.any():
        at = overlaps.argmax()
        return Clash(int(start[at + 1]), int(owner[at]), int(owner[at + 1]), True)
    first, beyond = end.searchsorted(reads.start, "right"), start.searchsorted(reads.end)
    meets = first < beyond
    first, beyond, reader = first[meets], beyond[meets], reads.slab[meets]
    handovers = np.concatenate(([0], (owner[1:] != owner[:-1]).cumsum()))
    foreign = (owner[first] != reader) | (handovers[first] != handovers[beyond - 1])
    if not foreign.any():
        return None
    at = foreign.argmax()
    written = first[at] + (owner[first[at] : beyond[at]] != reader[at]).argmax()
    byte = max(start[written], reads.start[meets][at])
    return Clash(int(byte), int(owner[written]), int(reader[at]), False)
