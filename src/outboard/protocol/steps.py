"""Steps on the wire: commands that are sent once, and afterwards named by their slot."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from outboard.protocol import messages as m

SLOTS = 256
"""Steps that a member keeps. The client chooses which."""

STEP_COMMANDS = 128
"""The most commands in one step."""

_NAMING = (m.BufferArgument, m.ImageArgument)


def filled(
    command: m.Launch | m.Copy, buffers: Iterable[int], values: Iterable[bytes]
) -> m.Launch | m.Copy:
    """A command with other buffers and other values, each in the order of its arguments."""
    buffers, values = iter(buffers), iter(values)
    if isinstance(command, m.Copy):
        return replace(command, source=next(buffers), target=next(buffers))
    arguments = [
        next(values)
        if type(each) is bytes
        else replace(each, buffer=next(buffers))
        if isinstance(each, _NAMING)
        else each
        for each in command.arguments
    ]
    return replace(command, arguments=tuple(arguments))


Site = int
"""Tells apart all the commands that slots hold. Other commands have -1."""


class _Kept:
    """One slot's commands, and where in them each buffer and each value stands."""

    def __init__(self, step: m.Step) -> None:
        self.commands = list(step.commands)
        self.sites = range(step.slot * STEP_COMMANDS, (step.slot + 1) * STEP_COMMANDS)
        self._arguments = [_arguments(command) for command in step.commands]
        buffers: dict[int, list[tuple[int, int]]] = {}
        self._values: list[tuple[int, int]] = []
        for index, arguments in enumerate(self._arguments):
            for place, argument in enumerate(arguments):
                if isinstance(argument, _NAMING):
                    buffers.setdefault(argument.buffer, []).append((index, place))
                elif type(argument) is bytes:
                    self._values.append((index, place))
        self._roles = list(buffers.values())

    def change(self, repeat: m.Repeat) -> None:
        arguments, changed = self._arguments, set()
        for role, buffer in repeat.buffers.items():
            for index, place in self._roles[role]:
                arguments[index][place] = replace(arguments[index][place], buffer=buffer)
                changed.add(index)
        for number, value in repeat.values.items():
            index, place = self._values[number]
            arguments[index][place] = value
            changed.add(index)
        for index in changed:
            old, new = self.commands[index], arguments[index]
            if isinstance(old, m.Copy):
                self.commands[index] = replace(old, source=new[0].buffer, target=new[1].buffer)
            else:
                geometry = old.offset, old.size, old.group
                self.commands[index] = m.Launch(old.program, old.kernel, tuple(new), *geometry)


def _arguments(command: m.Launch | m.Copy) -> list[Any]:
    if isinstance(command, m.Copy):
        return [m.BufferArgument(buffer, 0, 0) for buffer in (command.source, command.target)]
    return list(command.arguments)


class Slots:
    """A member's side: turns steps back into the commands that they stand for."""

    def __init__(self) -> None:
        self.timed = False
        """As the latest repeat says."""
        self._kept: dict[int, _Kept] = {}

    def expand(self, requests: Iterable[m.Request]) -> Iterator[tuple[m.Command, Site]]:
        for request in requests:
            if isinstance(request, m.Repeat):
                try:
                    kept = self._kept[request.slot]
                    if request.buffers or request.values:
                        kept.change(request)
                except LookupError:
                    raise m.ProtocolError("a repeat does not match the step in its slot") from None
                self.timed = request.timed
                yield from zip(kept.commands, kept.sites, strict=False)
            elif isinstance(request, m.Step):
                if not (0 <= request.slot < SLOTS and len(request.commands) <= STEP_COMMANDS):
                    raise m.ProtocolError("a step is past the limit on slots or on commands")
                self._kept[request.slot] = _Kept(request)
                yield from zip(request.commands, itertools.repeat(-1), strict=False)
            else:
                yield request, -1
