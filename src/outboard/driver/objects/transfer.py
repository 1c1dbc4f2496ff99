"""Commands that move bytes between the program's memory and a buffer.

The engine orders what happens to buffers, but a read fills the program's memory only when its bytes
arrive. Until then, a later command must not take bytes from that memory, or leave others there.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator

from outboard.coherence.buffer import Buffer
from outboard.coherence.region import from_box, intervals
from outboard.config.limits import CHUNK_BYTES
from outboard.driver import host
from outboard.driver.objects.event import Event
from outboard.driver.pool import pool
from outboard.engine.events import Read
from outboard.protocol.messages import Box, Region, Shape


class _Reads:
    """The reads that have been issued and are not complete, by the addresses that they fill."""

    def __init__(self) -> None:
        self.entries: list[tuple[int, int, int, Event]] = []
        self._longest = 0

    def add(self, start: int, end: int, event: Event) -> None:
        self._longest = max(self._longest, end - start) if self.entries else end - start
        insort(self.entries, (start, end, id(event), event))

    def remove(self, start: int, end: int, event: Event) -> None:
        del self.entries[bisect_left(self.entries, (start, end, id(event)))]

    def overlapping(self, start: int, end: int) -> Event | None:
        first = bisect_left(self.entries, (start - self._longest + 1,))
        for index in reversed(range(first, bisect_left(self.entries, (end,)))):
            if self.entries[index][1] > start:
                return self.entries[index][3]
        return None


_reads = _Reads()


def forget() -> None:
    _reads.entries.clear()


class Transfer:
    """Some bytes of a buffer, and where they lie in the program's memory.

    `read` and `write` are the actions that move them.
    """

    __slots__ = ("_end", "_region", "_rows", "_storage", "address", "size")

    def __init__(self, storage: Buffer, start: int, size: int, address: int) -> None:
        self.address = address
        self.size = size
        self._storage = storage
        self._region: Region = (start, start + size)
        self._end = address + size
        self._rows: Region | None = None
        """Where the bytes lie from `address` on, if they have gaps between them."""

    @classmethod
    def of_boxes(cls, storage: Buffer, box: Box, host_box: Box, shape: Shape) -> "Transfer":
        """The offset of `host_box` is an address."""
        transfer = cls(storage, 0, shape[0] * shape[1] * shape[2], host_box[0])
        transfer._region = from_box(box, shape)
        rows = from_box((0, *host_box[1:]), shape)
        if len(rows) > 2:
            transfer._rows = rows
            transfer._end = transfer.address + rows[-1]
        return transfer

    def write(self, event: Event) -> bool:
        if _reads.entries and (earlier := _reads.overlapping(self.address, self._end)):
            event.postpone(earlier)
            return False
        self.upload()
        return True

    def upload(self) -> None:
        source = memoryview(self.snapshot()) if self._rows else host.source(self.address, self.size)
        pool.write(self._storage, self._region, source)

    def read(self, event: Event) -> bool:
        start, end = self.address, self._end
        earlier = _reads.overlapping(start, end) if _reads.entries else None
        if earlier and self.size > CHUNK_BYTES:
            event.postpone(earlier)
            return False
        memory = host.target(start, end - start)
        # Bytes that are set aside go into place on completion, and so in order.
        target = memoryview(bytearray(self.size)) if earlier or self._rows else memory

        def deliver() -> None:
            _reads.remove(start, end, event)
            if target is not memory and not event.error:
                at = 0
                for piece in self._pieces(memory):
                    piece[:] = target[at : at + len(piece)]
                    at += len(piece)

        pool.give(Read(self._storage, self._region, target, event))
        _reads.add(start, end, event)
        event.on_completion = deliver
        return False

    def snapshot(self) -> bytes:
        return b"".join(self._pieces(host.view(self.address, self._end - self.address)))

    def restore(self, packed: bytearray) -> None:
        """Puts bytes into the program's memory."""
        source = memoryview(packed)
        for piece in self._pieces(host.target(self.address, self._end - self.address)):
            piece[:], source = source[: len(piece)], source[len(piece) :]

    def read_aside(self, event: Event, take: Callable[[bytearray], None]) -> None:
        """As `read`, but it leaves the bytes to `take`."""
        start, end, packed = self.address, self._end, bytearray(self.size)

        def deliver() -> None:
            _reads.remove(start, end, event)
            take(packed)

        pool.give(Read(self._storage, self._region, memoryview(packed), event))
        _reads.add(start, end, event)
        event.on_completion = deliver

    def _pieces(self, memory: memoryview) -> Iterator[memoryview]:
        return (memory[start:end] for start, end in intervals(self._rows or (0, self.size)))
