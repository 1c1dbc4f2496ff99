"""Launching a kernel, with as few calls on the driver as its last launch allows."""

import sys
from functools import cache
from itertools import compress, count
from operator import ne

from outboard.cl import constants as c
from outboard.protocol.messages import (
    Argument,
    BufferArgument,
    ImageArgument,
    Launch,
    SamplerArgument,
    Signature,
)
from outboard.worker.memory import Binding, Buffer, Memory
from outboard.worker.native import Native, Refusal, bare_launch, native

_KINDS = {
    bytes: "value",
    int: "local",
    BufferArgument: "buffer",
    type(None): "buffer",
    ImageArgument: "image",
    SamplerArgument: "sampler",
}
_QUICK_NANOSECONDS = 300_000
_TIMED_ONE_IN = 16
"""On NVIDIA's driver, a launch with a profiled event takes twice as long to enqueue."""

_UNSET = object()
_enqueue = native.enqueue_nd_range_kernel


class Kernel:
    def __init__(self, kernel: Native, signature: Signature, memory: Memory, prints: bool) -> None:
        self.prints = prints
        self.nanoseconds = sys.maxsize
        """How long its last launch took. Until it is timed, it counts as slow."""
        self.untimed = 0
        """How many more quick launches may go without an event."""
        self.twins: dict[int, Kernel] = {}
        self._native = kernel
        self._signature = signature
        self._parameters = signature.parameters
        self._memory = memory
        self._binding = Binding()
        self._geometry: object = None
        # Marks, not buffers: a kernel must not keep a freed buffer's memory alive.
        self._fresh: dict[int, set[ImageArgument]] = {}
        self._images: dict[int, ImageArgument] = {}

    def twin(self, site: int) -> "Kernel":
        """A driver object for one place in a step, which keeps its arguments between repeats."""
        made = native.Kernel(self._native.get_info(c.KERNEL_PROGRAM), self._signature.name)
        twin = self.twins[site] = Kernel(made, self._signature, self._memory, self.prints)
        twin.nanoseconds, twin.untimed = self.nanoseconds, site % _TIMED_ONE_IN
        return twin

    def launch(self, command: Launch, *, timed: bool = True) -> Native:
        """Its event; or None, if it need not be `timed` and is not."""
        memory, binding = self._memory, self._binding
        if command.arguments != binding.arguments or binding.stale:
            self._bind(command.arguments)
        if self._images:
            return self._launch_with_images(command)
        if memory.has_images:
            for fresh in self._fresh.values():
                fresh.clear()
        if self.untimed and not timed and self.nanoseconds < _QUICK_NANOSECONDS:
            if (geometry := (command.offset, command.size, command.group)) != self._geometry:
                self._bare = bare_launch(memory.queue, self._native, *geometry)
                self._geometry = geometry
            if not self._bare():  # If it fails, the other way says why.
                self.untimed -= 1
                return None
        self.untimed = _TIMED_ONE_IN - 1
        return _enqueue(memory.queue, self._native, command.size, command.group, command.offset)

    def _launch_with_images(self, command: Launch) -> Native:
        memory = self._memory
        images = [(index, self._buffer(image), image) for index, image in self._images.items()]
        for _, buffer, image in images:
            memory.load(buffer, image)
        event = _enqueue(memory.queue, self._native, command.size, command.group, command.offset)
        for index, buffer, image in images:
            if self._parameters[index].access != c.KERNEL_ARG_ACCESS_READ_ONLY:
                memory.store(buffer, image)
        for fresh in self._fresh.values():
            fresh.clear()
        return event

    def _bind(self, arguments: tuple[Argument, ...]) -> None:
        if len(arguments) != len(self._parameters):
            raise Refusal(c.INVALID_KERNEL_ARGS, "a launch has the wrong count of arguments")
        binding = self._binding
        before = binding.arguments or (_UNSET,) * len(arguments)
        stale, binding.stale = binding.stale, set()
        binding.arguments = None  # Until all are set, trust none.
        changed = list(compress(count(), map(ne, arguments, before)))
        if stale:
            named = (getattr(argument, "buffer", None) in stale for argument in arguments)
            changed = list({*changed, *compress(count(), named)})
        for index in changed:
            self._set(index, arguments[index])
        binding.arguments = arguments
        if binding.stale:  # Making room for one view dropped others.
            self._bind(arguments)

    def _set(self, index: int, argument: Argument) -> None:
        parameter = self._parameters[index]
        if _KINDS[type(argument)] != parameter.kind:
            raise Refusal(c.INVALID_ARG_VALUE, f"`{parameter.name}` takes a {parameter.kind}")
        if isinstance(argument, bytes):
            self._native._set_arg_buf(index, argument)
        elif isinstance(argument, BufferArgument | ImageArgument):
            buffer = self._buffer(argument)
            self._memory.trim(argument.buffer, buffer)
            buffer.bindings.add(self._binding)
            self._native.set_arg(index, self._memory.view(buffer, argument))
            if isinstance(argument, ImageArgument):
                self._images[index] = argument
            else:
                self._fresh[index] = buffer.fresh
        elif isinstance(argument, int):
            self._native.set_arg(index, native.LocalMemory(argument))
        elif argument is None:
            self._native._set_arg_null(index)
        else:
            self._native.set_arg(index, _sampler(self._memory.context, argument))

    def _buffer(self, argument: BufferArgument | ImageArgument) -> Buffer:
        return self._memory.use(argument.buffer, argument.start, argument.end)


@cache
def _sampler(context: Native, argument: SamplerArgument) -> Native:
    return native.Sampler(context, argument.normalized, argument.addressing, argument.filter)
