"""Queues, and what all enqueued commands have in common."""

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.driver import host
from outboard.driver.api.base import Handles, counted, entry, given, named, queried, require
from outboard.driver.api.device import check_device
from outboard.driver.host import uint, ulong, ulongs, word
from outboard.driver.objects import sharing
from outboard.driver.objects.context import contexts
from outboard.driver.objects.device import device
from outboard.driver.objects.event import Action, Event, events
from outboard.driver.objects.memory import Memory
from outboard.driver.objects.queue import Queue, queues, wait
from outboard.driver.pool import pool
from outboard.engine.events import Enqueue
from outboard.work.commands import Command

_ON_HOST = cl.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | cl.QUEUE_PROFILING_ENABLE
_ON_DEVICE = cl.QUEUE_ON_DEVICE | cl.QUEUE_ON_DEVICE_DEFAULT


def submit(
    queue: Queue,
    kind: int,
    action: Action | None,
    memories: tuple[Memory, ...],
    waits: Handles,
    event_address: int,
    blocking: int = False,
) -> Event:
    """Enqueues a command that has passed its own checks."""
    earlier = () if waits == () else _wait_list(queue, waits)
    if sharing.live:
        action = sharing.handing_over(action, [memory.shared for memory in memories])
    event = Event(queue.context, queue, kind, action, memories)
    queue.enqueue(event, earlier)
    if blocking:
        wait(event, kind)
        if event.status or queue.failure:
            if all(other.status >= 0 for other in earlier):
                queue.report()
            raise CLError(event.status)
    if event_address:
        host.write_word(event_address, event.publish(queue))
    return event


def enqueuing(command: Command) -> Action:
    return lambda event: pool.give(Enqueue(command, event))


def _wait_list(queue: Queue, waits: Handles) -> tuple[Event, ...]:
    if waits is None or not all(map(events.__contains__, waits)):
        raise CLError(cl.INVALID_EVENT_WAIT_LIST)
    earlier = tuple(map(events.__getitem__, waits))
    for event in earlier:
        require(event.context is queue.context, cl.INVALID_CONTEXT)
    return earlier


def _size(queue: Queue) -> bytes:
    raise CLError(cl.INVALID_COMMAND_QUEUE)  # Only a queue on the device has one.


queried(
    "clGetCommandQueueInfo",
    queues,
    {
        cl.QUEUE_CONTEXT: lambda queue: word(queue.context.handle),
        cl.QUEUE_DEVICE: lambda queue: word(device.handle),
        cl.QUEUE_REFERENCE_COUNT: lambda queue: uint(queue.references),
        cl.QUEUE_PROPERTIES: lambda queue: ulong(queue.flags),
        cl.QUEUE_PROPERTIES_ARRAY: lambda queue: ulongs(queue.properties),
        cl.QUEUE_DEVICE_DEFAULT: lambda queue: word(0),
        cl.QUEUE_SIZE: _size,
    },
)


@entry("clCreateCommandQueue")
def create(context_handle: int, device_handle: int, flags: int) -> int:
    context = contexts[context_handle]
    check_device(device_handle)
    require(not flags & ~_ON_HOST)
    return Queue(context, flags, []).publish(context)


@entry("clCreateCommandQueueWithProperties")
def create_with_properties(context_handle: int, device_handle: int, address: int) -> int:
    context = contexts[context_handle]
    check_device(device_handle)
    properties = host.read_properties(address)
    values = named(properties, (cl.QUEUE_PROPERTIES, cl.QUEUE_SIZE), cl.INVALID_VALUE)
    flags = values.get(cl.QUEUE_PROPERTIES, 0)
    require(not flags & ~(_ON_HOST | _ON_DEVICE))
    require(not flags & _ON_DEVICE, cl.INVALID_QUEUE_PROPERTIES)
    require(cl.QUEUE_SIZE not in values)
    return Queue(context, flags, properties).publish(context)


# While the program still holds a queue, the pump's next tick is flush enough.
counted("CommandQueue", queues, flushing=True)


@entry("clFlush")
def flush(handle: int) -> None:
    require(handle in queues, cl.INVALID_COMMAND_QUEUE)
    pool.flush()


@entry("clFinish")
def finish(handle: int) -> None:
    queues[handle].finish()


@entry("clEnqueueMarkerWithWaitList")
def enqueue_marker(handle: int, waits: Handles, event: int) -> None:
    submit(queues[handle], cl.COMMAND_MARKER, None, (), waits, event)


@entry("clEnqueueBarrierWithWaitList")
def enqueue_barrier(handle: int, waits: Handles = (), event: int = 0) -> None:
    submit(queues[handle], cl.COMMAND_BARRIER, None, (), waits, event)


entry("clEnqueueBarrier")(enqueue_barrier)


@entry("clEnqueueMarker")
def enqueue_plain_marker(handle: int, event: int) -> None:
    submit(queues[handle], cl.COMMAND_MARKER, None, (), (), given(event))


@entry("clEnqueueWaitForEvents")
def enqueue_wait(handle: int, waits: Handles) -> None:
    queue = queues[handle]
    require(all(map(events.__contains__, given(waits))), cl.INVALID_EVENT)
    submit(queue, cl.COMMAND_BARRIER, None, (), waits, 0)
