"""What the engine and a planner say to each other.

A planner looks at the pool and returns a plan. It changes nothing outside itself, apart from the
notes that it keeps on kernels, templates and buffers. It only ranks: the engine says which members
may run a step, and the proofs say how a launch may be split.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import Any, Protocol

from msgspec import Struct

from outboard.coherence.buffer import Buffer
from outboard.coherence.region import Region
from outboard.planner.decision import Decision
from outboard.planner.schedule import Backup, Chunk, Schedule
from outboard.protocol import messages as m
from outboard.protocol.analysis import Part, Proof
from outboard.work.commands import Command
from outboard.work.program import Kernel, Program
from outboard.work.steps import Step

Shares = tuple[float, ...] | None
"""The parts that a proof is asked for; see `protocol.analysis.Prove`."""


class Readiness(IntEnum):
    """Whether a member may run a kernel."""

    READY = 0
    COMING = 1
    """Perhaps, once it has joined, or a build or a summary has come."""
    UNASKED = 2
    """Likewise, after a `Prepare`."""
    NEVER = 3


class MemberView(Protocol):
    index: int
    bit: int
    name: str
    remote: bool
    description: m.Description | None
    link: m.Link
    sessions: int
    guessing: bool
    """Whether it is running a loop's steps ahead of the program."""
    delayed: float
    """The seconds, in all, for which its launches have waited for the device to begin them."""

    @property
    def ready(self) -> bool: ...

    @property
    def idle(self) -> bool:
        """Whether it has done all that it was given."""


class PoolView(Protocol):
    """Members are named by their index. The local one, if there is one, is the first."""

    @property
    def members(self) -> Sequence[MemberView]: ...

    @property
    def journalling(self) -> bool:
        """Whether anyone will read a `Decision`."""

    @property
    def protected(self) -> bool:
        """Whether the job would survive the loss of a server."""

    @property
    def waits(self) -> int:
        """How often the program has waited for a command."""

    @property
    def read_bytes(self) -> int:
        """How much it has read."""

    @property
    def analysis_seconds(self) -> float:
        """What one more summary may cost the client. Infinite if there is no analyst."""

    def now(self) -> float: ...

    def readiness(self, kernel: Kernel, member: int) -> Readiness: ...

    def build_seconds(self, member: int) -> float | None:
        """What a program's build has taken there on average, if it has been given any."""

    def preparing_seconds(self, programs: Iterable[Program], member: int) -> float:
        """Until it could run these programs, after the builds that it has been given already."""

    def unsettled(self, step: Step) -> bool:
        """Whether a member that the policy needs has yet to join, or to build a step's programs."""

    def summarised(self, kernel: Kernel) -> bool:
        """Whether its summary has come, or never will."""

    def proof(self, launch: Command, shares: Shares) -> Proof | None:
        """None until the analyst has answered a `Prove`."""

    def can_run_parts(self, launch: Command, proof: Proof, members: Sequence[int]) -> bool | None:
        """None until they have answered a `BuildParts`."""


# What to do with a step


class Whole(Struct, frozen=True):
    member: int


class Split(Struct, frozen=True):
    """For a step of one launch."""

    proof: Proof
    part: Callable[[int, int], Part]
    """Joins some of the proof's slabs."""
    schedule: Schedule
    backup: Backup | None = None
    wanted: Sequence[tuple[Buffer, Region]] = ()
    """Results to fetch after each chunk."""


class Cut(Struct, frozen=True):
    """Make it into steps of these lengths, and plan each in its turn."""

    lengths: Sequence[int]


class Wait(Struct, frozen=True):
    """Ask again when anything has happened, and by this time at the latest."""

    until: float = math.inf


class Fail(Struct, frozen=True):
    pass


# What to do besides. These follow the step, and never delay it.


class Prove(Struct, frozen=True):
    """Ask for a launch's proof, or first for its kernel's summary. Asking again costs nothing."""

    launch: Command
    shares: Shares
    urgent: bool = True
    """Other questions are dropped while the analyst is busy."""


class Summarise(Struct, frozen=True):
    """Ask for a kernel's summary. Asking again costs nothing."""

    kernel: Kernel


class Prepare(Struct, frozen=True):
    """Ask for whatever builds and summaries keep a member from running these kernels."""

    kernels: Sequence[Kernel]
    member: int


class BuildParts(Struct, frozen=True):
    program: Program


class Probe(Struct, frozen=True):
    """Measure a link: send it so many bytes of noise and fetch them, or with 0 a small message."""

    member: int
    size: int


Request = Prove | Summarise | Prepare | BuildParts | Probe


class Plan(Struct, frozen=True):
    action: Whole | Split | Cut | Wait | Fail
    requests: Sequence[Request] = ()
    note: Any = None
    """Comes back with each `Timing`. With None, there are no timings."""
    decision: Decision | None = None
    followed: bool = False
    """Whether to journal the decision's outcome too."""


class Timing(Struct, frozen=True):
    """Some of a step's commands have ended on a member."""

    note: Any
    member: int
    first: int
    """The index of the first of them."""
    nanoseconds: list[int]
    """The device's time for each; 0 for one that failed."""
    issued: float
    chunk: Chunk | None
    """If it was a part of a launch."""


class Planner(Protocol):
    def plan(self, step: Step, able: list[int]) -> Plan:
        """`able` has the members that may run all of the step. It is not empty."""

    def idle(self) -> Plan:
        """No step is waiting. The action is a `Wait`."""

    def built(self, program: Program) -> Plan:
        """The program's build has succeeded. Only the requests count."""

    def timed(self, timing: Timing) -> None: ...

    def measured(self, member: int) -> None:
        """Its `link` has news."""

    def changed(self) -> None:
        """A member has joined or left."""
