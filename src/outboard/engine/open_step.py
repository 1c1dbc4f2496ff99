"""The step that the program is still adding to."""

from collections.abc import Callable

from outboard.coherence.buffer import Buffer
from outboard.protocol.steps import STEP_COMMANDS
from outboard.work.commands import Command, Ticket

_LONG = 32


class OpenStep:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.commands: list[Command] = []
        self.began = 0.0
        """When its first command came."""
        self._now = clock
        self._tickets: list[Ticket] = []
        self._buffers: set[Buffer] = set()
        self._counted = 0
        """The commands whose buffers are in that set. Most steps are never asked."""

    def ends_before(self, command: Command) -> bool:
        """A loop that never waits is cut where it comes round, so that its steps repeat."""
        length = len(self.commands)
        return length >= _LONG and (
            command.form == self.commands[0].form or length == STEP_COMMANDS
        )

    def add(self, command: Command, ticket: Ticket) -> None:
        if not self.commands:
            self.began = self._now()
        self.commands.append(command)
        self._tickets.append(ticket)

    def touches(self, buffer: Buffer) -> bool:
        return bool(self.commands) and buffer in self.buffers()

    def buffers(self) -> set[Buffer]:
        for command in self.commands[self._counted :]:
            self._buffers.update(command.buffers)
        self._counted = len(self.commands)
        return self._buffers

    def take(self) -> tuple[list[Command], list[Ticket]]:
        taken = self.commands, self._tickets
        self.commands, self._tickets, self._counted = [], [], 0
        self._buffers.clear()
        return taken
