"""Images: making them, and asking about them."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.cl.formats import pixel_size
from outboard.driver import host
from outboard.driver.api.base import Triple, entry, give_list, given, require, unlocked
from outboard.driver.api.memory import (
    KERNEL_ACCESS,
    check_flags,
    check_host_pointer,
    inherit,
    no_properties,
    publish,
)
from outboard.driver.host import word
from outboard.driver.objects.base import Table
from outboard.driver.objects.context import contexts
from outboard.driver.objects.device import device
from outboard.driver.objects.memory import Image, Layout, Memory, memories
from outboard.driver.objects.transfer import Transfer

_FORMAT = struct.Struct("II")
_DESCRIPTOR = struct.Struct("INNNNNNIIP")


class _Descriptor(NamedTuple):
    image_type: int
    width: int
    height: int
    depth: int
    array_size: int
    row_pitch: int
    slice_pitch: int
    mip_levels: int = 0
    samples: int = 0
    buffer: int = 0


# For each type, its dimensions: the descriptor's field, and the device's limit on it.
_WIDTH, _HEIGHT = ("width", "IMAGE2D_MAX_WIDTH"), ("height", "IMAGE2D_MAX_HEIGHT")
_LAYERS = ("array_size", "IMAGE_MAX_ARRAY_SIZE")
_DIMENSIONS: dict[int, dict[str, str]] = {
    cl.MEM_OBJECT_IMAGE1D: dict([_WIDTH]),
    cl.MEM_OBJECT_IMAGE1D_BUFFER: {"width": "IMAGE_MAX_BUFFER_SIZE"},
    cl.MEM_OBJECT_IMAGE1D_ARRAY: dict([_WIDTH, _LAYERS]),
    cl.MEM_OBJECT_IMAGE2D: dict([_WIDTH, _HEIGHT]),
    cl.MEM_OBJECT_IMAGE2D_ARRAY: dict([_WIDTH, _HEIGHT, _LAYERS]),
    cl.MEM_OBJECT_IMAGE3D: {f: f"IMAGE3D_MAX_{f.upper()}" for f in ("width", "height", "depth")},
}
_RENAMINGS = (
    {cl.sBGRA, cl.BGRA},
    {cl.sRGBA, cl.RGBA},
    {cl.sRGB, cl.RGB},
    {cl.sRGBx, cl.RGBx},
    {cl.DEPTH, cl.R},
)


def host_pitches(
    layout: Layout, region: Triple, row_pitch: int, slice_pitch: int, error: int
) -> tuple[int, int]:
    """What lies between the program's rows, and between its slices, with the defaults filled in."""
    width, rows, slices = layout.shape(region)
    row_pitch = row_pitch or width
    if layout.image_type == cl.MEM_OBJECT_IMAGE1D_ARRAY:
        # Its layers are the rows of a region, but the slice pitch separates them.
        require(row_pitch >= width and (not slice_pitch or slice_pitch >= row_pitch), error)
        row_pitch, slice_pitch = slice_pitch or row_pitch, 0
    require(row_pitch >= width and (slices == 1 or not 0 < slice_pitch < row_pitch * rows), error)
    return row_pitch, max(slice_pitch, row_pitch * rows)


def slice_pitch_of(image: Image) -> int:
    """As OpenCL reports it."""
    if image.layout.image_type == cl.MEM_OBJECT_IMAGE1D_ARRAY:
        return image.host_pitches[0]
    return image.host_pitches[1] if len(_DIMENSIONS[image.layout.image_type]) == 3 else 0


def _buffer_under(image: Image) -> int:
    return image.parent.handle if image.parent and not isinstance(image.parent, Image) else 0


def _dimension(image: Image, field: str) -> bytes:
    sizes = dict(zip(_DIMENSIONS[image.layout.image_type], image.layout.extent, strict=False))
    return word(sizes.get(field, 0))


