"""A session's buffers, and the sub-buffers and images that kernels see of them."""

import math
import time
from collections import deque

from outboard.cl import constants as c
from outboard.config.limits import MIB
from outboard.protocol.messages import Argument, BufferArgument, ImageArgument
from outboard.worker.native import Native, Refusal, native

_SPARE_BUFFERS, _SPARE_BYTES = 32, 256 * MIB
_SPARE_SECONDS = 1.0
_VIEWS = 256
_SMALLEST_CHARGE = 1024
"""What a driver's own record of a buffer costs, roughly."""

_ORIGIN = (0, 0, 0)
_ARRAY_AXIS = {c.MEM_OBJECT_IMAGE1D_ARRAY: 1, c.MEM_OBJECT_IMAGE2D_ARRAY: 2}
_BY_WAY_OF_THE_HOST = c.MEM_OBJECT_IMAGE1D_ARRAY
"""NVIDIA's driver copies only the first layer of these between an image and a buffer."""


class Binding:
    """The arguments that a kernel's driver object has now."""

    __slots__ = ("arguments", "stale")

    def __init__(self) -> None:
        self.arguments: tuple[Argument, ...] | None = None
        self.stale: set[int] = set()
        """Buffers whose objects have gone since, so that they must be set again."""


class Buffer:
    __slots__ = ("bindings", "charge", "defined", "freed", "fresh", "native", "size", "views")

    def __init__(self, memory: Native, size: int) -> None:
        self.native = memory
        self.size = size
        self.charge = max(size, _SMALLEST_CHARGE)
        self.freed = 0.0
        self.defined = 0
        """Bytes from here on hold whatever was there before, and must be zeroed before use."""
        self.views: dict[BufferArgument | ImageArgument, Native] = {}
        self.fresh: set[ImageArgument] = set()
        """The images that hold what the buffer holds."""
        self.bindings: set[Binding] = set()
        """The kernels that have had it, or a view of it, as an argument."""


