"""Kernels: their arguments, and the launches that their signatures allow."""

import sys
from math import prod
from operator import attrgetter

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.coherence.buffer import Buffer
from outboard.driver.objects.base import Object, Table, registry
from outboard.driver.objects.device import device
from outboard.driver.objects.memory import Memory
from outboard.driver.objects.program import Program
from outboard.driver.pool import pool
from outboard.protocol.messages import Argument, Range, Signature
from outboard.work.commands import Command, Form, launch_form

kernels: Table["Kernel"] = registry(cl.INVALID_KERNEL)

_UNSET = -1
_FORMS_KEPT = 64
_SIZE_MAX = 2 * sys.maxsize + 1
_holds, _storage = attrgetter("holds"), attrgetter("storage")

Geometry = tuple[Range | None, Range, Range | None]
"""A launch's offset, size and group."""


class Kernel(Object):
    __slots__ = (
        "_bound",
        "_command",
        "_forms",
        "_layouts",
        "arguments",
        "buffer_parameters",
        "context",
        "group_limit",
        "memories",
        "program",
        "signature",
        "values",
    )
    live = kernels

    def __init__(self, program: Program, signature: Signature) -> None:
        self.context = program.context
        self.program = program
        self.signature = signature
        self.group_limit: int = min(signature.group_limit, device.info["MAX_WORK_GROUP_SIZE"])
        parameters = signature.parameters
        self.arguments: list[Argument] = [b"" if p.kind == "value" else _UNSET for p in parameters]
        """As a `Form` has them, without the buffers' ids or the values."""
        self.values = {index: b"" for index, each in enumerate(parameters) if each.kind == "value"}
        self.buffer_parameters = {n for n, each in enumerate(parameters) if each.kind == "buffer"}
        self.memories: list[Memory | None] = [None] * len(parameters)
        """The arguments that are memory objects. The kernel does not hold them; a launch does."""
        self._bound: tuple[tuple[Memory, ...], tuple[Buffer, ...]] | None = None
        self._layouts: dict[tuple[Argument, ...], dict[Geometry, Form]] = {}
        self._forms: dict[Geometry, Form] | None = None
        """The launches that have passed their checks with the present `arguments`."""
        self._command: Command | None = None
        program.kernels += 1

    def clone(self) -> "Kernel":
        twin = Kernel(self.program, self.signature)
        twin.arguments = self.arguments.copy()
        twin.values = self.values.copy()
        twin.memories = self.memories.copy()
        return twin

    def destroy(self) -> None:
        self.program.kernels -= 1
        super().destroy()

    def bind(self, index: int, memory: Memory | None) -> None:
        self.memories[index] = memory
        self._bound = None
        argument = memory.argument if memory else None
        if argument != self.arguments[index]:
            self.arrange(index, argument)

    def arrange(self, index: int, argument: Argument) -> None:
        """Sets an argument that is part of a launch's form."""
        if argument != self.arguments[index]:
            self.arguments[index] = argument
            self._forms = None

    def local_memory(self) -> int:
        sizes = (size for size in self.arguments if isinstance(size, int) and size != _UNSET)
        return self.signature.local_memory + sum(sizes)

    def launch(self, asked: Geometry) -> tuple[Command | None, tuple[Memory, ...]]:
        """A launch with the arguments as they are now, and the memory objects that it needs."""
        forms = self._forms if self._forms is not None else self._check_arguments()
        held, buffers = self._bound or self._gather()
        if not all(map(_holds, held)):
            raise CLError(cl.INVALID_KERNEL_ARGS)
        form = forms.get(asked)
        if form is None:
            geometry = self._check(*asked)
            if geometry is None:
                return None, ()
            if len(forms) == _FORMS_KEPT:
                forms.clear()
            kernel = self.program.executable().kernels[self.signature.name]
            form = forms[asked] = launch_form(kernel, self.arguments, *geometry)
        command, values = self._command, tuple(self.values.values())
        if not (
            command
            and command.form is form
            and command.buffers is buffers
            and command.values == values
        ):
            command = self._command = Command(form, buffers, values)
        return command, held

    def _check_arguments(self) -> dict[Geometry, Form]:
        layout = tuple(self.arguments)
        if layout not in self._layouts:
            if _UNSET in layout or not all(self.values.values()):
                raise CLError(cl.INVALID_KERNEL_ARGS)
            if self.local_memory() > device.info["LOCAL_MEM_SIZE"]:
                raise CLError(cl.OUT_OF_RESOURCES)
            if len(self._layouts) == _FORMS_KEPT:
                self._layouts.clear()
        self._forms = self._layouts.setdefault(layout, {})
        return self._forms

    def _gather(self) -> tuple[tuple[Memory, ...], tuple[Buffer, ...]]:
        held = tuple(filter(None, self.memories))
        self._bound = held, tuple(map(_storage, held))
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
