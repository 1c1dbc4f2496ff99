"""All that can happen to the engine."""

from msgspec import Struct

from outboard.coherence.buffer import Buffer
from outboard.coherence.region import Region
from outboard.protocol.analysis import Answer
from outboard.protocol.frames import Frame
from outboard.work.commands import Command, Ticket
from outboard.work.program import Program

# The program's commands. They take effect in the order given, whichever members run them.


class Create(Struct):
    buffer: Buffer


class Release(Struct):
    buffer: Buffer


class Write(Struct):
    """Done by the time that the engine returns, since it takes a copy."""

    buffer: Buffer
    region: Region
    source: memoryview
    """The region's bytes, end to end."""
    streamed: bool = False
    """Whether it is one chunk of a large write, and so may go on to a member at once."""


class Invalidate(Struct):
    """A large write of this region follows, so its old bytes may be dropped first."""

    buffer: Buffer
    region: Region


class Fill(Struct):
    buffer: Buffer
    start: int
    end: int
    pattern: bytes
    ticket: Ticket


class Read(Struct):
    buffer: Buffer
    region: Region
    target: memoryview
    ticket: Ticket


class Enqueue(Struct, gc=False):
    command: Command
    ticket: Ticket


class Build(Struct):
    program: Program
    ticket: Ticket


class Forget(Struct):
    program: Program


class Flush(Struct):
    """The program is about to wait, or has gone quiet. This ends a step."""


class Waited(Struct):
    """The program has waited for a command, or would have if that had not ended already."""


class Profile(Struct):
    """From now on, the program may ask how long each command took."""


# Other processes, and time


class Received(Struct, gc=False):
    member: int
    frames: list[Frame]


class Closed(Struct):
    """A member's process has ended without a word."""

    member: int


class Answered(Struct):
    answers: list[Answer]


class AnalystDied(Struct):
    pass


class Alarm(Struct):
    """The time that `Engine.alarm` named has come. The first one starts the members."""


Event = (Create | Release | Write | Invalidate | Fill | Read | Enqueue | Build | Forget | Flush) | (
    Waited | Profile | Received | Closed | Answered | AnalystDied | Alarm
)
