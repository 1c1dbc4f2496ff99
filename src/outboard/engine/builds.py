"""Building programs on members. A build ends as soon as one of them has succeeded.

Where a planner chooses members, building is lazy. A program that an earlier run has built goes to
a member only with one of its kernels. A new one goes to every server, and to the local member
unless that is neither in use nor the quicker to build.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import Protocol

from blake3 import blake3
from msgspec import Struct

from outboard.cl import constants as cl
from outboard.config.limits import CRASHES, SOURCE_BYTES
from outboard.engine.instructions import Finish, Output
from outboard.engine.journal import Prepared
from outboard.engine.member import Member
from outboard.engine.membership import Membership
from outboard.protocol import messages as m
from outboard.work.commands import Ticket
from outboard.work.program import Kernel, Program
from outboard.work.promise import Promise

_USUAL_SECONDS = 0.05
"""For a build on a member that has yet to be given one."""


class BuildCache(Protocol):
    """Successful builds from earlier runs, so that a known program need not wait for its own."""

    def get(self, key: str) -> m.Built | None: ...
    def put(self, key: str, built: m.Built) -> None: ...


class _Request(Struct):
    session: int
    at: float
    cache_key: str


class _Build(Struct):
    program: Program
    ticket: Ticket | None
    requests: dict[Member, _Request] = {}
    """The latest that each member was sent."""
    crashes: int = 0
    everywhere: bool = False
    known: bool | None = None
    """Whether an earlier run had built it, once that has been looked up."""

    def is_on(self, member: Member) -> bool:
        request = self.requests.get(member)
        return request is not None and request.session == member.sessions


class _Pace(Struct):
    """How one member's builds have gone."""

    seconds: float = 0
    count: int = 0
    since: float = 0
    """When it began on the one in hand."""
    outrun: bool = False
    """Whether another member answered before it did, the last time."""


