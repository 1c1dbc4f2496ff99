"""Building programs on every member. A build ends as soon as one of them has succeeded."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Protocol

from blake3 import blake3
from msgspec import Struct

from outboard.cl import constants as cl
from outboard.coherence.blob import copy_of
from outboard.config.limits import CRASHES, INLINE_BYTES, SOURCE_BYTES
from outboard.engine.instructions import Finish, Output
from outboard.engine.journal import Prepared
from outboard.engine.member import Member, Source
from outboard.engine.membership import Membership
from outboard.protocol import messages as m
from outboard.protocol.arena import Arena
from outboard.work.commands import Ticket
from outboard.work.program import Kernel, Program
from outboard.work.promise import Promise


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

    def is_on(self, member: Member) -> bool:
        request = self.requests.get(member)
        return request is not None and request.session == member.sessions


class Builds:
    def __init__(
        self,
        membership: Membership,
        arena: Arena,
        cache: BuildCache | None,
        clock: Callable[[], float],
        output: Output,
    ) -> None:
        self.promise = Promise()
        """What the program has been told of the device. The driver sets it before any build."""
        self.changes = 0
        """Rises whenever a member's answer is taken."""
        self._membership = membership
        self._arena = arena
        self._cache = cache
        self._now = clock
        self._output = output
        self._ids = count(1)
        self._live: dict[int, _Build] = {}

    def __iter__(self) -> Iterator[Program]:
        return iter([build.program for build in self._live.values()])

    def __contains__(self, program: Program) -> bool:
        return program.id in self._live

    def build(self, program: Program, ticket: Ticket | None = None) -> None:
        """Send a program to each member that does not have it."""
        program.id = program.id or next(self._ids)
        build = self._live.get(program.id) or _Build(program, ticket)
        if len(program.encoded) > SOURCE_BYTES:
            log = f"The sources and headers are past Outboard's limit of {SOURCE_BYTES} bytes."
            self._finish(build, _failure(program, log))
            return
        self._live[program.id] = build
        for member in self._membership.usable:
            answer = program.answers.get(member.index)
            if build.is_on(member) or (answer and answer.status):
                continue
            if lacking := self.promise.lacking(member.description, program.usage):
                log = f"error: this program needs {lacking}, which {member.name} lacks."
                self._accept(program, member, _failure(program, log))
            else:
                self._send(build, member)
        self._settle(build)

    def review(self) -> None:
        """A member has joined or left."""
        for build in list(self._live.values()):
            if build.ticket or build.program.kernels or not build.program.answers:
                self.build(build.program)

    def _send(self, build: _Build, member: Member) -> None:
        program = build.program
        encoded = m.encode(self.promise.as_built(program.recipe, member.description))
        key = blake3(encoded + m.encode(member.description)).hexdigest(16)
        build.requests[member] = _Request(member.sessions, self._now(), key)
        member.building.append(program.id)
        if len(encoded) <= INLINE_BYTES:
            member.outbox.append(m.Build(program.id, encoded))
        else:
            member.outbox.append(Source(program.id, copy_of(encoded, self._arena)))
        member.urgent = True
        if self._cache and (built := self._cache.get(key)):
            self._accept(program, member, built)

    def answered(self, member: Member, built: m.Built) -> None:
        if not member.building or member.building.popleft() != built.program:
            raise m.ProtocolError("it answered a build that nobody asked for")
        build = self._live.get(built.program)
        if build and (request := build.requests.get(member)):
            names = tuple(each.name for each in built.kernels)
            self._output.record(Prepared(member.index, request.at, self._now(), names))
            if self._cache and not built.status and member.index not in build.program.answers:
                self._cache.put(request.cache_key, built)
            self._accept(build.program, member, built)
            self._settle(build)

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
        program, asked = build.program, {member.index for member in build.requests}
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
        members = self._membership.members
        return any(not each.gone and each.index not in program.answers for each in members)

    def _finish(self, build: _Build, built: m.Built) -> None:
        build.program.built = built
        if build.ticket:
            status = built.status if built.status == cl.OUT_OF_RESOURCES else 0
            self._output.finish(Finish((build.ticket,), status))
            build.ticket = None

    def forget(self, program: Program) -> None:
        if build := self._live.pop(program.id, None):
            for member in filter(build.is_on, build.requests):
                member.outbox.append(m.Forget(program.id))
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
