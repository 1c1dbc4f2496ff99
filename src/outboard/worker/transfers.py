"""Moving bytes into, out of and between buffers. Each function returns its last event."""

import math
import operator
from collections.abc import Iterator
from contextlib import contextmanager

from outboard.cl import constants as c
from outboard.coherence import region as regions
from outboard.config.limits import REGION_INTERVALS
from outboard.protocol.messages import Box, Copy, Fill, Region, Shape
from outboard.worker.memory import Buffer, Memory
from outboard.worker.native import Native, Refusal, native

Bytes = bytes | bytearray | memoryview

_MOST_RECTANGLES = 32
"""Past this many, one mapping and a copy for each interval beat a command for each rectangle."""

_ORIGIN = (0, 0, 0)
_write, _read = native._enqueue_write_buffer, native._enqueue_read_buffer


def write(memory: Memory, number: int, region: Region, data: Bytes) -> Native:
    if len(region) != 2:
        return _scattered(memory, number, region, memoryview(data), writing=True)
    start, end = region
    if len(data) != end - start:
        raise Refusal(c.INVALID_VALUE, "a write's bytes do not match its region")
    buffer = _overwritten(memory, number, start, end)
    event = _write(memory.queue, buffer.native, data, start, None, False)
    if end > buffer.defined:
        buffer.defined = end
    return event


def read(memory: Memory, number: int, region: Region, into: Bytes) -> Native:
    if len(region) != 2:
        return _scattered(memory, number, region, memoryview(into), writing=False)
    start, end = region
    if len(into) != end - start:
        raise Refusal(c.INVALID_VALUE, "a read's room does not match its region")
    return _read(memory.queue, memory.use(number, start, end).native, into, start, None, False)


def fill(memory: Memory, command: Fill) -> Native:
    start, end, pattern = command.start, command.end, command.pattern
    buffer = _overwritten(memory, command.buffer, start, end)
    event = native._enqueue_fill_buffer(memory.queue, buffer.native, pattern, start, end - start)
    buffer.defined = max(buffer.defined, end)
    return event


def copy(memory: Memory, command: Copy) -> Native:
    shape, source_box, target_box = command.shape, command.source_box, command.target_box
    if min(shape) < 1 or min(*source_box, *target_box) < 0:
        raise Refusal(c.INVALID_VALUE, "a copy has an empty shape or a negative pitch")
    source = memory.use(command.source, source_box[0], _end(source_box, shape)).native
    start, end = target_box[0], _end(target_box, shape)
    if _is_dense(target_box, shape):
        target = _overwritten(memory, command.target, start, end)
    else:
        target = memory.use(command.target, start, end)
        target.fresh.clear()
    if source is target.native:
        # Within one buffer, drivers refuse pitches that differ and disagree on what overlaps.
        packed, scratch = (0, shape[0], shape[0] * shape[1]), memory.scratch(math.prod(shape))
        _copy(memory.queue, source, scratch, source_box, packed, shape)
        source, source_box = scratch, packed
    event = _copy(memory.queue, source, target.native, source_box, target_box, shape)
    target.defined = max(target.defined, end)
    return event


def rectangles(region: Region, size: int) -> list[tuple[int, int, int, int]]:
    """A region as runs of equal, evenly spaced intervals: start, width, rows, pitch.

    NVIDIA's driver wants a whole pitch for each row, the last too, within the buffer's `size`.
    """
    if len(region) > 2:
        first, width, pitch = region[0], region[1] - region[0], region[2] - region[0]
        rows = len(region) // 2
        if first + rows * pitch <= size and region == regions.from_box(
            (first, pitch, 0), (width, rows, 1)
        ):
            return [(first, width, rows, pitch)]
    runs: list[tuple[int, int, int, int]] = []
    for start, end in regions.intervals(region):
        if runs:
            first, width, rows, pitch = runs[-1]
            if rows == 1:
                pitch = start - first
            if end - start == width and start == first + rows * pitch <= first + size - pitch:
                runs[-1] = (first, width, rows + 1, pitch)
                continue
        runs.append((start, end - start, 1, end - start))
    return runs


