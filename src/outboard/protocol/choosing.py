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
from outboard.protocol.planes import Compressor, rotated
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
_FARTHEST = 12  # Pixels that a picture may move between frames.
_STRIPS, _STRIP_BYTES = 6, 48 * 48
_GOLDEN = (np.arange(1, 4097) * (math.sqrt(5) - 1) / 2) % 1  # Spread evenly, but with no period.


class Choice(NamedTuple):
    filter: Filter | None
    thorough: bool
    ratio: float
    """Bytes out for each byte in."""
    moving: Filter | None = None
    """The pixels and rows of a picture whose `motion` must be found anew for each payload."""

    def cost(self) -> float:
        """Seconds to code and decode one byte on a recent desktop core."""
        nanoseconds = 0.4 + 1.2 * self.ratio + self.thorough * (3 + 30 * self.ratio)
        if filter := self.filter:
            nanoseconds += 0.5 * (filter.width > 1) + 0.5 * (filter.lanes > 1)
            steps = 2.0 * filter.across + 0.7 * filter.down + 1.8 * filter.pyramid
            nanoseconds += steps / filter.width + 0.1 * (filter.colour + filter.temporal)
        return nanoseconds * 1e-9


class _Trial:
    """Filters compared on one sample."""

    def __init__(self, sample: bytes, base: bytes | None, rate: float, squeeze: Compressor) -> None:
        self._sample, self._base, self._rate, self._squeeze = sample, base, rate, squeeze

    def choice(self, filter: Filter | None, *, thorough: bool = False) -> Choice:
        planes = filters.apply(filter, self._sample, self._base) if filter else [self._sample]
        size = sum(len(self._squeeze(plane, thorough=thorough)) for plane in planes)
        return Choice(filter, thorough, size / len(self._sample))

    def best(self, *choices: Choice) -> Choice:
        return min(choices, key=lambda choice: choice.ratio / self._rate + choice.cost())


def choose(
    data: bytes, base: bytes | None, element: int, rate: float, squeeze: Compressor
) -> Choice:
    strips = _strips(data)
    trial = _Trial(strips, base and _strips(base), rate, squeeze)
    # Signed floats are no more alike at their own size than at any other, so they are always tried.
    scalars = [Filter(4), Filter(8), *_LAYOUTS.get(element, [])[:1]]
    layouts = dict.fromkeys(_LAYOUTS[_pixel_size(strips)] + scalars)
    flat = [trial.choice(replace(layout, across=n)) for layout in layouts for n in (0, 1)]
    layout = replace(trial.best(*flat).filter or Filter(), across=0)

    candidates = [layout, replace(layout, across=1)]
    if layout.width > 1:
        candidates.append(replace(layout, across=2))
    if base:
        candidates += [replace(filter, temporal=True) for filter in candidates[:2]]
    moving = None
    if row := _row_length(data, layout):
        grid = replace(layout, row=row)
        if base and (shift := motion(data, base, grid)):
            base, moving = rotated(base, shift), grid
        pixel = layout.width * layout.lanes
        tile = min(row, max(64, _BAND_BYTES // pixel))
        shape = (row * pixel, tile * pixel)
        trial = _Trial(
            _tiles(data, *shape, pixel), base and _tiles(base, *shape, pixel), rate, squeeze
        )
        rows = replace(layout, row=tile)
        candidates += [replace(rows, pyramid=True), replace(rows, across=1, down=1)]
        if layout.width > 1:
            candidates.append(replace(rows, across=2, down=2))
        if base and layout.width > 1:
            candidates.append(replace(rows, across=1, down=1, temporal=True))

    best = trial.best(trial.choice(None), *map(trial.choice, candidates))
    if best.filter and layout.lanes >= 3:
        best = trial.best(best, trial.choice(replace(best.filter, colour=True)))
    # Only a slow link can repay a thorough search for matches.
    if best._replace(thorough=True).cost() - best.cost() < best.ratio / 3 / rate:
        thorough = [trial.choice(filter, thorough=True) for filter in {best.filter, None}]
        best = trial.best(best, *thorough)
    if best.filter and best.filter.temporal:
        best = best._replace(moving=moving)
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


def motion(data: bytes, base: bytes, grid: Filter) -> int:
    """The rotation of `base`, in bytes, that lays its picture over the one in `data`."""
    new, old = _lane(data, grid), _lane(base, grid)
    steps = np.arange(-_FARTHEST, _FARTHEST + 1)
    shifts = (steps[:, None] * grid.row + steps).ravel()
    reach = int(shifts[-1])
    if len(new) <= 2 * reach:
        return 0
    places = (_GOLDEN[:512, None] * (len(new) - 2 * reach)).astype(np.intp) + reach
    for count, keep in ((40, 24), (512, 1)):
        some = places[:count]
        shifts = shifts[np.argsort(_unlikeness(old[some + shifts], new[some]))[:keep]]
    return int(shifts[0]) * grid.width * grid.lanes % len(base)


def _row_length(data: bytes, layout: Filter) -> int:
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
