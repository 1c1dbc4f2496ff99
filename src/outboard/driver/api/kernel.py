"""Kernels and launches."""

from collections.abc import Callable

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.driver.api.base import (
    Handles,
    counted,
    entry,
    give_list,
    given,
    queried,
    require,
    unlocked,
)
from outboard.driver.api.queue import enqueuing, submit
from outboard.driver.host import WORD, text, uint, ulong, word, words
from outboard.driver.objects.base import Table
from outboard.driver.objects.device import device
from outboard.driver.objects.kernel import Kernel, kernels
from outboard.driver.objects.memory import Image, memories
from outboard.driver.objects.program import programs
from outboard.driver.objects.queue import queues
from outboard.driver.objects.sampler import samplers
from outboard.protocol.messages import Parameter, Range

_HANDLE_SIZE, _unpack_handle = WORD.size, WORD.unpack
_CONFLICTING_FLAG = {
    cl.KERNEL_ARG_ACCESS_READ_ONLY: cl.MEM_WRITE_ONLY,
    cl.KERNEL_ARG_ACCESS_WRITE_ONLY: cl.MEM_READ_ONLY,
}

_GROUP_ANSWERS: Table[Callable[[Kernel], bytes]] = Table(
    cl.INVALID_VALUE,
    {
        cl.KERNEL_WORK_GROUP_SIZE: lambda kernel: word(kernel.group_limit),
        cl.KERNEL_COMPILE_WORK_GROUP_SIZE: lambda kernel: words(kernel.signature.required_group),
        cl.KERNEL_LOCAL_MEM_SIZE: lambda kernel: ulong(kernel.local_memory()),
        cl.KERNEL_PRIVATE_MEM_SIZE: lambda kernel: ulong(kernel.signature.private_memory),
        cl.KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE: lambda kernel: word(
            kernel.signature.group_multiple
        ),
    },
)
_PARAMETER_ANSWERS: Table[Callable[[Parameter], bytes]] = Table(
    cl.INVALID_VALUE,
    {
        cl.KERNEL_ARG_ADDRESS_QUALIFIER: lambda parameter: uint(parameter.address),
        cl.KERNEL_ARG_ACCESS_QUALIFIER: lambda parameter: uint(parameter.access),
        cl.KERNEL_ARG_TYPE_NAME: lambda parameter: text(parameter.type_name),
        cl.KERNEL_ARG_TYPE_QUALIFIER: lambda parameter: ulong(parameter.qualifiers),
        cl.KERNEL_ARG_NAME: lambda parameter: text(parameter.name),
    },
)

counted("Kernel", kernels)
queried(
    "clGetKernelInfo",
    kernels,
    {
        cl.KERNEL_FUNCTION_NAME: lambda kernel: text(kernel.signature.name),
        cl.KERNEL_NUM_ARGS: lambda kernel: uint(len(kernel.arguments)),
        cl.KERNEL_REFERENCE_COUNT: lambda kernel: uint(kernel.references),
        cl.KERNEL_CONTEXT: lambda kernel: word(kernel.context.handle),
        cl.KERNEL_PROGRAM: lambda kernel: word(kernel.program.handle),
        cl.KERNEL_ATTRIBUTES: lambda kernel: text(kernel.signature.attributes),
    },
)


@unlocked("clGetKernelWorkGroupInfo")
def get_group_info(handle: int, device_handle: int, question: int) -> bytes:
    kernel = kernels[handle]
    if device_handle and device_handle != device.handle:
        raise CLError(cl.INVALID_DEVICE)
    return _GROUP_ANSWERS[question](kernel)


@unlocked("clGetKernelArgInfo")
def get_parameter_info(handle: int, index: int, question: int) -> bytes:
    kernel = kernels[handle]
    if index >= len(kernel.arguments):
        raise CLError(cl.INVALID_ARG_INDEX)
    answer = _PARAMETER_ANSWERS[question]
    if not kernel.program.has_argument_info:
        raise CLError(cl.KERNEL_ARG_INFO_NOT_AVAILABLE)
    return answer(kernel.signature.parameters[index])


