"""Buffers and sub-buffers."""

from functools import partial

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.driver import host
from outboard.driver.api.base import Handles, Triple, entry, given, require
from outboard.driver.api.memory import (
    NO_HOST_READS,
    NO_HOST_WRITES,
    check_flags,
    check_host_pointer,
    copying,
    inherit,
    memory_of,
    no_properties,
    publish,
    submit_map,
)
from outboard.driver.api.queue import submit
from outboard.driver.objects.context import contexts
from outboard.driver.objects.device import device
from outboard.driver.objects.event import Event
from outboard.driver.objects.memory import Image, Memory, memories
from outboard.driver.objects.queue import Queue, queues
from outboard.driver.objects.transfer import Transfer
from outboard.driver.pool import pool
from outboard.engine.events import Fill
from outboard.protocol.messages import Box, Shape

_PATTERN_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)


def buffer_of(queue: Queue, handle: int, end: int = 0, forbidden: int = 0) -> Memory:
    """A buffer for a command that reaches as far as byte `end`."""
    buffer = memory_of(queue, handle, forbidden)
    if type(buffer) is Image:
        raise CLError(cl.INVALID_MEM_OBJECT)
    if end > buffer.size:
        raise CLError(cl.INVALID_VALUE)
    return buffer


def packed(buffer: Memory, offset: int, shape: Shape) -> Box:
    """A rectangle with no gaps."""
    require(offset + shape[0] * shape[1] * shape[2] <= buffer.size)
    return buffer.start + offset, shape[0], shape[0] * shape[1]


@entry("clCreateBuffer")
def create(context_handle: int, flags: int, size: int, address: int) -> int:
    context = contexts[context_handle]
    check_flags(flags)
    require(0 < size <= device.info["MAX_MEM_ALLOC_SIZE"], cl.INVALID_BUFFER_SIZE)
    check_host_pointer(flags, address)
    buffer = Memory(context, flags or cl.MEM_READ_WRITE, size, address)
    return publish(buffer, Transfer(buffer.storage, 0, size, address) if address else None)


@entry("clCreateBufferWithProperties")
def create_with_properties(context: int, listed: int, flags: int, size: int, address: int) -> int:
    properties = no_properties(listed)
    handle = create(context, flags, size, address)
    memories[handle].properties = properties
    return handle


@entry("clCreateSubBuffer")
def create_sub_buffer(handle: int, flags: int, kind: int, region: int) -> int:
    parent = memories[handle]
    require(not parent.parent and not isinstance(parent, Image), cl.INVALID_MEM_OBJECT)
    flags = inherit(flags, parent)
    require(kind == cl.BUFFER_CREATE_TYPE_REGION and region)
    origin, size = host.read_words(region, 2)
    require(size, cl.INVALID_BUFFER_SIZE)
    require(origin + size <= parent.size)
    require(8 * origin % device.info["MEM_BASE_ADDR_ALIGN"] == 0, cl.MISALIGNED_SUB_BUFFER_OFFSET)
    return publish(Memory(parent.context, flags, size, 0, parent, origin))


def _declare_transfers(verb: str, forbidden: int, kind: int, rect_kind: int) -> None:
    """Reads and writes differ only in direction."""
    move = Transfer.read if verb == "Read" else Transfer.write

    @entry(f"clEnqueue{verb}Buffer")
    def enqueue(
        queue_handle: int,
        handle: int,
        blocking: int,
        offset: int,
        size: int,
        address: int,
        waits: Handles,
        event: int,
    ) -> None:
        queue = queues[queue_handle]
        buffer = buffer_of(queue, handle, offset + size, forbidden)
        if not address:
            raise CLError(cl.INVALID_VALUE)
        transfer = Transfer(buffer.storage, buffer.start + offset, size, address)
        submit(
            queue,
            kind,
            partial(move, transfer) if size else None,
            (buffer,),
            waits,
            event,
            blocking,
        )

    @entry(f"clEnqueue{verb}BufferRect")
    def enqueue_rect(
        queue_handle: int,
        handle: int,
        blocking: int,
        origin: Triple | None,
        host_origin: Triple | None,
        region: Triple | None,
        row_pitch: int,
        slice_pitch: int,
        host_row_pitch: int,
        host_slice_pitch: int,
        address: int,
        waits: Handles,
        event: int,
    ) -> None:
        queue = queues[queue_handle]
        buffer = buffer_of(queue, handle, 0, forbidden)
        shape = given(region)
        box = _box_in(buffer, origin, shape, row_pitch, slice_pitch)
        host_box = _box(given(address), host_origin, shape, host_row_pitch, host_slice_pitch)
        transfer = Transfer.of_boxes(buffer.storage, box, host_box, shape)
        submit(queue, rect_kind, partial(move, transfer), (buffer,), waits, event, blocking)


