"""Programs: built on every member, and ready as soon as one of them has answered."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING, Protocol

from blake3 import blake3

from outboard.cl import constants as cl
from outboard.coherence.blob import copy_of
from outboard.config.limits import CRASHES, INLINE_BYTES, SOURCE_BYTES
from outboard.engine.habits import Habit
from outboard.engine.journal import Prepared
from outboard.engine.member import Member
from outboard.engine.promise import Promise, Usage
from outboard.engine.task import Ticket
from outboard.protocol import messages as m
from outboard.protocol.analysis import Outline, Proof

if TYPE_CHECKING:
    from outboard.engine.auto.history import History
    from outboard.engine.engine import Engine
    from outboard.engine.launch import Binding

_SCALARS = {"char": 1, "short": 2, "half": 2, "int": 4, "float": 4, "long": 8, "double": 8}


class BuildCache(Protocol):
    """Successful builds from earlier runs, so that a known program need not wait for its own."""

    def get(self, key: str) -> m.Built | None: ...
    def put(self, key: str, built: m.Built) -> None: ...


class Kernel:
    """What the engine has learned about one kernel of one program."""

    def __init__(self, program: Program, signature: m.Signature) -> None:
        self.program = program
        self.name = signature.name
        self.elements = tuple(_element(each.type_name) for each in signature.parameters)
        self.habits = tuple(Habit() for _ in signature.parameters)
        self.signatures: dict[Member, m.Signature] = {}
        """Its signature on each member that has built it."""
        self.outline: Outline | None = program.outlines.get(self.name)
        self.history: History | None = None
        self.proofs: dict[object, Proof | None] = {}
        """By `Launching.key` and shares. None while the analyst is at work."""
        self.recent: Binding | None = None


class Program:
    def __init__(self, identity: int, recipe: m.Recipe, ticket: Ticket | None) -> None:
        self.id = identity
        self.recipe = recipe
        self.encoded = m.encode(recipe)
        self.digest = blake3(self.encoded).hexdigest(16)
        self.usage = Usage(recipe)
        self.ticket = ticket
        self.built = m.Built(identity, cl.BUILD_PROGRAM_FAILURE, "")
        self.kernels: dict[str, Kernel] = {}
        self.outlines: dict[str, Outline] = {}
        self.crashes = 0
        self.sent = 0
        """A bit for each member whose present session has been asked to build it."""
        self.sent_at: dict[Member, float] = {}
        self.cache_keys: dict[Member, str] = {}
        self.answers: dict[Member, m.Built] = {}
        self.parts: Program | None = None
        """The rewritten program that parts run from, for kernels that need one."""
        self.pinned = False
        """Whether all its launches must go to one member, its `home`."""
        self.home: Member | None = None
        self.last: Member | None = None
        """Where its latest launch went."""


class Programs:
    def __init__(self, engine: Engine, cache: BuildCache | None) -> None:
        self._engine = engine
        self._cache = cache
        self.promise = Promise()
        """What the program has been told of the device. The driver sets it before any build."""
        self._ids = count(1)
        self._live: dict[int, Program] = {}

    def __iter__(self) -> Iterator[Program]:
        return iter(list(self._live.values()))

    def new(self, recipe: m.Recipe, ticket: Ticket | None = None) -> Program:
        return Program(next(self._ids), recipe, ticket)

    def build(self, program: Program) -> None:
        """Send a program to each member that does not have it."""
        if len(program.encoded) > SOURCE_BYTES:
            log = f"The sources and headers are past Outboard's limit of {SOURCE_BYTES} bytes."
            self._finish(program, m.Built(program.id, cl.BUILD_PROGRAM_FAILURE, log))
            return
        self._live[program.id] = program
        for member in self._engine.placement.usable:
            answer = program.answers.get(member)
            if program.sent & member.bit or (answer and answer.status):
                continue
            if lacking := self.promise.lacking(member.description, program.usage):
                log = f"error: this program needs {lacking}, which {member.name} lacks."
                self._accept(program, member, m.Built(program.id, cl.BUILD_PROGRAM_FAILURE, log))
            else:
                self._send(program, member)
        self.settle(program)

    def _send(self, program: Program, member: Member) -> None:
        program.sent |= member.bit
        member.building.append(program.id)
        program.sent_at[member] = self._engine.now()
        encoded = m.encode(self.promise.as_built(program.recipe, member.description))
        program.cache_keys[member] = blake3(encoded + m.encode(member.description)).hexdigest(16)
        if len(encoded) <= INLINE_BYTES:
            member.outbox.append((m.Build(program.id, encoded), None))
        else:
            payload = copy_of(encoded, self._engine.arena)
            member.outbox.append((m.Build(program.id, None), payload))
        member.bulky = True
        if self._cache and (built := self._cache.get(program.cache_keys[member])):
            self._accept(program, member, built)

    def answered(self, member: Member, built: m.Built) -> None:
        if not member.building or member.building.popleft() != built.program:
            raise m.ProtocolError("it answered a build that nobody asked for")
        if program := self._live.get(built.program):
            if (journal := self._engine.journal) is not None and member in program.sent_at:
                times = program.sent_at[member], self._engine.now()
                names = tuple(each.name for each in built.kernels)
                journal.append(Prepared(member.index, *times, names))
            if self._cache and not built.status and member not in program.answers:
                self._cache.put(program.cache_keys[member], built)
            self._accept(program, member, built)
            self.settle(program)

    def _accept(self, program: Program, member: Member, built: m.Built) -> None:
        program.answers[member] = built
        program.pinned |= built.stateful
        for kernel in program.kernels.values():
            kernel.signatures.pop(member, None)
        for signature in built.kernels:
            if signature.name not in program.kernels:
                program.kernels[signature.name] = Kernel(program, signature)
            program.kernels[signature.name].signatures[member] = signature

    def settle(self, program: Program) -> None:
        """Finish a build at its first success, or when no member is left that might succeed."""
        if not program.ticket:
            return
        # A compiler's log comes ahead of the reason why a member was not asked.
        asked_first = sorted(program.answers, key=lambda member: member not in program.sent_at)
        answers = [program.answers[member] for member in asked_first]
        if success := next((built for built in answers if not built.status), None):
            self._finish(program, success)
        elif not self.awaited(program):
            log = "No device is available to build this program."
            nobody = m.Built(program.id, cl.OUT_OF_RESOURCES, log)
            self._finish(program, answers[0] if answers else nobody)

    def awaited(self, program: Program) -> bool:
        """Whether some member's verdict is still to come."""
        members = self._engine.members
        return any(each.state != "gone" and each not in program.answers for each in members)

    def _finish(self, program: Program, built: m.Built) -> None:
        program.built = built
        if program.ticket:
            status = built.status if built.status == cl.OUT_OF_RESOURCES else 0
            self._engine.finished.append((program.ticket, status, 0))
            program.ticket = None

    def is_live(self, program: Program) -> bool:
        return program.id in self._live

    def forget(self, program: Program) -> None:
        self._live.pop(program.id, None)
        for member in self._engine.members:
            if program.sent & member.bit:
                member.outbox.append((m.Forget(program.id), None))
        program.sent = 0
        for kernel in program.kernels.values():
            kernel.recent = None
            if kernel.history:
                kernel.history.forget()
        self._engine.analysis.discard(program)
        if program.parts:
            self.forget(program.parts)

    def blame(self, member: Member) -> bool:
        """Whether a crash may be its compiler's. A program that always causes one fails there."""
        if not member.building:
            return False
        if program := self._live.get(member.building[0]):
            program.crashes += 1
            if program.crashes > CRASHES:
                log = f"The compiler of {member.name} crashed on this program."
                self._accept(program, member, m.Built(program.id, cl.BUILD_PROGRAM_FAILURE, log))
        return True

    def disown(self, member: Member) -> None:
        for program in self:
            program.sent &= ~member.bit


def _element(type_name: str) -> int:
    scalar = re.search("|".join(_SCALARS), type_name)
    return _SCALARS[scalar[0]] if scalar else 0
