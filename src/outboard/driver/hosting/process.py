"""The program's process as a host reaches it. This stands in for the functions of `driver.host`."""

import os
import sys
from _thread import LockType, _local, allocate_lock
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from outboard.config.limits import CHUNK_BYTES, SOURCE_BYTES
from outboard.driver.host import word
from outboard.driver.hosting.line import Bytes, Carried, Ended, Line, order
from outboard.protocol.shim import HEAD, Order

_WRITES_KEPT = 64
_PATH_BYTES = 4096
_NUMBER = 8
_WRITE = int(Order.WRITE)


class Process:
    def __init__(self, line: Line) -> None:
        self.carried: Carried | None = None
        """By the call that is running."""
        self.thread = _local()
        """Its `tag` is that of the call that this thread is running, if any."""
        self._line = line
        self._writes = 0
        self._written: deque[tuple[int, int]] = deque(maxlen=_WRITES_KEPT)
        """Where the latest writes began and ended, newest first."""
        self._writing = allocate_lock()
        self._running: dict[int, LockType] = {}

    # Memory

    def view(self, address: int, size: int) -> memoryview:
        if carried := self.carried:
            start, seen, data = carried
            if start == address and size == len(data) and self._is_unchanged(start, size, seen):
                return memoryview(data)
        answer = self._line.ask(order(Order.READ, address, size), b"", size)
        if len(answer) != size:
            raise self._line.end()
        return memoryview(answer)

    def source(self, address: int, size: int) -> "memoryview | Source":
        return self.view(address, size) if size <= CHUNK_BYTES else Source(self, address, size)

    def target(self, address: int, size: int) -> "Target":
        return Target(self, address, size)

    def read_string(self, address: int) -> bytes:
        return bytes(self._line.ask(order(Order.READ_STRING, address), b"", sys.maxsize))

    def write(self, address: int, data: Bytes) -> None:
        """The program can learn of these bytes only from a later order, so they need not hurry."""
        if address:
            size = len(data)
            with self._writing:
                self._writes += 1
                self._written.appendleft((address, address + size))
                self._line.send(HEAD.pack(_WRITE, 0, address, 0, 0, 0, size), data, urgent=False)

    def write_word(self, address: int, value: int) -> None:
        # A call that does not wait has given the program its event, and passes that as the address.
        if address != value:
            self.write(address, word(value))

    def allocate(self, size: int) -> tuple[int, object]:
        if not (address := self._ask_number(order(Order.ALLOCATE, size))):
            raise MemoryError
        return address, _Block(self._line, order(Order.FREE, address, size))

    def _is_unchanged(self, address: int, size: int, seen: int) -> bool:
        """A read that the program did not wait for may have been on its way to these bytes."""
        if not (unseen := self._writes - seen):
            return True
        with self._writing:
            latest = list(self._written)[:unseen]
        end = address + size
        return len(latest) == unseen and all(high <= address or end <= low for low, high in latest)

    # Code

    def function(self, address: int, *parameters: str) -> Callable[..., None]:
        def run(*arguments: int) -> None:
            tag = getattr(self.thread, "tag", 0)
            over = self._running[tag] = allocate_lock()
            over.acquire()
            with suppress(Ended):
                self._line.send(order(Order.RUN, address, *(n % 2**64 for n in arguments), tag=tag))
                over.acquire()

        return run

    def returned(self, tag: int) -> None:
        self._running.pop(tag).release()

    # Files

    def resolve(self, folder: str) -> str:
        path = os.fsencode(folder)
        real = self._line.ask(order(Order.RESOLVE, size=len(path)), path, _PATH_BYTES)
        return os.fsdecode(bytes(real)) or folder

    def load(self, path: str, most: int) -> bytes | None:
        name = os.fsencode(path)
        if b"\0" in name:
            return None
        answer = self._line.ask(order(Order.LOAD, most, size=len(name)), name, SOURCE_BYTES + 2)
        return bytes(answer[1:]) if answer else None

    def show(self, file: int, data: bytes) -> None:
        with suppress(Ended):
            self._line.send(order(Order.PRINT, file, size=len(data)), data)

    def columns(self) -> int:
        with suppress(Ended):
            return self._ask_number(order(Order.COLUMNS))
        return 0

    def _ask_number(self, head: bytes) -> int:
        return int.from_bytes(self._line.ask(head, b"", _NUMBER), sys.byteorder)


class _Stretch:
    """Some of the program's memory, with as much of a memoryview's manner as the driver needs."""

    __slots__ = ("_address", "_process", "_size")

    def __init__(self, process: Process, address: int, size: int) -> None:
        self._process = process
        self._address = address
        self._size = min(size, sys.maxsize)

    def __len__(self) -> int:
        return self._size

    def __bytes__(self) -> bytes:
        return bytes(self._process.view(self._address, self._size))


class Source(_Stretch):
    """Each slice is fetched as it is taken, so the host never holds a large write whole."""

    __slots__ = ()

    def __getitem__(self, part: slice) -> memoryview:
        start, end, _ = part.indices(self._size)
        return self._process.view(self._address + start, end - start)


class Target(_Stretch):
    __slots__ = ()

    def __getitem__(self, part: slice) -> "Target":
        start, end, _ = part.indices(self._size)
        return Target(self._process, self._address + start, end - start)

    def __setitem__(self, part: slice, data: Bytes) -> None:
        self._process.write(self._address + (part.start or 0), data)


class _Block:
    """Keeps memory that was allocated in the program."""

    def __init__(self, line: Line, freeing: bytes) -> None:
        self._line = line
        self._freeing = freeing

    def __del__(self) -> None:
        self._line.later.append(self._freeing)
