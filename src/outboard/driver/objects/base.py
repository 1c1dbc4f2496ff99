"""Handles and lifetimes."""

from collections import deque
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, TypeVar

from outboard.cl.errors import CLError
from outboard.driver import callbacks, host

T = TypeVar("T")

_SLAB = 4096


class Table(dict[int, T]):
    """A dict in which a missing key is an OpenCL error."""

    __slots__ = ("error",)

    def __init__(self, error: int, entries: dict[int, T] | None = None) -> None:
        super().__init__(entries or {})
        self.error = error

    def __missing__(self, key: int) -> NoReturn:
        raise CLError(self.error)


class Handles:
    """Addresses that hold the dispatch pointer.

    The loader reads through a handle before the driver can check it, so their memory is never
    freed. Reuse comes as late as it can, so that a stale handle is an error and not another object.
    """

    def __init__(self) -> None:
        self.dispatch = 0
        self._free: deque[int] = deque()
        self._slabs: list[object] = []
        self.give = self._free.append

    def take(self) -> int:
        if len(self._free) < _SLAB // 2:
            slots = host.word(self.dispatch) * _SLAB
            address, slab = host.allocate(len(slots))
            host.write(address, slots)
            self._slabs.append(slab)
            self._free.extendleft(range(address, address + len(slots), host.WORD.size))
        return self._free.popleft()


handles = Handles()
_tables: list[Table[Any]] = []


def registry(error: int) -> Table[Any]:
    """A table for the live objects of one kind, by handle."""
    _tables.append(Table(error))
    return _tables[-1]


def forget() -> None:
    for table in _tables:
        table.clear()


class Object:
    """Lives while anything holds it: another object, a command, or the program's references."""

    __slots__ = ("handle", "holds", "owner", "references")

    live: ClassVar[Table[Any]]

    def publish(self, owner: "Object | None") -> int:
        """Gives the program its first reference. The owner will outlive this object."""
        self.handle = handle = handles.take()
        self.references = self.holds = 1
        self.owner = owner
        if owner:
            owner.holds += 1
        self.live[handle] = self
        return handle

    def retain(self) -> None:
        self.holds += not self.references
        self.references += 1

    def release(self) -> None:
        if not self.references:
            raise CLError(self.live.error)
        self.references -= 1
        if not self.references:
            self.drop()

    def drop(self) -> None:
        """Lets go of one hold."""
        self.holds -= 1
        if not self.holds:
            del self.live[self.handle]
            handles.give(self.handle)
            self.destroy()

    def destroy(self) -> None:
        if self.owner:
            self.owner.drop()


class Watched(Object):
    """An object that the program may set destructor callbacks on."""

    __slots__ = ("_destructors",)

    def __init__(self) -> None:
        self._destructors: list[Callable[[], None]] = []

    def on_destruction(self, function: int, data: int) -> None:
        callback = host.function(function, "uintptr_t", "uintptr_t")
        handle = self.handle
        self._destructors.append(lambda: callback(handle, data))

    def destroy(self) -> None:
        for destructor in reversed(self._destructors):
            callbacks.post(destructor)
        super().destroy()