class Builds:
    def __init__(
        self,
        membership: Membership,
        cache: BuildCache | None,
        clock: Callable[[], float],
        output: Output,
        *,
        lazy: bool,
    ) -> None:
        self.lazy = lazy
        self.succeeded: list[Program] = []
        """Since the engine last looked."""
        self.in_use: int | None = None
        """The member that the latest launch went to."""
        self.promise = Promise()
        """What the program has been told of the device. The driver sets it before any build."""
        self.changes = 0
        """Rises whenever a member's answer is taken."""
        self._membership = membership
        self.cache = cache
        self._now = clock
        self._output = output
        self._ids = count(1)
        self._live: dict[int, _Build] = {}
        self._paces = {member: _Pace() for member in membership.members}

    def __iter__(self) -> Iterator[Program]:
        return iter([build.program for build in self._live.values()])

    def __contains__(self, program: Program) -> bool:
        return program.id in self._live

    def build(
        self, program: Program, ticket: Ticket | None = None, *, everywhere: bool = False
    ) -> None:
        program.id = program.id or next(self._ids)
        build = self._live.get(program.id) or _Build(program, ticket)
        if len(program.encoded) > SOURCE_BYTES:
            log = f"The sources and headers are past Outboard's limit of {SOURCE_BYTES} bytes."
            self._finish(build, _failure(program, log))
            return
        self._live[program.id] = build
        build.everywhere |= everywhere or not self.lazy
        members = self._membership.usable
        if not build.everywhere:
            for member in members:
                if member.index not in program.answers and not self._lacks(program, member):
                    self._recall(program, member, self._as_built(program, member)[1])
            if build.known is None and members:
                build.known = any(not each.status for each in program.answers.values())
            wanted = [each for each in members if each.remote or not self._spared(each)]
            members = [] if build.known else [e for e in wanted if e.index not in program.answers]
        for member in members:
            self.provide(program, member)
        self._settle(build)

    def _spared(self, local: Member) -> bool:
        behind = self._paces[local].outrun or (local.building and self.in_use is not None)
        return bool(behind) and self.in_use != local.index and len(self._membership.usable) > 1

    def review(self) -> None:
        """A member has joined or left."""
        for build in list(self._live.values()):
            build.program.sent = sum(each.bit for each in build.requests if build.is_on(each))
            if build.ticket or build.program.kernels or not build.program.answers:
                self.build(build.program)

    def provide(self, program: Program, member: Member) -> None:
        """Send a program to a member, unless it has it or has failed on it."""
        build, answer = self._live.get(program.id), program.answers.get(member.index)
        if build is None or build.is_on(member) or (answer and answer.status):
            return
        if self._lacks(program, member):
            return
        encoded, key = self._as_built(program, member)
        build.requests[member] = _Request(member.sessions, self._now(), key)
        program.sent |= member.bit
        if not member.building:
            self._paces[member].since = self._now()
        member.building.append(program.id)
        member.post(partial(m.Build, program.id), encoded)
        if answer is None or not self.lazy:
            self._recall(program, member, key)

    def _lacks(self, program: Program, member: Member) -> bool:
        if lacking := self.promise.lacking(member.description, program.usage):
            log = f"error: this program needs {lacking}, which {member.name} lacks."
            self._accept(program, member, _failure(program, log))
        return bool(lacking)

    def _as_built(self, program: Program, member: Member) -> tuple[bytes, str]:
        """The recipe for a member, and its key in the cache."""
        encoded = m.encode(self.promise.as_built(program.recipe, member.description))
        return encoded, blake3(encoded + m.encode(member.description)).hexdigest(16)

    def _recall(self, program: Program, member: Member, key: str) -> None:
        if self.cache and (built := self.cache.get(key)):
            self._accept(program, member, built)

    def answered(self, member: Member, built: m.Built) -> None:
        if not member.building or member.building.popleft() != built.program:
            raise m.ProtocolError("it answered a build that nobody asked for")
        build, pace, now = self._live.get(built.program), self._paces[member], self._now()
        pace.seconds, pace.count, pace.since = pace.seconds + now - pace.since, pace.count + 1, now
        if build and (request := build.requests.get(member)):
            names, digest = tuple(each.name for each in built.kernels), build.program.digest
            for_parts = any(each.parts is build.program for each in self)
            self._output.record(Prepared(member.index, request.at, now, names, digest, for_parts))
            if self.cache and not built.status and member.index not in build.program.answers:
                self.cache.put(request.cache_key, built)
            pace.outrun = pace.outrun if build.known else not build.ticket
            self._accept(build.program, member, built)
            self._settle(build)

    def seconds(self, member: Member) -> float | None:
        """What a build takes there on average, counting the one in hand if it has taken longer."""
        pace = self._paces[member]
        in_hand = self._now() - pace.since if member.building else 0
        if not pace.count:
            return in_hand or None
        return max(pace.seconds / pace.count, (pace.seconds + in_hand) / (pace.count + 1))

    def backlog(self, member: Member, more: int) -> float:
        """Seconds until it has built what it was given, and so many more programs."""
        in_hand = self._now() - self._paces[member].since if member.building else 0
        each, count = self.seconds(member) or _USUAL_SECONDS, len(member.building) + more
        return max(count * each - in_hand, in_hand / 2)

    def _accept(self, program: Program, member: Member, built: m.Built) -> None:
        self.changes += 1
        program.answers[member.index] = built
        program.pinned |= built.stateful
        for kernel in program.kernels.values():
            kernel.signatures.pop(member.index, None)
        for signature in built.kernels:
            if signature.name not in program.kernels:
                program.kernels[signature.name] = Kernel(program, signature)
            program.kernels[signature.name].signatures[member.index] = signature

    def _settle(self, build: _Build) -> None:
        """Finish a build at its first success, or when no member is left that might succeed."""
        if not build.ticket:
            return
        program = build.program
        pending = [e for e in build.requests if build.is_on(e) and e.index not in program.answers]
        if not pending and all(each.status for each in program.answers.values()):
            for member in self._membership.usable:
                self.provide(program, member)
        asked = {member.index for member in build.requests}
        # A compiler's log comes ahead of the reason why a member was not asked.
        answers = [
            program.answers[n] for n in sorted(program.answers, key=lambda n: n not in asked)
        ]
        if success := next((built for built in answers if not built.status), None):
            self._finish(build, success)
        elif not self.awaited(program):
            log = "No device is available to build this program."
            nobody = m.Built(program.id, cl.OUT_OF_RESOURCES, log)
            self._finish(build, answers[0] if answers else nobody)

    def awaited(self, program: Program) -> bool:
        """Whether some member's verdict is still to come."""
        coming = filter(self._membership.may_join, self._membership.members)
        return any(each.index not in program.answers for each in coming)

    def _finish(self, build: _Build, built: m.Built) -> None:
        build.program.built = built
        if build.ticket:
            status = built.status if built.status == cl.OUT_OF_RESOURCES else 0
            self._output.finish(Finish((build.ticket,), status))
            build.ticket = None
            self.succeeded += [] if built.status else [build.program]

    def forget(self, program: Program) -> None:
        if build := self._live.pop(program.id, None):
            for member in filter(build.is_on, build.requests):
                member.outbox.append(m.Forget(program.id))
        program.sent = 0
        if program.parts:
            self.forget(program.parts)
            program.parts = None

    def blame(self, member: Member) -> bool:
        """Whether a crash may be its compiler's. A program that always causes one fails there."""
        if not member.building:
            return False
        if build := self._live.get(member.building[0]):
            build.crashes += 1
            if build.crashes > CRASHES:
                log = f"The compiler of {member.name} crashed on this program."
                self._accept(build.program, member, _failure(build.program, log))
        return True


def _failure(program: Program, log: str) -> m.Built:
    return m.Built(program.id, cl.BUILD_PROGRAM_FAILURE, log)