_declare_transfers("Read", NO_HOST_READS, cl.COMMAND_READ_BUFFER, cl.COMMAND_READ_BUFFER_RECT)
_declare_transfers("Write", NO_HOST_WRITES, cl.COMMAND_WRITE_BUFFER, cl.COMMAND_WRITE_BUFFER_RECT)


@entry("clEnqueueCopyBuffer")
def enqueue_copy(
    queue_handle: int,
    source_handle: int,
    target_handle: int,
    source_offset: int,
    target_offset: int,
    size: int,
    waits: Handles,
    event: int,
) -> None:
    queue = queues[queue_handle]
    source, target = buffer_of(queue, source_handle), buffer_of(queue, target_handle)
    shape = (given(size), 1, 1)
    boxes = packed(source, source_offset, shape), packed(target, target_offset, shape)
    action = copying(source, target, *boxes, shape)
    submit(queue, cl.COMMAND_COPY_BUFFER, action, (source, target), waits, event)


@entry("clEnqueueCopyBufferRect")
def enqueue_copy_rect(
    queue_handle: int,
    source_handle: int,
    target_handle: int,
    source_origin: Triple | None,
    target_origin: Triple | None,
    region: Triple | None,
    source_row_pitch: int,
    source_slice_pitch: int,
    target_row_pitch: int,
    target_slice_pitch: int,
    waits: Handles,
    event: int,
) -> None:
    queue = queues[queue_handle]
    source, target = buffer_of(queue, source_handle), buffer_of(queue, target_handle)
    shape = given(region)
    source_box = _box_in(source, source_origin, shape, source_row_pitch, source_slice_pitch)
    target_box = _box_in(target, target_origin, shape, target_row_pitch, target_slice_pitch)
    if source is target:
        require(source_box[1] == target_box[1] or source_box[2] == target_box[2])
    action = copying(source, target, source_box, target_box, shape)
    submit(queue, cl.COMMAND_COPY_BUFFER_RECT, action, (source, target), waits, event)


@entry("clEnqueueFillBuffer")
def enqueue_fill(
    queue_handle: int,
    handle: int,
    pattern_address: int,
    pattern_size: int,
    offset: int,
    size: int,
    waits: Handles,
    event: int,
) -> None:
    queue = queues[queue_handle]
    buffer = buffer_of(queue, handle, offset + size)
    require(pattern_address and pattern_size in _PATTERN_SIZES)
    require(offset % pattern_size == 0 and size % pattern_size == 0)
    pattern = bytes(host.view(pattern_address, pattern_size))
    start = buffer.start + offset

    def action(command: Event) -> None:
        pool.give(Fill(buffer.storage, start, start + size, pattern, command))

    submit(queue, cl.COMMAND_FILL_BUFFER, action if size else None, (buffer,), waits, event)


@entry("clEnqueueMapBuffer")
def enqueue_map(
    queue_handle: int,
    handle: int,
    blocking: int,
    flags: int,
    offset: int,
    size: int,
    waits: Handles,
    event: int,
) -> int:
    queue = queues[queue_handle]
    buffer = buffer_of(queue, handle, offset + size)
    transfer = Transfer(
        buffer.storage, buffer.start + offset, given(size), buffer.mirror() + offset
    )
    return submit_map(queue, cl.COMMAND_MAP_BUFFER, buffer, flags, transfer, waits, event, blocking)


def _box(start: int, origin: Triple | None, shape: Shape, row_pitch: int, slice_pitch: int) -> Box:
    x, y, z = given(origin)
    require(all(shape))
    row_pitch = row_pitch or shape[0]
    slice_pitch = slice_pitch or shape[1] * row_pitch
    require(row_pitch >= shape[0] and slice_pitch >= shape[1] * row_pitch)
    require(slice_pitch % row_pitch == 0)
    return start + x + y * row_pitch + z * slice_pitch, row_pitch, slice_pitch


def _box_in(buffer: Memory, origin: Triple | None, shape: Shape, row: int, layer: int) -> Box:
    start, row, layer = box = _box(buffer.start, origin, shape, row, layer)
    end = start + shape[0] + (shape[1] - 1) * row + (shape[2] - 1) * layer
    require(end <= buffer.start + buffer.size)
    return box
