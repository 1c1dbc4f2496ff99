"""Page-locking the busiest part of shared memory, so that a GPU copies it with no staging."""

import mmap
from contextlib import suppress

from outboard.cl import constants as c
from outboard.protocol.arena import RESIDENT_BYTES, Arena
from outboard.protocol.messages import NVIDIA
from outboard.worker.native import Native, native


class PinnedArena(Arena):
    """NVIDIA's driver locks the pages behind a mapped buffer, and knows them by their address.

    So they get a second mapping: a slot that lies partly outside it uses the ordinary one.
    """

    def __init__(self, memory: mmap.mmap, file: int, queue: Native) -> None:
        super().__init__(memory)
        self._pinned = memoryview(mmap.mmap(file, RESIDENT_BYTES))
        buffer = native.Buffer(queue.context, c.MEM_USE_HOST_PTR, hostbuf=self._pinned)
        # Any other kind of map may copy over payloads that have arrived already.
        flags, shape = c.MAP_WRITE_INVALIDATE_REGION, (RESIDENT_BYTES,)
        self._mapping = native.enqueue_map_buffer(queue, buffer, flags, 0, shape, "u1")

    def slice(self, at: int, size: int) -> memoryview:
        if at + size <= RESIDENT_BYTES:
            return self._pinned[at : at + size]
        return super().slice(at, size)


def best_arena(memory: mmap.mmap, file: int, queue: Native) -> Arena:
    device = queue.device
    if device.vendor_id == NVIDIA and not device.host_unified_memory:
        with suppress(native.Error):
            return PinnedArena(memory, file, queue)
    return Arena(memory)