_ANSWERS: Table[Callable[[Image], bytes]] = Table(
    cl.INVALID_VALUE,
    {
        cl.IMAGE_FORMAT: lambda image: _FORMAT.pack(image.layout.order, image.layout.channel_type),
        cl.IMAGE_ELEMENT_SIZE: lambda image: word(image.layout.pixel_size),
        cl.IMAGE_ROW_PITCH: lambda image: word(image.host_pitches[0]),
        cl.IMAGE_SLICE_PITCH: lambda image: word(slice_pitch_of(image)),
        cl.IMAGE_WIDTH: lambda image: word(image.layout.extent[0]),
        cl.IMAGE_HEIGHT: lambda image: _dimension(image, "height"),
        cl.IMAGE_DEPTH: lambda image: _dimension(image, "depth"),
        cl.IMAGE_ARRAY_SIZE: lambda image: _dimension(image, "array_size"),
        cl.IMAGE_BUFFER: lambda image: word(_buffer_under(image)),
        cl.IMAGE_NUM_MIP_LEVELS: lambda image: host.uint(0),
        cl.IMAGE_NUM_SAMPLES: lambda image: host.uint(0),
    },
)


def as_image(memory: Memory) -> Image:
    if not isinstance(memory, Image):
        raise CLError(cl.INVALID_MEM_OBJECT)
    return memory


@unlocked("clGetImageInfo")
def get_info(handle: int, question: int) -> bytes:
    image = as_image(memories[handle])
    return _ANSWERS[question](image)


@unlocked("clGetSupportedImageFormats")
def get_formats(
    context: int, flags: int, image_type: int, room: int, address: int, count: int
) -> None:
    require(context in contexts, cl.INVALID_CONTEXT)
    check_flags(flags & ~cl.MEM_KERNEL_READ_AND_WRITE)
    require(image_type in _DIMENSIONS and (room or not address))
    give_list([_FORMAT.pack(*pair) for pair in _formats(image_type, flags)], room, address, count)


@entry("clCreateImage")
def create(context: int, flags: int, image_format: int, descriptor: int, address: int) -> int:
    fields = _DESCRIPTOR.unpack(host.view(descriptor, _DESCRIPTOR.size)) if descriptor else None
    return _create(context, flags, image_format, _Descriptor(*fields) if fields else None, address)


@entry("clCreateImageWithProperties")
def create_with_properties(
    context: int, listed: int, flags: int, image_format: int, descriptor: int, address: int
) -> int:
    properties = no_properties(listed)
    handle = create(context, flags, image_format, descriptor, address)
    memories[handle].properties = properties
    return handle


@entry("clCreateImage2D")
def create_2d(
    context: int, flags: int, image_format: int, width: int, height: int, pitch: int, address: int
) -> int:
    descriptor = _Descriptor(cl.MEM_OBJECT_IMAGE2D, width, height, 0, 0, pitch, 0)
    return _create(context, flags, image_format, descriptor, address, cl.INVALID_IMAGE_SIZE)


@entry("clCreateImage3D")
def create_3d(
    context: int,
    flags: int,
    image_format: int,
    width: int,
    height: int,
    depth: int,
    row_pitch: int,
    slice_pitch: int,
    address: int,
) -> int:
    descriptor = _Descriptor(cl.MEM_OBJECT_IMAGE3D, width, height, depth, 0, row_pitch, slice_pitch)
    return _create(context, flags, image_format, descriptor, address, cl.INVALID_IMAGE_SIZE)


def _formats(image_type: int, flags: int) -> list[tuple[int, int]]:
    access = flags & cl.MEM_KERNEL_READ_AND_WRITE or flags & KERNEL_ACCESS or cl.MEM_READ_WRITE
    return device.formats.get((image_type, access), [])


