"""Lossless filters: each word becomes its difference from a prediction, sorted into byte planes.

All arithmetic is on unsigned integers and wraps around, so any bytes survive any filter, and every
machine predicts alike. Floats are predicted through their bit patterns, which rise with them.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from outboard.protocol.planes import Bytes
from outboard.protocol.records import Filter

Words = NDArray[Any]

_PYRAMID_LEVELS = 3


def plane_sizes(filter: Filter, size: int) -> list[int]:
    """One plane for each byte of a pixel, and one for the bytes past the last whole row."""
    _, rows, row = _shape(filter, size)
    pixel = filter.width * filter.lanes
    return [rows * row] * pixel + [size - rows * row * pixel]


def apply(filter: Filter, data: Bytes, base: Bytes | None) -> list[Bytes]:
    image = _image(filter, data)
    if filter.temporal and base:
        image = image - _image(filter, base)
    image = np.ascontiguousarray(image)
    if filter.pyramid:
        image = _descend(image, _PYRAMID_LEVELS)
    else:
        for _ in range(filter.down):
            image = _differences(image)
    errors = image.reshape(filter.lanes, -1)
    for _ in range(filter.across):
        errors = _differences(errors)
    if filter.colour and filter.lanes > 1:
        errors = errors.copy()
        errors[0:3:2] -= errors[1:2]
    if _is_signed(filter):
        errors = (errors << 1) ^ -(errors >> (8 * filter.width - 1))
    split = errors.view(np.uint8).reshape(filter.lanes, -1, filter.width)
    planes = [np.ascontiguousarray(plane).data for lane in split for plane in lane.T]
    return [*planes, data[errors.nbytes :]]


def undo(filter: Filter, planes: Sequence[bytes], base: Bytes | None, target: memoryview) -> None:
    lanes, width = filter.lanes, filter.width
    joined = np.empty((lanes, len(planes[0]), width), np.uint8)
    for index, plane in enumerate(planes[:-1]):
        joined[index // width, :, index % width] = np.frombuffer(plane, np.uint8)
    errors: Words = joined.view(f"<u{width}").reshape(lanes, -1)
    if _is_signed(filter):
        errors = (errors >> 1) ^ -(errors & 1)
    if filter.colour and filter.lanes > 1:
        errors[0:3:2] += errors[1:2]
    for _ in range(filter.across):
        errors = errors.cumsum(1, errors.dtype)
    shape = _shape(filter, len(target))
    if filter.pyramid:
        image = _ascend(errors, shape, _PYRAMID_LEVELS)
    else:
        image = errors.reshape(shape)
        for _ in range(filter.down):
            _sum_down(image)
    if filter.temporal and base:
        image += _image(filter, base)
    for lane, values in zip(_image(filter, target), image, strict=True):
        lane[...] = values
    target[errors.nbytes :] = planes[-1]


def _shape(filter: Filter, size: int) -> tuple[int, int, int]:
    pixels = size // (filter.width * filter.lanes)
    row = filter.row if 0 < filter.row <= pixels else max(pixels, 1)
    return filter.lanes, pixels // row, row


def _image(filter: Filter, data: Bytes) -> Words:
    """A view by lane, row and column."""
    lanes, rows, row = _shape(filter, len(data))
    words = np.frombuffer(data, f"<u{filter.width}", lanes * rows * row)
    return words.reshape(rows, row, lanes).transpose(2, 0, 1)


def _is_signed(filter: Filter) -> bool:
    """Whether small negative errors must be folded in, to leave the upper planes empty."""
    predicted = filter.across or filter.down or filter.pyramid or filter.temporal
    return filter.width > 1 and bool(predicted)


def _differences(values: Words) -> Words:
    result = np.empty_like(values)
    result[:, :1] = values[:, :1]
    np.subtract(values[:, 1:], values[:, :-1], out=result[:, 1:])
    return result


def _sum_down(image: Words) -> None:
    if image.shape[2] < 128:
        image.cumsum(1, image.dtype, out=image)
        return
    # Several times as fast as cumsum, which walks each column in turn.
    for above, row in pairwise(image.transpose(1, 0, 2)):
        row += above


# A predictor that looks left and up must be undone pixel by pixel. The pyramid is undone in a few
# steps over whole arrays instead, and sees all round each pixel: every other row and column make
# a smaller image, from which the other three quarters are predicted.


def _descend(image: Words, levels: int) -> Words:
    lanes = len(image)
    if not levels or min(image.shape[1:]) < 4:
        return _differences(image.reshape(lanes, -1))
    coarse = np.ascontiguousarray(image[:, ::2, ::2])
    errors = [quarter - guess for quarter, guess in _quarters(image, coarse)]
    parts = [_descend(coarse, levels - 1), *errors]
    return np.concatenate([part.reshape(lanes, -1) for part in parts], 1)


def _ascend(errors: Words, shape: tuple[int, int, int], levels: int) -> Words:
    lanes, rows, row = shape
    if not levels or min(rows, row) < 4:
        return errors.cumsum(1, errors.dtype).reshape(shape)
    half = (lanes, (rows + 1) // 2, (row + 1) // 2)
    start = half[1] * half[2]
    image = np.empty(shape, errors.dtype)
    image[:, ::2, ::2] = coarse = _ascend(errors[:, :start], half, levels - 1)
    for quarter, guess in _quarters(image, coarse):
        end = start + quarter[0].size
        guess += errors[:, start:end].reshape(guess.shape)
        quarter[...] = guess
        start = end
    return image


def _quarters(image: Words, coarse: Words) -> Iterator[tuple[Words, Words]]:
    """Views of the other quarters, each with its prediction. Fill each before taking the next."""
    tall, wide = coarse.shape[1:]
    short, narrow = image.shape[1] // 2, image.shape[2] // 2
    around = _bordered(coarse)[:, 1:, 1:]
    centres = image[:, 1::2, 1::2]
    upper, lower = around[:, :short], around[:, 1 : short + 1]
    left, right = slice(narrow), slice(1, narrow + 1)
    yield centres, _median(upper[..., left], lower[..., right], upper[..., right], lower[..., left])
    known = _bordered(centres)
    above, below = known[:, :tall, right], known[:, 1 : tall + 1, right]
    yield (
        image[:, ::2, 1::2],
        _median(around[:, :tall, left], around[:, :tall, right], above, below),
    )
    before, after = known[:, 1:-1, :wide], known[:, 1:-1, 1 : wide + 1]
    yield image[:, 1::2, ::2], _median(upper[..., :wide], lower[..., :wide], before, after)


def _bordered(image: Words) -> Words:
    lanes, rows, row = image.shape
    result = np.empty((lanes, rows + 2, row + 2), image.dtype)
    result[:, 1:-1, 1:-1] = image
    result[:, 0], result[:, -1] = result[:, 1], result[:, -2]
    result[..., 0], result[..., -1] = result[..., 1], result[..., -2]
    return result


def _median(a: Words, b: Words, c: Words, d: Words) -> Words:
    """The mean of the middle two: nearly as good as the mean in noise, and better at edges."""
    one = np.minimum(np.maximum(a, b), np.maximum(c, d))
    other = np.maximum(np.minimum(a, b), np.minimum(c, d))
    middle: Words = (one | other) - ((one ^ other) >> 1)
    return middle
