"""The engine's side of the conversation with the analyst."""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from outboard.engine import promise
from outboard.protocol import analysis as a
from outboard.protocol import messages as m

if TYPE_CHECKING:
    from collections.abc import Callable

    from outboard.engine.engine import Engine
    from outboard.engine.launch import Launching
    from outboard.engine.member import Member
    from outboard.engine.program import Kernel, Program

UNKNOWN = a.Proof(None, obstacle="the kernel has no summary")

_PROOFS_KEPT = 256
_CASUAL_QUESTIONS = 2
"""Questions that nobody waits for are dropped while this many are unanswered."""


class Analysis:
    def __init__(self, engine: Engine, enabled: bool) -> None:
        self.enabled = enabled
        self.outbox: list[a.Question] = []
        self._engine = engine
        self._asked: deque[tuple[Program, Callable[[Any], None]]] = deque()
        self._begun: set[Program] = set()
        self._open: set[Program] = set()
        self._probes: dict[Member, deque[_Survey]] = {}
        self._surveyed: dict[Program, tuple[str, ...]] = {}

    @property
    def idle(self) -> bool:
        return not self._asked

    def building(self, program: Program) -> None:
        """Where launches may be split, a summary is wanted by the time that the build ends."""
        if len(self._engine.members) > 1:
            self.summarise(program)

    def summarise(self, program: Program) -> bool:
        """Ask for a program's summary, once. True when it has come, or never will."""
        if program not in self._begun:
            if self.enabled and self._provable():
                self._begun.add(program)
                self._open.add(program)
                self._analyse(program, None)
            else:
                self._unanalysed(program)
        return program not in self._open

    def _provable(self) -> bool:
        return all(promise.provable(member.description) for member in self._engine.members)

    def _unanalysed(self, program: Program) -> None:
        """Nothing shows that members would make the same code of it, so it stays on one."""
        self._open.discard(program)
        if not promise.same_compiler([member.description for member in self._engine.members]):
            program.pinned |= program.usage.may_differ

    def _analyse(self, program: Program, macros: list[dict[str, int | None]] | None) -> None:
        self.outbox.append(a.Analyse(program.id, program.recipe, macros))
        self._asked.append((program, partial(self._summarised, program)))

    def _summarised(self, program: Program, answer: a.Answer | None) -> None:
        if program not in self._begun:
            return
        if isinstance(answer, a.Wanted):
            self._surveyed[program] = answer.names
            self._survey(program)
            return
        self._open.discard(program)
        if isinstance(answer, a.Analysed):
            program.pinned |= not answer.portable
            if not answer.kernels and program not in self._surveyed:
                self._unanalysed(program)
            if answer.parts and not program.parts:
                program.parts = self._engine.programs.new(answer.parts)
            program.outlines = answer.kernels
            for kernel in program.kernels.values():
                _outline(kernel, answer.kernels.get(kernel.name))
            if auto := self._engine.placement.auto:
                auto.summarised()

    def _survey(self, program: Program) -> None:
        """Ask each member for its own values of the macros that the source tests."""
        lacking = partial(self._engine.programs.promise.lacking, usage=program.usage)
        members = [each for each in self._engine.placement.usable if not lacking(each.description)]
        survey = _Survey(program, len(members))
        probe = m.Probe(self._surveyed[program], program.recipe.units[0].options)
        for member in members:
            member.outbox.append((probe, None))
            self._probes.setdefault(member, deque()).append(survey)
        if not members:
            self._open.discard(program)

    def probed(self, member: Member, values: dict[str, int | None] | None) -> None:
        if not self._probes.get(member):
            raise m.ProtocolError("it sent macros that nobody asked for")
        survey = self._probes[member].popleft()
        survey.answers.append(values and self._engine.programs.promise.macros(values))
        if len(survey.answers) == survey.members and survey.program in self._begun:
            known = [each for each in survey.answers if each is not None]
            if len(known) == survey.members:
                self._analyse(survey.program, known)
            else:
                self._unanalysed(survey.program)

    def joined(self) -> None:
        """A summary that rests on members' macros or their width may not hold for a newcomer."""
        for program in list(self._surveyed if self._provable() else self._begun):
            self.discard(program)
            self.summarise(program)

    def left(self, member: Member) -> None:
        while self._probes.get(member):
            self.probed(member, None)

    def proof(
        self, launch: Launching, shares: tuple[float, ...] | None, *, wait: bool
    ) -> a.Proof | None:
        """A launch's proof, or None if it has not come yet."""
        kernel = launch.kernel
        if not self.summarise(kernel.program):
            return None
        if kernel.outline is None:
            return UNKNOWN
        key = (launch.key(kernel.outline), shares)
        if key in kernel.proofs or (not wait and len(self._asked) >= _CASUAL_QUESTIONS):
            return kernel.proofs.get(key)
        if len(kernel.proofs) >= _PROOFS_KEPT:
            del kernel.proofs[next(iter(kernel.proofs))]
        kernel.proofs[key] = None
        slots = {buffer.id: slot for slot, buffer in enumerate(launch.buffers())}
        arguments = tuple(
            replace(each, buffer=slots[each.buffer])
            if isinstance(each, m.BufferArgument | m.ImageArgument)
            else each
            for each in launch.arguments
        )
        geometry = (launch.offset, launch.size, launch.group)
        self.outbox.append(a.Prove(kernel.program.id, kernel.name, arguments, *geometry, shares))
        self._asked.append((kernel.program, partial(_proved, kernel.proofs, key)))
        return None

    def receive(self, answer: a.Answer) -> None:
        self._asked.popleft()[1](answer)

    def died(self) -> None:
        """The analyst has gone. The program that it was reading goes without a summary."""
        asked, self._asked = self._asked, deque()
        self.outbox.clear()
        for program in list(self._begun):
            self._reset(program)
        if asked:
            self._begun.add(asked[0][0])
            self._unanalysed(asked[0][0])

    def discard(self, program: Program) -> None:
        if program in self._begun:
            self._reset(program)
            self.outbox.append(a.Discard(program.id))
            # Answers that are on their way describe a state of affairs that has passed.
            self._asked = deque(
                (subject, _ignore if subject is program else take) for subject, take in self._asked
            )
            for surveys in self._probes.values():
                for survey in surveys:
                    if survey.program is program:
                        survey.members = -1

    def _reset(self, program: Program) -> None:
        self._begun.discard(program)
        self._open.discard(program)
        self._surveyed.pop(program, None)
        program.outlines = {}
        for kernel in program.kernels.values():
            _outline(kernel, None)


class _Survey:
    def __init__(self, program: Program, members: int) -> None:
        self.program = program
        self.members = members
        self.answers: list[dict[str, int | None] | None] = []


def _outline(kernel: Kernel, outline: a.Outline | None) -> None:
    kernel.outline = outline
    kernel.proofs = {}
    kernel.recent = None


def _proved(proofs: dict[object, a.Proof | None], key: object, proof: a.Proof) -> None:
    proofs[key] = proof


def _ignore(answer: a.Answer) -> None:
    pass
