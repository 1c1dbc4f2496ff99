"""What the shim may do with a call whose shape has succeeded before.

A shape has the call's numbers, the very objects that it names, and the families of those in its
lists and values. It leaves out addresses, and the bytes of values. So a call may go without waiting
only if its checks look at nothing else. If it fails even so, its command has failed.
"""

from collections.abc import Callable
from typing import Any

from outboard.cl import constants as cl
from outboard.driver.objects.base import Object, Table
from outboard.driver.objects.context import contexts
from outboard.driver.objects.device import device
from outboard.driver.objects.event import events
from outboard.driver.objects.kernel import kernels
from outboard.driver.objects.memory import Image, memories
from outboard.driver.objects.program import programs
from outboard.driver.objects.queue import queues
from outboard.driver.objects.sampler import samplers
from outboard.protocol.shim import Keep

Rule = Callable[[tuple[Any, ...]], Keep]
"""From the arguments of a call that has succeeded."""

RETAINED: dict[str, Table[Any]] = {
    "clRetainEvent": events,
    "clRetainMemObject": memories,
    "clRetainKernel": kernels,
    "clRetainProgram": programs,
    "clRetainSampler": samplers,
    "clRetainCommandQueue": queues,
    "clRetainContext": contexts,
}


def family(target: Object) -> int:
    """An event's is its queue's, since the shim must work that out for itself."""
    context: Object = getattr(target, "context", target)
    return hash((context.handle, isinstance(target, Image) and target.flags + 1)) % 2**64


def _always(keep: Keep) -> Rule:
    return lambda arguments: keep


def _constant_but(*changing: int) -> Rule:
    return lambda arguments: Keep.NOTHING if arguments[-1] in changing else Keep.ANSWER


def _transfer(arguments: tuple[Any, ...]) -> Keep:
    return Keep.CARRY if arguments[2] else Keep.DEFER


def _argument(arguments: tuple[Any, ...]) -> Keep:
    handle, index, _ = arguments
    plain = kernels[handle].signature.parameters[index].kind in ("value", "local")
    return Keep.DEFER if plain or isinstance(arguments[2], int) else Keep.DEFER_IF_KNOWN


_COMMANDS = """NDRangeKernel Task CopyBuffer CopyBufferRect CopyImage CopyImageToBuffer
    CopyBufferToImage FillBuffer Marker MarkerWithWaitList Barrier BarrierWithWaitList"""

RULES: dict[str, Rule] = {
    **{f"clEnqueue{name}": _always(Keep.DEFER) for name in _COMMANDS.split()},
    "clEnqueueWriteBuffer": _transfer,
    "clEnqueueReadBuffer": _transfer,
    "clEnqueueReadBufferRect": _transfer,
    "clEnqueueReadImage": _transfer,
    "clFlush": _always(Keep.DEFER),
    "clSetKernelArg": _argument,
    "clCreateBuffer": _always(Keep.CARRY),
    "clRetainDevice": _always(Keep.ANSWER),
    "clReleaseDevice": _always(Keep.ANSWER),
    "clGetPlatformInfo": lambda arguments: Keep.ANSWER if device.info else Keep.NOTHING,
    "clGetDeviceInfo": _constant_but(),
    "clGetContextInfo": _constant_but(cl.CONTEXT_REFERENCE_COUNT),
    "clGetCommandQueueInfo": _constant_but(cl.QUEUE_REFERENCE_COUNT),
    "clGetMemObjectInfo": _constant_but(cl.MEM_REFERENCE_COUNT, cl.MEM_MAP_COUNT),
    "clGetImageInfo": _constant_but(),
    "clGetKernelInfo": _constant_but(cl.KERNEL_REFERENCE_COUNT),
    "clGetKernelWorkGroupInfo": _constant_but(cl.KERNEL_LOCAL_MEM_SIZE),
}
