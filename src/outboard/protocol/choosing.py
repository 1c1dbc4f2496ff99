"""Finding the filter that gets a payload across soonest, by trying filters on a sample of it.

Nothing says what a buffer holds, so the size of its pixels and the length of its rows are found
from the bytes: each is the distance at which the data is most like itself.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from outboard.protocol import filters
from outboard.protocol.filters import Words
from outboard.protocol.planes import Compressor
from outboard.protocol.records import Filter

_LAYOUTS = {
    1: [Filter(1, 1)],
    2: [Filter(2, 1)],
    3: [Filter(1, 3)],
    4: [Filter(4, 1), Filter(1, 4)],
    6: [Filter(2, 3)],
    8: [Filter(8, 1), Filter(4, 2), Filter(2, 4)],
    12: [Filter(4, 3)],
    16: [Filter(4, 4), Filter(8, 2)],
}
"""By the bytes in a pixel."""

_ROWS = range(16, 4200)
_BANDS, _BAND_ROWS, _BAND_BYTES = 3, 16, 512
_STRIPS, _STRIP_BYTES = 6, 48 * 48
_GOLDEN = (np.arange(1, 4097) * (math.sqrt(5) - 1) / 2) % 1  # Spread evenly, but with no period.


class Coding(NamedTuple):
    filter: Filter | None
    thorough: bool
    ratio: float
    """Bytes out for each byte in."""
    word: int = 1
    """The size of the scalars that the data seems to hold."""

    def cost(self) -> float:
        """Seconds to code and decode one byte on a recent desktop core."""
        nanoseconds = 0.4 + 1.2 * self.ratio + self.thorough * (3 + 30 * self.ratio)
        if filter := self.filter:
            nanoseconds += 0.5 * (filter.width > 1) + 0.5 * (filter.lanes > 1)
            steps = 2.0 * filter.across + 0.7 * filter.down
            nanoseconds += steps / filter.width + 0.1 * (filter.colour + filter.temporal)
        return nanoseconds * 1e-9


class _Trial:
    """Filters compared on one sample."""

    def __init__(
        self, sample: bytes, base: bytes | None, rate: float, compress: Compressor
    ) -> None:
        self._sample, self._base, self._rate, self._compress = sample, base, rate, compress

    def coding(self, filter: Filter | None, *, thorough: bool = False) -> Coding:
        planes = filters.apply(filter, self._sample, self._base) if filter else [self._sample]
        size = sum(len(self._compress(plane, thorough=thorough)) for plane in planes)
        return Coding(filter, thorough, size / len(self._sample))

    def best(self, *codings: Coding) -> Coding:
        return min(codings, key=lambda coding: coding.ratio / self._rate + coding.cost())


def choose(
    data: bytes, base: bytes | None, element: int, rate: float, compress: Compressor
) -> Coding:
    strips = _strips(data)
    trial = _Trial(strips, base and _strips(base), rate, compress)
    # Signed floats are no more alike at their own size than at any other, so they are always tried.
    scalars = [Filter(4), Filter(8), *_LAYOUTS.get(element, [])[:1]]
    layouts = dict.fromkeys(_LAYOUTS[_pixel_size(strips)] + scalars)
    flat = [trial.coding(replace(layout, across=n)) for layout in layouts for n in (0, 1)]
    flat += [
        trial.coding(replace(layout, across=1, colour=True))
        for layout in layouts
        if layout.lanes > 2
    ]
    layout = replace(trial.best(*flat).filter or Filter(), across=0, colour=False)

    candidates = [layout, replace(layout, across=1)]
    if base:
        candidates += [replace(filter, temporal=True) for filter in candidates]
    if row := row_length(data, layout):
        pixel = layout.width * layout.lanes
        tile = min(row, max(64, _BAND_BYTES // pixel))
        shape = (row * pixel, tile * pixel)
        trial = _Trial(
            _tiles(data, *shape, pixel), base and _tiles(base, *shape, pixel), rate, compress
        )
        rows = replace(layout, row=tile)
        candidates.append(replace(rows, across=1, down=1))
        if layout.width > 1:
            candidates.append(replace(rows, across=2, down=2))
        if base and layout.width > 1:
            candidates.append(replace(rows, across=1, down=1, temporal=True))

    best = trial.best(trial.coding(None), *map(trial.coding, candidates))
    if best.filter and layout.lanes >= 3:
        best = trial.best(best, trial.coding(replace(best.filter, colour=True)))
    # Only a slow link can repay a thorough search for matches.
    if best._replace(thorough=True).cost() - best.cost() < best.ratio / 3 / rate:
        thorough = [trial.coding(filter, thorough=True) for filter in {best.filter, None}]
        best = trial.best(best, *thorough)
    # Floats that are mostly zeros show no layout.
    best = best._replace(word=layout.width if best.filter else max(layout.width, 4))
    if best.filter and best.filter.row:
        return best._replace(filter=replace(best.filter, row=row))
    return best


def _strips(data: bytes) -> bytes:
    """Pieces from all over, each starting on a pixel of any size."""
    step = len(data) // _STRIPS // 48 * 48
    if step <= _STRIP_BYTES:
        return data
    starts = range((step - _STRIP_BYTES) // 96 * 48, _STRIPS * step, step)
    return b"".join(data[start : start + _STRIP_BYTES] for start in starts)


def _tiles(data: bytes, row: int, width: int, pixel: int) -> bytes:
    """A few rectangles along the image's diagonal, one above the other."""
    image = np.frombuffer(data, np.uint8, len(data) // row * row).reshape(-1, row)
    tiles = []
    for band in range(_BANDS):
        share = (band + 0.5) / _BANDS
        top, left = int((len(image) - _BAND_ROWS) * share), int((row - width) * share)
        left -= left % pixel
        tiles.append(image[top : top + _BAND_ROWS, left : left + width].tobytes())
    return b"".join(tiles)


def _pixel_size(sample: bytes) -> int:
    values = np.frombuffer(sample, np.uint8)
    unlike = {
        size: int(np.abs((values[size:] - values[:-size]).view(np.int8)).view(np.uint8).sum())
        for size in _LAYOUTS
    }
    return next(size for size in unlike if unlike[size] <= 1.04 * min(unlike.values()))


def row_length(data: bytes, layout: Filter) -> int:
    """Try every length at a few places, then the best lengths at more. 0 if there are no rows."""
    lane = _lane(data, layout)
    longest = min(_ROWS.stop, len(lane) // _BAND_ROWS)
    if longest <= _ROWS.start:
        return 0
    places = (_GOLDEN * (len(lane) - longest)).astype(np.intp)
    few = places[:48]
    windows = np.stack([lane[place + _ROWS.start : place + longest] for place in few])
    first = _unlikeness(windows, lane[few, None])
    lengths = np.argsort(first)[:96] + _ROWS.start
    for count, keep in ((256, 12), (2048, 1)):
        some = places[:count, None]
        scores = _unlikeness(lane[some + lengths], lane[some])
        scores[len(lane) % lengths == 0] *= 0.97  # A whole frame has whole rows.
        lengths = lengths[np.argsort(scores)[:keep]]
    return int(lengths[0]) if scores.min() < 0.9 * np.sort(first)[len(first) // 2] else 0


def _lane(data: bytes, layout: Filter) -> Words:
    words = np.frombuffer(data, f"<u{layout.width}", len(data) // layout.width)
    return words[layout.lanes // 2 :: layout.lanes]


def _unlikeness(there: Words, here: Words) -> Words:
    """For each column. The root keeps a few edges from outweighing all else."""
    distance = (np.maximum(there, here) - np.minimum(there, here)).astype(np.float32)
    result: Words = np.sqrt(distance, out=distance).mean(0)
    return result
