"""The engine's side of the conversation with the analyst."""

from collections import deque
from collections.abc import Callable
from operator import mod
from typing import Any

from msgspec import Struct

from outboard.engine.builds import Builds
from outboard.engine.instructions import Ask, Output
from outboard.engine.journal import Prepared
from outboard.engine.member import Member
from outboard.engine.membership import Membership
from outboard.planner.interface import Prove, Shares
from outboard.protocol import analysis as a
from outboard.protocol import messages as m
from outboard.protocol.steps import filled
from outboard.work import promise
from outboard.work.commands import Command
from outboard.work.program import Kernel, Program
from outboard.work.steps import Step

_UNKNOWN = a.Proof(None, obstacle="the kernel has no summary")
_UNEVEN = a.Proof(None, obstacle="its work-groups are not all of one size")

_PROOFS_KEPT = 256
_CASUAL_QUESTIONS = 2
"""Questions that nobody waits for are dropped while this many are unanswered."""


class _Study(Struct, eq=False):
    """A program that the analyst has been given. An answer about an older study is ignored."""

    program: Program
    open: bool = True
    """Whether its summary is still to come."""
    macros: tuple[str, ...] = ()
    """Those that its source tests, and that each member defines for itself."""
    surveyed: int = 0
    values: list[dict[str, int | None] | None] = []
    """How many members have been asked for them, and their answers so far."""
    deferred: Prove | None = None
    """The latest proof that was wanted before the summary had come."""


class _Question(Struct):
    study: _Study
    kernel: Kernel | None = None
    """None for a summary."""
    key: object = None
    shares: Shares = None


