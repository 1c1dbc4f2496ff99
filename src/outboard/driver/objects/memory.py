"""Buffers, sub-buffers and images. Each is a stretch of one of the engine's buffers."""

from typing import NamedTuple

from outboard.cl import constants as cl
from outboard.coherence.buffer import Buffer
from outboard.driver import callbacks, host
from outboard.driver.objects import sharing
from outboard.driver.objects.base import Table, Watched, registry
from outboard.driver.objects.context import Context
from outboard.driver.objects.event import Event
from outboard.driver.objects.transfer import Transfer
from outboard.driver.pool import pool
from outboard.engine.events import Create, Release
from outboard.protocol.messages import Box, BufferArgument, ImageArgument, Shape

memories: Table["Memory"] = registry(cl.INVALID_MEM_OBJECT)


class Mapping(NamedTuple):
    transfer: Transfer
    writable: bool
    event: Event


class Memory(Watched):
    __slots__ = (
        "_mirror",
        "argument",
        "context",
        "flags",
        "host_pointer",
        "mappings",
        "parent",
        "properties",
        "shared",
        "size",
        "start",
        "storage",
    )
    live = memories

    def __init__(
        self,
        context: Context,
        flags: int,
        size: int,
        host_pointer: int = 0,
        parent: "Memory | None" = None,
        origin: int = 0,
    ) -> None:
        super().__init__()
        self.context = context
        self.flags = flags
        self.size = size
        self.parent = parent
        self.properties: list[int] = []
        self.mappings: dict[int, list[Mapping]] = {}
        """By the address that the program was given."""
        self._mirror: tuple[int, object] | None = None
        self.start: int = parent.start + origin if parent else 0
        self.storage: Buffer = parent.storage if parent else Buffer(size)
        if not parent:
            pool.give(Create(self.storage))
        if parent and parent.host_pointer:
            host_pointer = parent.host_pointer + origin
        self.host_pointer: int = host_pointer if flags & cl.MEM_USE_HOST_PTR else 0
        self.shared: sharing.Shared | None = parent.shared if parent else None
        self.argument: BufferArgument | ImageArgument = BufferArgument(
            0, self.start, self.start + size
        )

    def mirror(self) -> int:
        """The address that its first byte is mapped at, now and whenever it is mapped again."""
        if self.host_pointer:
            return self.host_pointer
        if self.parent:
            return self.parent.mirror() + self.start - self.parent.start
        if self._mirror is None:
            self._mirror = host.allocate(self.size)
        return self._mirror[0]

    def destroy(self) -> None:
        if self.shared and self._destructors:
            callbacks.post(sharing.before_callback)
        if not self.parent:
            if self.shared:
                self.shared.close()
            pool.give(Release(self.storage))
        self._mirror = None
        self.context.buffers.pop(host.word(self.handle), None)
        super().destroy()


class Layout(NamedTuple):
    """An image's type, format and size."""

    image_type: int
    order: int
    channel_type: int
    pixel_size: int
    extent: tuple[int, int, int]
    """In pixels, as a `region` would name the whole image."""
    row_pitch: int = 0
    """Only for an image over a buffer, if its rows are padded."""

    def shape(self, region: tuple[int, int, int]) -> Shape:
        return region[0] * self.pixel_size, region[1], region[2]

    def pitches(self) -> tuple[int, int]:
        """Of a row and of a slice, in its storage."""
        row = self.row_pitch or self.extent[0] * self.pixel_size
        return row, row * self.extent[1]

    def box(self, origin: tuple[int, int, int], pitches: tuple[int, int], start: int) -> Box:
        x, y, z = origin
        return start + x * self.pixel_size + y * pitches[0] + z * pitches[1], *pitches


class Image(Memory):
    __slots__ = ("host_pitches", "layout")

    def __init__(
        self,
        context: Context,
        flags: int,
        layout: Layout,
        host_pointer: int,
        host_pitches: tuple[int, int],
        parent: Memory | None,
    ) -> None:
        size = layout.pitches()[1] * layout.extent[2]
        super().__init__(context, flags, size, host_pointer, parent)
        self.layout = layout
        self.host_pitches = host_pitches if self.host_pointer else layout.pitches()
        """How its mirror is laid out."""
        self.argument = ImageArgument(0, self.start, self.start + size, *layout[:3], *layout[4:])

    def box(self, origin: tuple[int, int, int]) -> Box:
        return self.layout.box(origin, self.layout.pitches(), self.start)
