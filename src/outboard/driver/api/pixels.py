"""Commands on images. Pixels are packed bytes, so each is a command on a rectangle of a buffer."""

from functools import partial

from outboard.cl import constants as cl
from outboard.cl.formats import pixel
from outboard.coherence.region import from_box
from outboard.driver import host
from outboard.driver.api.base import Handles, Triple, entry, given, require
from outboard.driver.api.buffer import buffer_of, packed
from outboard.driver.api.image import as_image, host_pitches, slice_pitch_of
from outboard.driver.api.memory import (
    NO_HOST_READS,
    NO_HOST_WRITES,
    copying,
    memory_of,
    submit_map,
)
from outboard.driver.api.queue import submit
from outboard.driver.objects.event import Event
from outboard.driver.objects.memory import Image
from outboard.driver.objects.queue import queues
from outboard.driver.objects.transfer import Transfer
from outboard.driver.pool import pool
from outboard.engine.events import Fill
from outboard.protocol.messages import Box, Shape


def _place(image: Image, origin: Triple | None, region: Triple | None) -> tuple[Box, Shape]:
    origin, region = given(origin), given(region)
    for start, count, limit in zip(origin, region, image.layout.extent, strict=True):
        require(count and start + count <= limit)
    return image.box(origin), image.layout.shape(region)


def _declare_transfer(verb: str, forbidden: int, kind: int) -> None:
    move = Transfer.read if verb == "Read" else Transfer.write

    @entry(f"clEnqueue{verb}Image")
    def enqueue(
        queue_handle: int,
        handle: int,
        blocking: int,
        origin: Triple | None,
        region: Triple | None,
        row_pitch: int,
        slice_pitch: int,
        address: int,
        waits: Handles,
        event: int,
    ) -> None:
        queue = queues[queue_handle]
        image = as_image(memory_of(queue, handle, forbidden))
        box, shape = _place(image, origin, region)
        pitches = host_pitches(
            image.layout, given(region), row_pitch, slice_pitch, cl.INVALID_VALUE
        )
        transfer = Transfer.of_boxes(image.storage, box, (given(address), *pitches), shape)
        submit(queue, kind, partial(move, transfer), (image,), waits, event, blocking)


_declare_transfer("Read", NO_HOST_READS, cl.COMMAND_READ_IMAGE)
_declare_transfer("Write", NO_HOST_WRITES, cl.COMMAND_WRITE_IMAGE)


@entry("clEnqueueCopyImage")
def enqueue_copy(
    queue_handle: int,
    source_handle: int,
    target_handle: int,
    source_origin: Triple | None,
    target_origin: Triple | None,
    region: Triple | None,
    waits: Handles,
    event: int,
) -> None:
    queue = queues[queue_handle]
    source = as_image(memory_of(queue, source_handle))
    target = as_image(memory_of(queue, target_handle))
    formats = {(image.layout.order, image.layout.channel_type) for image in (source, target)}
    require(len(formats) == 1, cl.IMAGE_FORMAT_MISMATCH)
    source_box, shape = _place(source, source_origin, region)
    target_box, _ = _place(target, target_origin, region)
    action = copying(source, target, source_box, target_box, shape)
    submit(queue, cl.COMMAND_COPY_IMAGE, action, (source, target), waits, event)


@entry("clEnqueueCopyImageToBuffer")
def enqueue_copy_to_buffer(
    queue_handle: int,
    image_handle: int,
    buffer_handle: int,
    origin: Triple | None,
    region: Triple | None,
    offset: int,
    waits: Handles,
    event: int,
) -> None:
    queue = queues[queue_handle]
    image, buffer = as_image(memory_of(queue, image_handle)), buffer_of(queue, buffer_handle)
    require(image.parent is not buffer, cl.INVALID_MEM_OBJECT)
    box, shape = _place(image, origin, region)
    action = copying(image, buffer, box, packed(buffer, offset, shape), shape)
    submit(queue, cl.COMMAND_COPY_IMAGE_TO_BUFFER, action, (image, buffer), waits, event)


@entry("clEnqueueCopyBufferToImage")
def enqueue_copy_from_buffer(
    queue_handle: int,
    buffer_handle: int,
    image_handle: int,
    offset: int,
    origin: Triple | None,
    region: Triple | None,
    waits: Handles,
    event: int,
) -> None:
    queue = queues[queue_handle]
    buffer, image = buffer_of(queue, buffer_handle), as_image(memory_of(queue, image_handle))
    require(image.parent is not buffer, cl.INVALID_MEM_OBJECT)
    box, shape = _place(image, origin, region)
    action = copying(buffer, image, packed(buffer, offset, shape), box, shape)
    submit(queue, cl.COMMAND_COPY_BUFFER_TO_IMAGE, action, (buffer, image), waits, event)


@entry("clEnqueueFillImage")
def enqueue_fill(
    queue_handle: int,
    handle: int,
    colour_address: int,
    origin: Triple | None,
    region: Triple | None,
    waits: Handles,
    event_address: int,
) -> None:
    queue = queues[queue_handle]
    image = as_image(memory_of(queue, handle))
    box, shape = _place(image, origin, region)
    order, channel_type = image.layout.order, image.layout.channel_type
    colour = bytes(host.view(given(colour_address), 4 if order == cl.DEPTH else 16))
    pattern = pixel(order, channel_type, colour.ljust(16, b"\0"))
    filled = from_box(box, shape)

    def fill(event: Event) -> bool:
        if len(filled) == 2 and len(pattern).bit_count() == 1:
            pool.give(Fill(image.storage, filled[0], filled[1], pattern, event))
            return False
        count = shape[0] * shape[1] * shape[2] // len(pattern)
        pool.write(image.storage, filled, memoryview(pattern * count))
        return True

    submit(queue, cl.COMMAND_FILL_IMAGE, fill, (image,), waits, event_address)


@entry("clEnqueueMapImage")
def enqueue_map(
    queue_handle: int,
    handle: int,
    blocking: int,
    flags: int,
    origin: Triple | None,
    region: Triple | None,
    row_pitch: int,
    slice_pitch: int,
    waits: Handles,
    event: int,
) -> int:
    queue = queues[queue_handle]
    image = as_image(memory_of(queue, handle))
    box, shape = _place(image, origin, region)
    require(row_pitch and (slice_pitch or not slice_pitch_of(image)))
    host.write(row_pitch, host.word(image.host_pitches[0]))
    host.write(slice_pitch, host.word(slice_pitch_of(image)))
    host_box = image.layout.box(given(origin), image.host_pitches, image.mirror())
    transfer = Transfer.of_boxes(image.storage, box, host_box, shape)
    return submit_map(queue, cl.COMMAND_MAP_IMAGE, image, flags, transfer, waits, event, blocking)