def _overwritten(memory: Memory, number: int, start: int, end: int) -> Buffer:
    """A buffer about to get these bytes. Filling a new one from its start needs no zeros."""
    buffer = memory.find(number, start, end)
    if start > buffer.defined:
        memory.zero(buffer)
    if buffer.fresh:
        buffer.fresh.clear()
    return buffer


def _scattered(
    memory: Memory, number: int, region: Region, host: memoryview, *, writing: bool
) -> Native:
    if len(region) > 2 * REGION_INTERVALS:
        raise Refusal(
            c.INVALID_VALUE, f"a region is past the limit of {REGION_INTERVALS} intervals"
        )
    rising = all(map(operator.lt, region, region[1:]))
    if len(region) % 2 or not rising or regions.size(region) != len(host):
        raise Refusal(c.INVALID_VALUE, "a region is malformed, or does not match its bytes")
    if not region:
        return native._enqueue_marker_with_wait_list(memory.queue)
    buffer = memory.use(number, region[0], region[-1])
    if writing:
        buffer.fresh.clear()

    runs, at = rectangles(region, buffer.size), 0
    if len(runs) > _MOST_RECTANGLES:
        with _mapped(memory.queue, buffer, region, writing) as device:
            for start, end in regions.intervals(region):
                there = slice(start - region[0], end - region[0])
                here = slice(at, at := at + end - start)
                if writing:
                    device[there] = host[here]
                else:
                    host[here] = device[there]
        return native._enqueue_marker_with_wait_list(memory.queue)

    move = native._enqueue_write_buffer_rect if writing else native._enqueue_read_buffer_rect
    events = []  # Dropping a transfer's event waits for it, so all are enqueued first.
    for start, width, rows, pitch in runs:
        part = host[at : (at := at + width * rows)]
        place = ((start, 0, 0), _ORIGIN, (width, rows, 1), (pitch, 0), (width, 0))
        events.append(move(memory.queue, buffer.native, part, *place, None, False))
    return events[-1]


@contextmanager
def _mapped(queue: Native, buffer: Buffer, region: Region, writing: bool) -> Iterator[memoryview]:
    flags, size = c.MAP_WRITE if writing else c.MAP_READ, region[-1] - region[0]
    array, _ = native.enqueue_map_buffer(queue, buffer.native, flags, region[0], (size,), "u1")
    try:
        yield memoryview(array)
    finally:
        array.base.release(queue)


def _copy(queue: Native, source: Native, target: Native, a: Box, b: Box, shape: Shape) -> Native:
    if _is_dense(a, shape) and _is_dense(b, shape):
        return native._enqueue_copy_buffer(queue, source, target, math.prod(shape), a[0], b[0])
    axis = 2 if shape[2] > 1 else 1
    count = shape[axis]
    if count * a[axis] > source.size or count * b[axis] > target.size:
        # As in `rectangles`: the last row or slice goes by itself.
        _copy(queue, source, target, a, b, _resized(shape, axis, count - 1))
        a, b = ((box[0] + (count - 1) * box[axis], box[1], box[2]) for box in (a, b))
        return _copy(queue, source, target, a, b, _resized(shape, axis, 1))
    origins = (a[0], 0, 0), (b[0], 0, 0)
    pitches = _pitches(a, shape), _pitches(b, shape)
    return native._enqueue_copy_buffer_rect(queue, source, target, *origins, shape, *pitches)


def _resized(shape: Shape, axis: int, count: int) -> Shape:
    return (shape[0], count, shape[2]) if axis == 1 else (shape[0], shape[1], count)


def _pitches(box: Box, shape: Shape) -> tuple[int, int]:
    """Drivers check even a pitch that the shape never uses, so those are made harmless."""
    _, rows, slices = shape
    row_pitch = box[1] if rows > 1 else box[2] if slices > 1 else 0
    return row_pitch, box[2] if slices > 1 else 0


def _is_dense(box: Box, shape: Shape) -> bool:
    width, rows, slices = shape
    return (rows == 1 or box[1] == width) and (slices == 1 or box[2] == width * rows)


def _end(box: Box, shape: Shape) -> int:
    return box[0] + (shape[2] - 1) * box[2] + (shape[1] - 1) * box[1] + shape[0]
