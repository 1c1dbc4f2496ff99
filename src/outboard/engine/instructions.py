"""All that the engine can ask of whoever drives it."""

from collections.abc import Sequence

from msgspec import Struct

from outboard.engine.journal import Failed, Record
from outboard.protocol.analysis import Question
from outboard.protocol.frames import Frame
from outboard.work.commands import Ticket


class Connect(Struct):
    """Start a member's process: the local worker, or the courier to a server."""

    member: int


class Disconnect(Struct):
    member: int


class Send(Struct, gc=False):
    member: int
    frames: list[Frame]


class Ask(Struct):
    """Put a question to the analyst, starting it if need be."""

    question: Question


class Finish(Struct, gc=False):
    """Commands have ended. Write out what they printed, and then tell their tickets."""

    tickets: Sequence[Ticket]
    status: int = 0
    nanoseconds: Sequence[int] = (0,)
    printed: bytes = b""


class Say(Struct):
    """Show the user one line."""

    line: str


Instruction = Connect | Disconnect | Send | Ask | Finish | Say


class Output:
    """Where the engine's parts leave their instructions, and their records for the journal."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.journal: list[Record] | None = None
        self.cause = ""
        """What to say if a command fails."""
        self._said: set[str] = set()

    def finish(self, finish: Finish) -> None:
        if finish.status:
            self.record(Failed(len(finish.tickets)))
            if self.cause:
                self.say(self.cause)
        self.instructions.append(finish)

    def say(self, line: str) -> None:
        """Tell the user something, once."""
        if line not in self._said:
            self._said.add(line)
            self.instructions.append(Say(line))

    def record(self, record: Record) -> None:
        if self.journal is not None:
            self.journal.append(record)
