"""Kernels: their arguments, and the launches that their signatures allow."""

import sys
from functools import partial
from math import prod

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.driver.objects.base import Object, Table, registry
from outboard.driver.objects.device import device
from outboard.driver.objects.event import Action
from outboard.driver.objects.memory import Memory
from outboard.driver.objects.program import Program
from outboard.driver.pool import pool
from outboard.engine.launch import Use
from outboard.protocol.messages import Argument, Range, Signature

kernels: Table["Kernel"] = registry(cl.INVALID_KERNEL)

_UNSET = -1
_SIZE_MAX = 2 * sys.maxsize + 1

Geometry = tuple[Range | None, Range, Range | None]
"""A launch's offset, size and group."""


class Kernel(Object):
    __slots__ = (
        "_asked",
        "_bound",
        "_geometry",
        "_memories",
        "arguments",
        "context",
        "group_limit",
        "program",
        "signature",
    )
    live = kernels

    def __init__(self, program: Program, signature: Signature) -> None:
        self.context = program.context
        self.program = program
        self.signature = signature
        self.group_limit: int = min(signature.group_limit, device.info["MAX_WORK_GROUP_SIZE"])
        self.arguments: list[Argument] = [_UNSET] * len(signature.parameters)
        self._memories: list[Memory | None] = [None] * len(self.arguments)
        """The arguments that are memory objects. The kernel does not hold them; a launch does."""
        self._bound: tuple[tuple[Memory, ...], tuple[Use, ...]] | None = None
        self._asked: Geometry | None = None
        self._geometry: Geometry | None = None
        program.kernels += 1

    def clone(self) -> "Kernel":
        twin = Kernel(self.program, self.signature)
        twin.arguments = self.arguments.copy()
        twin._memories = self._memories.copy()
        return twin

    def destroy(self) -> None:
        self.program.kernels -= 1
        super().destroy()

    def bind(self, index: int, memory: Memory | None) -> None:
        argument = memory.argument if memory else None
        if argument is not self.arguments[index]:
            self.arguments[index] = argument
            self._memories[index] = memory
            self._bound = None

    def reserve(self, index: int, size: int) -> None:
        """Sets an argument that is local memory."""
        if size != self.arguments[index]:
            self.arguments[index] = size
            self._bound = None

    def local_memory(self) -> int:
        sizes = (size for size in self.arguments if isinstance(size, int) and size != _UNSET)
        return self.signature.local_memory + sum(sizes)

    def launch(self, asked: Geometry) -> tuple[Action | None, tuple[Memory, ...]]:
        """A launch with the arguments as they are now, and the memory objects that it needs."""
        held, uses = self._bound or self._prepare()
        for memory in held:
            if not memory.holds:
                raise CLError(cl.INVALID_KERNEL_ARGS)
        if asked != self._asked:
            self._geometry = self._check(*asked)
            self._asked = asked
        if self._geometry is None:
            return None, ()
        what = self.program.executable(), self.signature, tuple(self.arguments), uses
        return partial(pool.engine.launch, *what, *self._geometry), held

    def _prepare(self) -> tuple[tuple[Memory, ...], tuple[Use, ...]]:
        local = self.signature.local_memory
        for argument in self.arguments:
            if type(argument) is int:
                if argument == _UNSET:
                    raise CLError(cl.INVALID_KERNEL_ARGS)
                local += argument
        if local > device.info["LOCAL_MEM_SIZE"]:
            raise CLError(cl.OUT_OF_RESOURCES)
        parameters = self.signature.parameters
        uses = [
            (
                index,
                memory.storage,
                memory.start,
                memory.start + memory.size,
                # CL_MEM_READ_ONLY proves nothing: drivers let kernels write such buffers.
                parameters[index].access != cl.KERNEL_ARG_ACCESS_READ_ONLY,
            )
            for index, memory in enumerate(self._memories)
            if memory
        ]
        self._bound = tuple(filter(None, self._memories)), tuple(uses)
        return self._bound

    def _check(self, offset: Range | None, size: Range, group: Range | None) -> Geometry | None:
        """The geometry for the engine, or None if there are no work-items."""
        if offset and any(offset):
            if any(start + count > _SIZE_MAX for start, count in zip(offset, size, strict=True)):
                raise CLError(cl.INVALID_GLOBAL_OFFSET)
        else:
            offset = None
        required = self.signature.required_group
        if required[0]:
            group = group or required[: len(size)]
            if (*group, 1, 1)[:3] != required:
                raise CLError(cl.INVALID_WORK_GROUP_SIZE)
        if 0 in size:
            return None
        if group:
            limits = device.info["MAX_WORK_ITEM_SIZES"]
            if any(map(int.__gt__, group, limits)):
                raise CLError(cl.INVALID_WORK_ITEM_SIZE)
            allowed = max(map(self.signature.largest_group, pool.descriptions))
            most = min(allowed, device.info["MAX_WORK_GROUP_SIZE"])
            if not 0 < prod(group) <= most:
                raise CLError(cl.INVALID_WORK_GROUP_SIZE)
            if not self.program.non_uniform and any(map(int.__mod__, size, group)):
                raise CLError(cl.INVALID_WORK_GROUP_SIZE)
        return offset, size, group