class Memory:
    def __init__(self, queue: Native, limit: int | None) -> None:
        self.queue = queue
        self.context = queue.context
        self.has_images = False
        self._buffers: dict[int, Buffer] = {}
        self._refused: dict[int, int] = {}
        """The sizes of buffers that there was no room for. Each use tries again."""
        self._spare: deque[Buffer] = deque()
        self._limit = math.inf if limit is None else limit
        self._capacity = queue.device.global_mem_size
        self._used = 0
        self._lingering = 0
        """Bytes that were freed, but that spares or queued commands may still hold."""

    def allocate(self, number: int, size: int) -> None:
        if number in self._buffers or size <= 0:
            raise Refusal(c.INVALID_VALUE, f"buffer {number} exists already, or has no size")
        if size > self._capacity:  # NVIDIA's driver would object only at the first use.
            raise Refusal(c.INVALID_BUFFER_SIZE, f"{size} bytes are more than the device has")
        self._refused[number] = size
        spare = next((buffer for buffer in self._spare if buffer.size == size), None)
        if spare:
            self._spare.remove(spare)
            self._lingering -= spare.charge
        buffer = Buffer(spare and spare.native, size)
        self._reserve(buffer.charge)
        buffer.native = buffer.native or native.Buffer(self.context, c.MEM_READ_WRITE, size)
        self._used += buffer.charge
        self._buffers[number] = buffer
        del self._refused[number]

    def free(self, number: int) -> None:
        if self._refused.pop(number, None):
            return
        buffer = self.find(number, 0, 0)
        del self._buffers[number]
        self._drop_views(number, buffer)
        self._used -= buffer.charge
        self._lingering += buffer.charge
        # Programs free and allocate the same sizes for each frame, and new pages are slow.
        buffer.freed = time.monotonic()
        self._spare.append(buffer)
        while len(self._spare) > _SPARE_BUFFERS or self._spare_bytes() > _SPARE_BYTES:
            self._spare.popleft()

    def expire_spares(self) -> float:
        """Free those that no new buffer has wanted. Returns the seconds until the next is due."""
        while self._spare:
            if (left := self._spare[0].freed + _SPARE_SECONDS - time.monotonic()) > 0:
                return left
            self._spare.popleft()
        return math.inf

    def drop_spares(self) -> bool:
        """True if there were any."""
        any_held = bool(self._spare)
        self._spare.clear()
        return any_held

    @property
    def wanted(self) -> int:
        """The sizes of all the buffers that the client has asked for, together."""
        return sum(self.sizes().values())

    def sizes(self) -> dict[int, int]:
        """Of those buffers, by number."""
        return {number: buffer.size for number, buffer in self._buffers.items()} | self._refused

    def find(self, number: int, start: int, end: int) -> Buffer:
        buffer = self._buffers.get(number)
        if buffer is None and number in self._refused:
            self.allocate(number, self._refused[number])
            buffer = self._buffers[number]
        if buffer is None:
            raise Refusal(c.INVALID_MEM_OBJECT, f"there is no buffer {number}")
        if not 0 <= start <= end <= buffer.size:
            raise Refusal(c.INVALID_VALUE, f"bytes {start} to {end} lie outside buffer {number}")
        return buffer

    def use(self, number: int, start: int, end: int) -> Buffer:
        """A buffer with all of its bytes defined."""
        buffer = self.find(number, start, end)
        if buffer.defined < buffer.size:
            self.zero(buffer)
        return buffer

    def zero(self, buffer: Buffer) -> None:
        start, size = buffer.defined, buffer.size - buffer.defined
        pattern = bytes(math.gcd(start, size, 16))
        native._enqueue_fill_buffer(self.queue, buffer.native, pattern, start, size)
        buffer.defined = buffer.size

    def scratch(self, size: int) -> Native:
        """A buffer that lasts only as long as the commands that use it."""
        self._reserve(size)
        self._lingering += size
        return native.Buffer(self.context, c.MEM_READ_WRITE, size)

    def view(self, buffer: Buffer, argument: BufferArgument | ImageArgument) -> Native:
        """What to give the driver for this argument. An image's pixels come with `load`."""
        if type(argument) is BufferArgument and argument.start == 0:
            return buffer.native
        view = buffer.views.get(argument)
        if view is None:
            size = argument.end - argument.start
            if isinstance(argument, BufferArgument):
                view = buffer.native.get_sub_region(argument.start, size)
            else:
                self._reserve(size)
                view, self.has_images = self._image(buffer, argument), True
                self._used += size
                buffer.charge += size
            buffer.views[argument] = view
        return view

    def trim(self, number: int, buffer: Buffer) -> None:
        """Keep a program that makes ever new sub-buffers from growing the worker."""
        if len(buffer.views) > _VIEWS:
            self._drop_views(number, buffer)

    def load(self, buffer: Buffer, image: ImageArgument) -> None:
        if image in buffer.fresh or image.image_type == c.MEM_OBJECT_IMAGE1D_BUFFER:
            return
        queue, view = self.queue, buffer.views[image]
        if image.image_type == _BY_WAY_OF_THE_HOST:
            pixels = _pixels(view, image)
            native._enqueue_read_buffer(queue, buffer.native, pixels, image.start)
            native._enqueue_write_image(queue, view, _ORIGIN, image.extent, pixels)
        elif image.row_pitch:
            packed, shape = self._packed(view, image)
            start, pitches = (image.start, 0, 0), (image.row_pitch, 0)
            native._enqueue_copy_buffer_rect(
                queue, buffer.native, packed, start, _ORIGIN, shape, pitches, None
            )
            native._enqueue_copy_buffer_to_image(queue, packed, view, 0, _ORIGIN, image.extent)
        else:
            native._enqueue_copy_buffer_to_image(
                queue, buffer.native, view, image.start, _ORIGIN, image.extent
            )
        buffer.fresh.add(image)

    def store(self, buffer: Buffer, image: ImageArgument) -> None:
        buffer.fresh.clear()
        if image.image_type == c.MEM_OBJECT_IMAGE1D_BUFFER:
            return
        queue, view = self.queue, buffer.views[image]
        if image.image_type == _BY_WAY_OF_THE_HOST:
            pixels = _pixels(view, image)
            native._enqueue_read_image(queue, view, _ORIGIN, image.extent, pixels)
            native._enqueue_write_buffer(queue, buffer.native, pixels, image.start)
        elif image.row_pitch:
            packed, shape = self._packed(view, image)
            start, pitches = (image.start, 0, 0), (image.row_pitch, 0)
            native._enqueue_copy_image_to_buffer(queue, view, packed, _ORIGIN, image.extent, 0)
            native._enqueue_copy_buffer_rect(
                queue, packed, buffer.native, _ORIGIN, start, shape, None, pitches
            )
        else:
            native._enqueue_copy_image_to_buffer(
                queue, view, buffer.native, _ORIGIN, image.extent, image.start
            )
        buffer.fresh.add(image)

    def _packed(self, view: Native, image: ImageArgument) -> tuple[Native, tuple[int, int, int]]:
        """Room for a 2D image's rows without their padding, and their shape in bytes."""
        row = image.extent[0] * view.get_image_info(c.IMAGE_ELEMENT_SIZE)
        return self.scratch(row * image.extent[1]), (row, image.extent[1], 1)

    def _image(self, buffer: Buffer, image: ImageArgument) -> Native:
        form = native.ImageFormat(image.order, image.channel_type)
        # An image that is larger than its bytes would escape the limit on memory.
        if not 0 < math.prod(image.extent) <= image.end - image.start:
            raise Refusal(c.INVALID_IMAGE_SIZE, "an image does not fit its bytes")
        descriptor = native.ImageDescriptor()
        descriptor.image_type = image.image_type
        axis = _ARRAY_AXIS.get(image.image_type)
        descriptor.shape = image.extent[:axis]
        descriptor.array_size = image.extent[axis] if axis else 0
        descriptor.pitches = (0, 0)
        if image.image_type == c.MEM_OBJECT_IMAGE1D_BUFFER:
            descriptor.buffer = self.view(
                buffer, BufferArgument(image.buffer, image.start, image.end)
            )
        made = native.Image.__new__(native.Image)
        native.Image._custom_init(made, self.context, c.MEM_READ_WRITE, form, descriptor, None)
        return made

    def _drop_views(self, number: int, buffer: Buffer) -> None:
        images = sum(view.end - view.start for view in buffer.views if type(view) is ImageArgument)
        buffer.charge -= images
        self._used -= images
        self._lingering += images
        buffer.views.clear()
        buffer.fresh.clear()
        for binding in buffer.bindings:
            binding.stale.add(number)
            if len(binding.stale) > _VIEWS:  # A kernel that is no longer launched.
                binding.arguments = None
                binding.stale.clear()
        buffer.bindings.clear()

    def _reserve(self, size: int) -> None:
        if self._used + size > self._limit:
            reason = f"this would pass the session's limit on memory, {self._limit} bytes"
            raise Refusal(c.MEM_OBJECT_ALLOCATION_FAILURE, reason)
        if self._used + self._lingering + size > self._limit:
            self._spare.clear()
            self.queue.finish()
            self._lingering = 0

    def _spare_bytes(self) -> int:
        return sum(buffer.size for buffer in self._spare)


def _pixels(view: Native, image: ImageArgument) -> bytearray:
    """Sized by the driver's own count, since it is the driver that will read or write them."""
    return bytearray(math.prod(image.extent) * view.get_image_info(c.IMAGE_ELEMENT_SIZE))