@entry("clCreateKernel")
def create(handle: int, name: bytes | None) -> int:
    program = programs[handle]
    program.executable()
    if name is None:
        raise CLError(cl.INVALID_VALUE)
    signature = given(program.signatures.get(name.decode(errors="replace")), cl.INVALID_KERNEL_NAME)
    return Kernel(program, signature).publish(program)


@entry("clCreateKernelsInProgram")
def create_all(handle: int, room: int, address: int, count: int) -> None:
    program = programs[handle]
    program.executable()
    signatures = program.signatures.values()
    require(not address or room >= len(signatures))
    made = [Kernel(program, s).publish(program) if address else 0 for s in signatures]
    give_list(list(map(word, made)), room, address, count)


@entry("clCloneKernel")
def clone(handle: int) -> int:
    kernel = kernels[handle]
    return kernel.clone().publish(kernel.program)


@unlocked("clSetKernelArg")  # OpenCL leaves it to the program to keep threads off one kernel.
def set_argument(handle: int, index: int, value: bytes | memoryview | int) -> None:
    kernel = kernels[handle]
    if type(value) is bytes:  # The two common cases come first, since programs make many of them.
        if index in kernel.buffer_parameters:
            if value in kernel.context.buffers:
                memory = kernel.context.buffers[value]
                if memory is not kernel.memories[index]:
                    kernel.bind(index, memory)
                return
        elif index in kernel.values and len(value) == len(kernel.values[index]) > 0:
            kernel.values[index] = value
            return
    require(index < len(kernel.arguments), cl.INVALID_ARG_INDEX)
    _set_any(kernel, index, kernel.signature.parameters[index], value)


def _set_any(
    kernel: Kernel, index: int, parameter: Parameter, value: bytes | memoryview | int
) -> None:
    """An int is the size that came with a NULL value."""
    kind = parameter.kind
    if isinstance(value, int):
        if kind == "local" and value:
            return kernel.arrange(index, value)
        require(kind in ("local", "buffer"), cl.INVALID_ARG_VALUE)
        require(value == _HANDLE_SIZE, cl.INVALID_ARG_SIZE)
        return kernel.bind(index, None)
    require(kind != "local", cl.INVALID_ARG_VALUE)
    if kind == "value":
        size = parameter.size or min(len(value), device.info["MAX_PARAMETER_SIZE"])
        require(len(value) == size > 0, cl.INVALID_ARG_SIZE)
        kernel.values[index] = bytes(value)
        return None

    require(len(value) == _HANDLE_SIZE, cl.INVALID_ARG_SIZE)
    (handle,) = _unpack_handle(value)
    if kind == "sampler":
        return kernel.arrange(index, samplers[handle].argument)
    if kind == "buffer" and not handle:
        return kernel.bind(index, None)
    memory = memories[handle]
    if isinstance(memory, Image) != (kind == "image") or memory.context is not kernel.context:
        raise CLError(cl.INVALID_MEM_OBJECT)
    if kind == "image" and memory.flags & _CONFLICTING_FLAG.get(parameter.access, 0):
        raise CLError(cl.INVALID_ARG_VALUE)
    if kind == "buffer":
        kernel.context.buffers[word(handle)] = memory
    return kernel.bind(index, memory)


@entry("clEnqueueNDRangeKernel")
def enqueue_range(
    queue_handle: int,
    handle: int,
    dimensions: int,
    offset: Range | None,
    size: Range | None,
    group: Range | None,
    waits: Handles,
    event: int,
    kind: int = cl.COMMAND_NDRANGE_KERNEL,
) -> None:
    queue = queues[queue_handle]
    kernel = kernels[handle]
    if kernel.context is not queue.context:
        raise CLError(cl.INVALID_CONTEXT)
    if not 0 < dimensions < 4:
        raise CLError(cl.INVALID_WORK_DIMENSION)
    command, memories = kernel.launch((offset, size or (0,) * dimensions, group))
    anonymous = not event and waits == ()
    if not (command and anonymous and queue.extend(command, memories)):
        action = enqueuing(command) if command else None
        launch = submit(queue, kind, action, memories, waits, event)
        if anonymous:
            queue.offer(launch)


@entry("clEnqueueTask")
def enqueue_task(queue: int, handle: int, waits: Handles, event: int) -> None:
    enqueue_range(queue, handle, 1, None, (1,), (1,), waits, event, cl.COMMAND_TASK)
