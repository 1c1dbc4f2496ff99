"""The bytes that the client holds.

A blob does not change once it is ready. So the client's copy of a buffer, an upload in flight and
the lineage can all share one, and it is freed when the last of them lets go.
"""

from collections.abc import Callable, Iterable
from typing import Protocol

from blake3 import blake3

from outboard.cl import constants as cl
from outboard.config.limits import INLINE_BYTES
from outboard.protocol.arena import Arena


class Data(Protocol):
    """Bytes, wherever they are."""

    def __getitem__(self, part: slice, /) -> bytes | memoryview: ...


class Blob:
    __slots__ = ("data", "seen", "size", "status", "waiters")
    at = -1
    """Its position in shared memory, if it is there."""

    def __init__(self, data: Data, size: int, status: int = 0) -> None:
        self.data = data
        self.size = size
        self.status = status
        """0, or the error that stands in for bytes that could not be made."""
        self.waiters: list[Callable[[], None]] | None = None
        """Not None while the bytes are still to come from a member."""
        self.seen = True
        """False for a download that the program has not used. A replay may yet change it."""

    @property
    def resident(self) -> int:
        """The memory that its bytes take."""
        return self.size if self.waiters is None and type(self.data) in (bytes, memoryview) else 0

    def slice(self, offset: int, size: int) -> bytes | memoryview:
        return self.data[offset : offset + size]

    def overwrite(self, data: bytes | bytearray) -> None:
        """For a blob that nothing has relied on yet."""
        if isinstance(self.data, memoryview):
            self.data[:] = data
        else:
            self.data = bytes(data)

    def replace(self, data: Data) -> None:
        """Keep the same bytes elsewhere."""
        self.data = data

    def arrive(self) -> None:
        waiters, self.waiters = self.waiters, None
        for waiter in waiters or ():
            waiter()


class SharedBlob(Blob):
    """A blob in shared memory, where a courier or a worker uses it in place."""

    __slots__ = ("_arena", "at")

    def __init__(self, arena: Arena, size: int) -> None:
        self.at = at = arena.take(size)
        self._arena = arena
        super().__init__(arena.view[at : at + size], size)

    def replace(self, data: Data) -> None:
        self.__del__()
        self.data, self.at = data, -1

    def __del__(self) -> None:
        if hasattr(self, "_arena") and self.at >= 0:
            self._arena.give(self.at, self.size)


class Digest(Blob):
    """Stands for bytes that are needed only to check a replay."""

    __slots__ = ()

    @classmethod
    def of(cls, parts: Iterable[bytes | memoryview]) -> "Digest":
        hasher = blake3()
        for part in parts:
            hasher.update(part)
        return cls(hasher.digest(), hasher.digest_size)


class Pattern(Blob):
    """A few bytes repeated without end: what a fill leaves, at no cost in memory or on the link."""

    __slots__ = ()

    def slice(self, offset: int, size: int) -> bytes:
        phase = offset % self.size
        return (bytes(self.data[:]) * ((phase + size) // self.size + 1))[phase : phase + size]


ZEROS = Pattern(b"\0", 1)
LOST = Pattern(b"\0", 1, cl.OUT_OF_RESOURCES)
"""Stands where bytes were lost for good. Using them is an error; overwriting them is not."""


def copy_of(data: bytes | memoryview, arena: Arena) -> Blob:
    size = len(data)
    if size <= INLINE_BYTES:
        return Blob(bytes(data), size)
    blob = SharedBlob(arena, size)
    arena.view[blob.at : blob.at + size] = data
    return blob


def expected(size: int, arena: Arena) -> Blob:
    """A blob that a member will fill."""
    blob = Blob(bytes(size), size) if size <= INLINE_BYTES else SharedBlob(arena, size)
    blob.waiters, blob.seen = [], False
    return blob