def _create(
    context_handle: int,
    flags: int,
    image_format: int,
    described: _Descriptor | None,
    address: int,
    malformed: int = cl.INVALID_IMAGE_DESCRIPTOR,
) -> int:
    context = contexts[context_handle]
    require(device.info["IMAGE_SUPPORT"], cl.INVALID_OPERATION)
    check_flags(flags)
    require(image_format, cl.INVALID_IMAGE_FORMAT_DESCRIPTOR)
    order, channel_type = _FORMAT.unpack(host.view(image_format, _FORMAT.size))
    size = given(pixel_size(order, channel_type), cl.INVALID_IMAGE_FORMAT_DESCRIPTOR)
    descriptor = given(described, malformed)
    layout = Layout(
        descriptor.image_type, order, channel_type, size, _extent(descriptor, malformed)
    )
    length = layout.pitches()[1] * layout.extent[2]

    parent = None
    if descriptor.image_type == cl.MEM_OBJECT_IMAGE1D_BUFFER:
        parent = given(memories.get(descriptor.buffer), malformed)
        require(parent.context is context and not isinstance(parent, Image), malformed)
        require(length <= parent.size, malformed)
    elif descriptor.buffer:
        require(descriptor.image_type == cl.MEM_OBJECT_IMAGE2D, malformed)
        require(device.info["IMAGE_PITCH_ALIGNMENT"], cl.INVALID_OPERATION)
        parent = given(memories.get(descriptor.buffer), malformed)
        require(parent.context is context, malformed)
        layout = _over(parent, layout, descriptor.row_pitch)
    check_host_pointer(flags, address)
    flags = inherit(flags, parent) if parent else flags or cl.MEM_READ_WRITE

    require(address or parent or not (descriptor.row_pitch or descriptor.slice_pitch), malformed)
    require(descriptor.row_pitch % size == 0, malformed)
    pitches = host_pitches(layout, layout.extent, *descriptor[5:7], malformed)
    if parent:
        pitches = parent.host_pitches if isinstance(parent, Image) else layout.pitches()
    supported = _formats(descriptor.image_type, flags)
    require((order, channel_type) in supported, cl.IMAGE_FORMAT_NOT_SUPPORTED)
    require(length <= device.info["MAX_MEM_ALLOC_SIZE"], cl.MEM_OBJECT_ALLOCATION_FAILURE)

    image = Image(context, flags, layout, address, pitches, parent)
    if not address:
        return publish(image)
    boxes = image.box((0, 0, 0)), (address, *pitches)
    return publish(image, Transfer.of_boxes(image.storage, *boxes, layout.shape(layout.extent)))


def _over(parent: Memory, layout: Layout, row_pitch: int) -> Layout:
    """The layout of a 2D image over a buffer, or over an image whose channels it renames."""
    error, packed = cl.INVALID_IMAGE_FORMAT_DESCRIPTOR, layout.pitches()[0]
    if isinstance(parent, Image):
        orders = {layout.order, parent.layout.order}
        require(len(orders) == 1 or orders in _RENAMINGS, error)
        require(parent.layout._replace(order=layout.order, row_pitch=0) == layout, error)
        return parent.layout._replace(order=layout.order)
    row_pitch = row_pitch or packed
    require(packed <= row_pitch and row_pitch % layout.pixel_size == 0, error)
    require(row_pitch * layout.extent[1] <= parent.size, error)
    return layout._replace(row_pitch=0 if row_pitch == packed else row_pitch)


def _extent(descriptor: _Descriptor, malformed: int) -> Triple:
    dimensions = given(_DIMENSIONS.get(descriptor.image_type), malformed)
    require(not descriptor.mip_levels and not descriptor.samples, malformed)
    sizes = [given(getattr(descriptor, field), malformed) for field in dimensions]
    for size, limit in zip(sizes, dimensions.values(), strict=True):
        require(size <= device.info[limit], cl.INVALID_IMAGE_SIZE)
    width, rows, slices, *_ = *sizes, 1, 1
    return width, rows, slices
