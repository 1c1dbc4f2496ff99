"""Sets of bytes, as plain values.

A region is a flat tuple of strictly rising bounds: `(0, 4, 8, 12)` is bytes 0-3 and 8-11. The empty
region is `()`. Being tuples, regions hash, compare and go into messages as they are.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from operator import sub

from outboard.config.limits import REGION_INTERVALS
from outboard.protocol.messages import Box, Region, Shape

__all__ = ["Region"]


def intervals(region: Region) -> Iterator[tuple[int, int]]:
    bounds = iter(region)
    return zip(bounds, bounds, strict=False)


def from_intervals(spans: Iterable[tuple[int, int]]) -> Region:
    """The region covered by half-open intervals, which may overlap and come in any order."""
    bounds: list[int] = []
    for start, end in sorted(spans):
        if bounds and start <= bounds[-1]:
            bounds[-1] = max(bounds[-1], end)
        elif start < end:
            bounds += (start, end)
    return tuple(bounds)


def from_box(box: Box, shape: Shape) -> Region:
    offset, row_pitch, slice_pitch = box
    width, rows, slices = shape
    if rows == 1 or row_pitch == width:
        width, rows = width * rows, 1
    if slices == 1 and width > 0 and (rows == 1 or width < row_pitch):
        bounds, step = [0] * (2 * rows), max(row_pitch, 1)
        bounds[::2] = range(offset, offset + rows * step, step)
        bounds[1::2] = range(offset + width, offset + width + rows * step, step)
        return tuple(bounds)
    starts = (offset + z * slice_pitch + y * row_pitch for z in range(slices) for y in range(rows))
    return from_intervals((start, start + width) for start in starts)


def size(region: Region) -> int:
    return sum(region[1::2]) - sum(region[::2])


def stretches(region: Region, most: int) -> Iterator[tuple[Region, int]]:
    """A region in order, in parts that each fit one message of `most` bytes, with their sizes."""
    ends = [0, *accumulate(map(sub, region[1::2], region[::2]))]
    done = 0
    while done < ends[-1]:
        first = bisect_right(ends, done) - 1
        until = min(done + most, ends[min(first + REGION_INTERVALS, len(ends) - 1)])
        last = bisect_left(ends, until) - 1
        start, end = region[2 * first] + done - ends[first], region[2 * last] + until - ends[last]
        yield (start, *region[2 * first + 1 : 2 * last + 1], end), until - done
        done = until


def union(*regions: Region) -> Region:
    return from_intervals(span for region in regions for span in intervals(region))


def intersection(a: Region, b: Region) -> Region:
    if len(a) > len(b):
        a, b = b, a
    bounds: list[int] = []
    for start, end in intervals(a):
        first, last = bisect_right(b, start), bisect_left(b, end)
        # An odd count of bounds before a position means that the position lies inside b.
        if first % 2:
            bounds.append(start)
        bounds += b[first:last]
        if last % 2:
            bounds.append(end)
    return tuple(bounds)


def difference(a: Region, b: Region) -> Region:
    if not a or not b:
        return a
    return intersection(a, (min(a[0], b[0]) - 1, *b, max(a[-1], b[-1]) + 1))
