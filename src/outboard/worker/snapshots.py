"""Copies of a session's state, in a file that outlives its worker.

A copy is whole before the next command is enqueued, and the file is mapped only beside a device
that has memory of its own. So a kernel that writes out of bounds, or ends the worker, cannot harm
an earlier snapshot. The file begins with an index, from which another worker finds each snapshot's
manifest, and the programs.
"""

import ctypes
import mmap
import os
import struct
from collections.abc import Iterable
from functools import cached_property

import msgspec

from outboard.cl import constants as c
from outboard.config.limits import MIB, SNAPSHOT_BYTES, SNAPSHOTS
from outboard.protocol import messages as m
from outboard.protocol.arena import Slots
from outboard.worker import transfers
from outboard.worker.memory import Memory
from outboard.worker.native import bare_read, native
from outboard.worker.programs import Saved

_ENTRY = struct.Struct("<QQ")
_PROGRAMS = SNAPSHOTS
"""Their entry follows the snapshots'."""

_INDEX_BYTES = 2 * SNAPSHOTS * _ENTRY.size
_FILE_BYTES = 4 * SNAPSHOT_BYTES
"""Sizes are rounded up to powers of two, but only pages that are written take memory."""

_STAGING_BYTES = 8 * MIB
_MANIFEST_BYTES = 32
"""The most that a manifest takes for each buffer."""

Places = dict[int, tuple[int, int]]
"""A manifest: by buffer, its position in the file and its size."""


class _Extent:
    """A stretch of the file, which is free again once no snapshot refers to it."""

    def __init__(self, space: Slots, size: int) -> None:
        self._space, self._size = space, size
        self.at = _INDEX_BYTES + space.take(size)

    def __del__(self) -> None:
        if hasattr(self, "at"):
            self._space.give(self.at - _INDEX_BYTES, self._size)


class Snapshots:
    def __init__(self, file: int, memory: Memory, *, may_map: bool) -> None:
        self._file = file
        self._may_map = may_map
        self._memory = memory
        self._mapping: mmap.mmap | None = None
        self._kept: dict[int, list[_Extent]] = {}
        self._latest: Places = {}
        """What the buffers held at this worker's latest `save`."""
        self._extents: dict[int, _Extent] = {}
        """Where each of those lies."""
        self._clear()

    def save(self, command: m.Save, programs: Saved) -> None:
        if not 0 <= command.snapshot < SNAPSHOTS:
            raise m.ProtocolError("a snapshot is past the limit on their number")
        if command.changed is None:
            self._clear()
            self._empty_file()
            encoded = m.encode(programs)
            self._kept[_PROGRAMS] = [extent := _Extent(self._space, len(encoded))]
            self._put(_PROGRAMS, extent.at, encoded)
        sizes = self._memory.sizes()
        stale = sizes.keys() - self._latest.keys() | sizes.keys() & set(command.changed or ())
        total = sum(sizes[number] for number in stale) + _MANIFEST_BYTES * (len(sizes) + 1)
        extent = _Extent(self._space, total)
        at = extent.at
        for number in stale:
            self._latest[number], self._extents[number] = (at, sizes[number]), extent
            at += sizes[number]
        for number in self._latest.keys() - sizes.keys():
            del self._latest[number], self._extents[number]
        self._copy_out(stale, extent.at)
        self._put(command.snapshot, at, m.encode(self._latest))
        self._kept[command.snapshot] = [extent, *self._extents.values()]

    def restore(self, snapshot: int) -> None:
        """For a worker that is new, or has run nothing since its latest `save`."""
        memory, places = self._memory, msgspec.msgpack.decode(self._get(snapshot), type=Places)
        for number in memory.sizes():
            if places.get(number, ()) != self._latest.get(number):
                memory.free(number)
        for number in places.keys() - memory.sizes().keys():
            at, size = places[number]
            memory.allocate(number, size)
            for start in range(0, size, _STAGING_BYTES):
                part = self._staging[: size - start]
                if os.preadv(self._file, [part], at + start) != len(part):
                    raise OSError("a snapshot is cut short")
                transfers.write(memory, number, (start, start + len(part)), part).wait()
        self._clear()

    def programs(self) -> Saved:
        return msgspec.msgpack.decode(self._get(_PROGRAMS), type=Saved)

    def _empty_file(self) -> None:
        for size in (0, _INDEX_BYTES + _FILE_BYTES):
            os.ftruncate(self._file, size)
        if self._may_map and not self._mapping:
            self._mapping = mmap.mmap(self._file, 0)

    def _clear(self) -> None:
        self._kept, self._latest, self._extents = {}, {}, {}
        self._space = Slots(lambda *_: None, _FILE_BYTES)

    def _copy_out(self, numbers: Iterable[int], at: int) -> None:
        """Write these buffers to the file, end to end."""
        memory, staging, used = self._memory, self._staging, 0
        address = ctypes.addressof(ctypes.c_char.from_buffer(staging))
        for number in numbers:
            size = self._latest[number][1]
            buffer = memory.use(number, 0, size).native
            for start in range(0, size, _STAGING_BYTES):
                length = min(size - start, _STAGING_BYTES)
                if used + length > _STAGING_BYTES:
                    self._drain(at, used)
                    at, used = at + used, 0
                bare_read(memory.queue, buffer, start, length, address + used)
                used += length
        if used:
            self._drain(at, used)

    def _drain(self, at: int, size: int) -> None:
        self._memory.queue.finish()
        self._write(self._staging[:size], at)

    @cached_property
    def _staging(self) -> memoryview:
        """Memory that the driver allocates is the kind that it copies to fastest."""
        queue, shape = self._memory.queue, (_STAGING_BYTES,)
        buffer = native.Buffer(queue.context, c.MEM_ALLOC_HOST_PTR, _STAGING_BYTES)
        array, _ = native.enqueue_map_buffer(queue, buffer, c.MAP_WRITE, 0, shape, "u1")
        return memoryview(array)

    def _put(self, entry: int, at: int, data: bytes) -> None:
        self._write(data, at)
        self._write(_ENTRY.pack(at, len(data)), entry * _ENTRY.size)

    def _get(self, entry: int) -> bytes:
        found = os.pread(self._file, _ENTRY.size, entry * _ENTRY.size)
        at, size = _ENTRY.unpack(found.ljust(_ENTRY.size, b"\0"))
        return os.pread(self._file, size, at)

    def _write(self, data: bytes | memoryview, at: int) -> None:
        if self._mapping:
            self._mapping[at : at + len(data)] = data
        elif os.pwrite(self._file, data, at) != len(data):
            raise OSError("there is no room for a snapshot")