class Analysis:
    def __init__(
        self,
        enabled: bool,
        membership: Membership,
        builds: Builds,
        clock: Callable[[], float],
        output: Output,
    ) -> None:
        self.enabled = enabled
        self.knowledge = 0
        """Rises whenever what is known of some kernel changes."""
        self.summaries = 0
        """Rises whenever that is more than a proof."""
        self._membership = membership
        self._builds = builds
        self._now = clock
        self._output = output
        self._studies: dict[Program, _Study] = {}
        self._asked: deque[_Question] = deque()
        self._busy_since = 0.0
        self._probes: dict[Member, deque[_Study]] = {}

    # Summaries

    def summarised(self, program: Program) -> bool:
        """Whether its summary has come, or never will."""
        study = self._studies.get(program)
        return not study.open if study else not self.enabled

    def summarise(self, program: Program) -> _Study:
        """Ask for a program's summary, once."""
        study = self._studies.get(program)
        if study is None:
            study = self._studies[program] = _Study(program)
            if self.enabled and self._provable() and not program.usage.is_il:
                self._ask(a.Analyse(program.id, program.recipe, None), _Question(study))
            else:
                self._give_up(study)
        return study

    def _provable(self) -> bool:
        return all(promise.provable(member.description) for member in self._membership.members)

    def _take_summary(self, study: _Study, answer: a.Analysed) -> None:
        program = study.program
        program.pinned |= not answer.portable
        if not answer.kernels and not study.macros:
            self._give_up(study)
        if answer.parts and not program.parts:
            program.parts = Program(answer.parts)
        self._close(study, answer.kernels)
        if study.deferred:
            self.prove(study.deferred.launch, study.deferred.shares, urgent=False)
            study.deferred = None

    def _give_up(self, study: _Study) -> None:
        """Nothing shows that members would make the same code of it, so it stays on one."""
        devices = [member.description for member in self._membership.members]
        if len(devices) > 1 and not promise.same_compiler(devices):
            study.program.pinned |= study.program.usage.may_differ
        self._close(study, {})

    def _close(self, study: _Study, outlines: dict[str, a.Outline]) -> None:
        study.open, study.program.outlines = False, outlines
        for kernel in study.program.kernels.values():
            kernel.learn(outlines.get(kernel.name))
        self.knowledge += 1
        self.summaries += 1

    def discard(self, program: Program) -> None:
        """What is known of its kernels stays true, and a replay may yet use it."""
        if self._studies.pop(program, None) and self.enabled:
            self._output.instructions.append(Ask(a.Discard(program.id)))

    # Members' own macros

    def _survey(self, study: _Study) -> None:
        program, lacking = study.program, self._builds.promise.lacking
        members = [e for e in self._membership.usable if not lacking(e.description, program.usage)]
        study.surveyed = len(members)
        for member in members:
            member.outbox.append(m.Probe(study.macros, program.recipe.units[0].options))
            self._probes.setdefault(member, deque()).append(study)
        if not members:
            self._close(study, {})

    def probed(self, member: Member, values: dict[str, int | None] | None) -> None:
        if not self._probes.get(member):
            raise m.ProtocolError("it sent macros that nobody asked for")
        study = self._probes[member].popleft()
        study.values.append(values and self._builds.promise.macros(values))
        if len(study.values) == study.surveyed and self._is_current(study):
            known = [each for each in study.values if each is not None]
            if len(known) == study.surveyed:
                self._ask(
                    a.Analyse(study.program.id, study.program.recipe, known), _Question(study)
                )
            else:
                self._give_up(study)

    def joined(self) -> None:
        """A summary that rests on members' macros or their width may not hold for a newcomer."""
        for study in list(self._studies.values()):
            if study.macros or not self._provable():
                self._close(study, {})
                self.discard(study.program)
                self.summarise(study.program)

    def left(self, member: Member) -> None:
        while self._probes.get(member):
            self.probed(member, None)

    # Proofs

    def proof(self, launch: Command, shares: Shares) -> a.Proof | None:
        """None if it has not come."""
        kernel, message = launch.form.launch
        if not self.summarised(kernel.program):
            return None
        if kernel.outline is None:
            return _UNKNOWN
        if message.group and any(map(mod, message.size, message.group)):
            return _UNEVEN
        return kernel.proofs.get((launch.key(), shares))

    def prove(self, launch: Command, shares: Shares, *, urgent: bool) -> None:
        kernel, message = launch.form.launch
        study = self.summarise(kernel.program)
        if study.open:
            study.deferred = Prove(launch, shares)
            return
        key = launch.key()
        if (key, shares) in kernel.proofs or not (urgent or len(self._asked) < _CASUAL_QUESTIONS):
            return
        if proof := self.proof(launch, shares):
            _keep(kernel.accesses, key, proof.whole)
            return
        _keep(kernel.proofs, (key, shares), None)
        named = filled(message, launch.aliases(), launch.values)
        assert isinstance(named, m.Launch)
        what = (kernel.name, named.arguments, named.offset, named.size, named.group, shares)
        self._ask(a.Prove(kernel.program.id, *what), _Question(study, kernel, key, shares))

    def refine(self, step: Step) -> None:
        """Ask, while the analyst has time, for proofs that would trim this step's next repeat."""
        provable = step.footprint.provable
        while provable and len(self._asked) < _CASUAL_QUESTIONS:
            self.prove(step.commands[provable.pop()], (), urgent=False)

    # The analyst

    def _ask(self, question: a.Question, about: _Question) -> None:
        if not self._asked:
            self._busy_since = self._now()
        self._asked.append(about)
        self._output.instructions.append(Ask(question))

    def _is_current(self, study: _Study) -> bool:
        return self._studies.get(study.program) is study

    def receive(self, answer: a.Answer) -> None:
        question, now = self._asked.popleft(), self._now()
        self._output.record(Prepared(None, self._busy_since, now))
        self._busy_since = now
        study, kernel = question.study, question.kernel
        if not self._is_current(study):
            return
        if isinstance(answer, a.Wanted):
            study.macros = answer.names
            self._survey(study)
        elif isinstance(answer, a.Analysed):
            self._take_summary(study, answer)
        elif kernel:
            _keep(kernel.proofs, (question.key, question.shares), answer)
            if question.shares is not None and not kernel.accesses.get(question.key):
                _keep(kernel.accesses, question.key, answer.whole)
                self.knowledge += 1

    def died(self) -> None:
        """The analyst has gone. The program that it was reading goes without a summary."""
        culprit = self._asked[0].study if self._asked else None
        self._asked.clear()
        for study in list(self._studies.values()):
            if study is culprit:
                self._give_up(study)
            else:
                self._close(study, {})
                del self._studies[study.program]


def _keep(table: dict[object, Any], key: object, value: object) -> None:
    table[key] = value
    if len(table) > _PROOFS_KEPT:
        del table[next(iter(table))]
