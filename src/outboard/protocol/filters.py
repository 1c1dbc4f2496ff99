"""Lossless filters: each word becomes its difference from a prediction, sorted into byte planes.

All arithmetic is on unsigned integers and wraps around, so any bytes survive any filter, and every
machine predicts alike. Floats are predicted through their bit patterns, which rise with them.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from outboard.protocol.planes import Bytes
from outboard.protocol.records import Filter

Words = NDArray[Any]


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
    image = errors.reshape(_shape(filter, len(target)))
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
    predicted = filter.across or filter.down or filter.temporal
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
