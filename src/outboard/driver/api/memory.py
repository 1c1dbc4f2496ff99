"""What buffers and images have in common: flags, queries, transfers and maps."""

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.coherence.region import from_box, intersection
from outboard.driver import host
from outboard.driver.api.base import Handles, counted, entry, given, queried, require, watched
from outboard.driver.api.queue import enqueuing, submit
from outboard.driver.host import uint, ulong, ulongs, word
from outboard.driver.objects.device import device
from outboard.driver.objects.event import Action, Event
from outboard.driver.objects.memory import Image, Mapping, Memory, memories
from outboard.driver.objects.queue import Queue, queues
from outboard.driver.objects.sharing import Shared
from outboard.driver.objects.transfer import Transfer
from outboard.driver.pool import pool
from outboard.protocol.messages import Box, Shape
from outboard.work.commands import copy

KERNEL_ACCESS = cl.MEM_READ_WRITE | cl.MEM_WRITE_ONLY | cl.MEM_READ_ONLY
FROM_HOST = cl.MEM_USE_HOST_PTR | cl.MEM_COPY_HOST_PTR
NO_HOST_READS = cl.MEM_HOST_WRITE_ONLY | cl.MEM_HOST_NO_ACCESS
NO_HOST_WRITES = cl.MEM_HOST_READ_ONLY | cl.MEM_HOST_NO_ACCESS

_HOST_ACCESS = NO_HOST_READS | NO_HOST_WRITES
_ORIGIN = FROM_HOST | cl.MEM_ALLOC_HOST_PTR
_EXCLUSIVE = (KERNEL_ACCESS, _HOST_ACCESS, FROM_HOST, cl.MEM_USE_HOST_PTR | cl.MEM_ALLOC_HOST_PTR)
_MAP_FOR_WRITING = cl.MAP_WRITE | cl.MAP_WRITE_INVALIDATE_REGION


def _type(memory: Memory) -> bytes:
    return uint(memory.layout.image_type if isinstance(memory, Image) else cl.MEM_OBJECT_BUFFER)


counted("MemObject", memories)
watched("clSetMemObjectDestructorCallback", memories)
queried(
    "clGetMemObjectInfo",
    memories,
    {
        cl.MEM_TYPE: _type,
        cl.MEM_FLAGS: lambda memory: ulong(memory.flags),
        cl.MEM_SIZE: lambda memory: word(memory.size),
        cl.MEM_HOST_PTR: lambda memory: word(memory.host_pointer),
        cl.MEM_MAP_COUNT: lambda memory: uint(sum(map(len, list(memory.mappings.values())))),
        cl.MEM_REFERENCE_COUNT: lambda memory: uint(memory.references),
        cl.MEM_CONTEXT: lambda memory: word(memory.context.handle),
        cl.MEM_ASSOCIATED_MEMOBJECT: lambda memory: word(
            memory.parent.handle if memory.parent else 0
        ),
        cl.MEM_OFFSET: lambda memory: word(0 if isinstance(memory, Image) else memory.start),
        cl.MEM_USES_SVM_POINTER: lambda memory: uint(False),
        cl.MEM_PROPERTIES: lambda memory: ulongs(memory.properties),
    },
)


def check_flags(flags: int) -> None:
    require(not flags & ~(KERNEL_ACCESS | _HOST_ACCESS | _ORIGIN))
    for group in _EXCLUSIVE:
        require((flags & group).bit_count() <= 1)


def check_host_pointer(flags: int, address: int) -> None:
    require(bool(address) == bool(flags & FROM_HOST), cl.INVALID_HOST_PTR)


def no_properties(address: int) -> list[int]:
    """OpenCL itself defines none for memory objects."""
    properties = host.read_properties(address)
    require(len(properties) <= 1, cl.INVALID_PROPERTY)
    return properties


