"""Steps on the wire: commands that are sent once, and afterwards named by their slot."""

from collections.abc import Iterable, Iterator, Sequence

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


def _buffers(command: m.Launch | m.Copy) -> list[int]:
    if isinstance(command, m.Copy):
        return [command.source, command.target]
    return [each.buffer for each in command.arguments if isinstance(each, _NAMING)]


class _Kept:
    """One slot's commands, and which of them each buffer and each value belongs to."""

    def __init__(self, commands: Sequence[m.Launch | m.Copy]) -> None:
        self.commands = list(commands)
        roles: dict[int, int] = {}
        self._roles = [[roles.setdefault(b, len(roles)) for b in _buffers(c)] for c in commands]
        self._buffers = list(roles)
        self._users: list[set[int]] = [set() for _ in roles]
        self._values: list[bytes] = []
        self._owners: list[int] = []
        self._starts: list[int] = []
        for index, command in enumerate(commands):
            for role in self._roles[index]:
                self._users[role].add(index)
            arguments = command.arguments if isinstance(command, m.Launch) else ()
            values = [each for each in arguments if type(each) is bytes]
            self._starts.append(len(self._values))
            self._values += values
            self._owners += [index] * len(values)
        self._starts.append(len(self._values))

    def change(self, repeat: m.Repeat) -> None:
        changed: set[int] = set()
        for role, buffer in repeat.buffers.items():
            self._buffers[role] = buffer
            changed |= self._users[role]
        for place, value in repeat.values.items():
            self._values[place] = value
            changed.add(self._owners[place])
        for index in changed:
            buffers = map(self._buffers.__getitem__, self._roles[index])
            values = self._values[self._starts[index] : self._starts[index + 1]]
            self.commands[index] = filled(self.commands[index], buffers, values)


class Slots:
    """A member's side: turns steps back into the commands that they stand for."""

    def __init__(self) -> None:
        self._kept: dict[int, _Kept] = {}

    def expand(self, requests: Iterable[m.Request]) -> Iterator[m.Command]:
        for request in requests:
            if isinstance(request, m.Repeat):
                try:
                    kept = self._kept[request.slot]
                    if request.buffers or request.values:
                        kept.change(request)
                except LookupError:
                    raise m.ProtocolError("a repeat does not match the step in its slot") from None
                yield from kept.commands
            elif isinstance(request, m.Step):
                if not (0 <= request.slot < SLOTS and len(request.commands) <= STEP_COMMANDS):
                    raise m.ProtocolError("a step is past the limit on slots or on commands")
                self._kept[request.slot] = _Kept(request.commands)
                yield from request.commands
            else:
                yield request