def inherit(flags: int, parent: Memory) -> int:
    """The flags of an object over another's bytes, which may narrow its access but not widen it."""
    check_flags(flags)
    require(not flags & _ORIGIN)
    for group, narrowest in ((KERNEL_ACCESS, 0), (_HOST_ACCESS, cl.MEM_HOST_NO_ACCESS)):
        own, inherited = flags & group, parent.flags & group
        require(own in (0, inherited, narrowest) or inherited in (0, cl.MEM_READ_WRITE))
        flags |= own or inherited
    return flags | parent.flags & _ORIGIN


def publish(memory: Memory, contents: Transfer | None = None) -> int:
    """Gives a new object its first bytes and its handle."""
    handle = memory.publish(memory.parent or memory.context)
    try:
        if contents:
            contents.upload()
    except (CLError, MemoryError):
        memory.release()
        raise CLError(cl.MEM_OBJECT_ALLOCATION_FAILURE) from None
    if contents and memory.host_pointer and device.info["TYPE"] & cl.DEVICE_TYPE_CPU:
        memory.shared = Shared(memory.context, contents)
    pool.submitted()
    return handle


def memory_of(queue: Queue, handle: int, forbidden: int = 0) -> Memory:
    """An object for a command on `queue` that the `forbidden` flags would rule out."""
    memory = memories[handle]
    if memory.context is not queue.context:
        raise CLError(cl.INVALID_CONTEXT)
    if memory.flags & forbidden:
        raise CLError(cl.INVALID_OPERATION)
    return memory


def copying(
    source: Memory, target: Memory, source_box: Box, target_box: Box, shape: Shape
) -> Action:
    if source.storage is target.storage:
        shared = intersection(from_box(source_box, shape), from_box(target_box, shape))
        require(not shared, cl.MEM_COPY_OVERLAP)
    return enqueuing(copy(source.storage, target.storage, source_box, target_box, shape))


def submit_map(
    queue: Queue,
    kind: int,
    memory: Memory,
    flags: int,
    transfer: Transfer,
    waits: Handles,
    event_address: int,
    blocking: int,
) -> int:
    discarding = flags == cl.MAP_WRITE_INVALIDATE_REGION
    require(discarding or not flags & ~(cl.MAP_READ | cl.MAP_WRITE))
    require(not (flags & cl.MAP_READ and memory.flags & NO_HOST_READS), cl.INVALID_OPERATION)
    require(not (flags & _MAP_FOR_WRITING and memory.flags & NO_HOST_WRITES), cl.INVALID_OPERATION)
    action = None if discarding else transfer.read
    event = submit(queue, kind, action, (memory,), waits, event_address, blocking)
    mapping = Mapping(transfer, flags != cl.MAP_READ, event)
    memory.mappings.setdefault(transfer.address, []).append(mapping)
    return transfer.address


@entry("clEnqueueUnmapMemObject")
def enqueue_unmap(queue_handle: int, handle: int, address: int, waits: Handles, event: int) -> None:
    queue = queues[queue_handle]
    memory = memory_of(queue, handle)
    mappings = given(memory.mappings.get(address))
    # An address does not say which of its mappings is meant. Ending the least loses no writes.
    mapping = min(mappings, key=lambda mapping: (mapping.writable, mapping.transfer.size))

    def write_back(unmap: Event) -> bool:
        return bool(mapping.event.error) or mapping.transfer.write(unmap)

    mappings.remove(mapping)
    try:
        action = write_back if mapping.writable else None
        submit(queue, cl.COMMAND_UNMAP_MEM_OBJECT, action, (memory,), waits, event)
    except CLError:
        mappings.append(mapping)
        raise
    if memory.mappings.get(address) == []:
        del memory.mappings[address]


@entry("clEnqueueMigrateMemObjects")
def enqueue_migrate(
    queue_handle: int, handles: Handles, flags: int, waits: Handles, event: int
) -> None:
    """There is one device, and bytes move between its members when they are needed."""
    queue = queues[queue_handle]
    moved = tuple(memory_of(queue, handle) for handle in given(handles))
    require(not flags & ~(cl.MIGRATE_MEM_OBJECT_HOST | cl.MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED))
    submit(queue, cl.COMMAND_MIGRATE_MEM_OBJECTS, None, moved, waits, event)
