"""The engine's side of the conversation with the analyst."""

from collections import defaultdict, deque
from collections.abc import Callable
from operator import mod
from typing import Any

from msgspec import Struct

from outboard.engine.analysts import OwnAnalyst, ServerAnalyst, vet
from outboard.engine.builds import Builds
from outboard.engine.instructions import Output
from outboard.engine.journal import Prepared, Unsplit
from outboard.engine.macros import Macros, Values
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

_UNKNOWN = "the kernel has no summary"
_UNPORTABLE = "its program may not be the same code on every member"
_UNEVEN = a.Proof(None, obstacle="its work-groups are not all of one size")

FIRST_SECONDS = 0.6
"""About what the analyst's start, and its first summary and proof, take."""

_PROOFS_KEPT = 256
_CASUAL_QUESTIONS = 2
"""Questions that nobody waits for are dropped while this many are unanswered."""


class _Study(Struct, eq=False):
    """A program that the analyst has been given. An answer about an older study is ignored."""

    program: Program
    checked: bool = False
    """Whether it is known by now if members would make the same code of it."""
    readable: bool = True
    """False if no summary will ever come."""
    obstacle: str = _UNKNOWN
    """Why its kernels that have no summary have none."""
    sent: bool = False
    """Whether there was an analyst to give it to."""
    kernels: dict[str, bool] = {}
    """Those that are wanted, each with whether its summary has come."""
    macros: tuple[str, ...] = ()
    """Those that its source tests, and that each member defines for itself."""
    deferred: dict[str, Prove] = {}
    """By kernel, the latest proof that was wanted before its summary had come."""

    @property
    def wanted(self) -> tuple[str, ...]:
        return tuple(name for name, done in self.kernels.items() if not done)


class _Question(Struct):
    study: _Study
    asked: a.Analyse | a.Summarise | a.Prove
    key: object = None
    """For a proof, its launch's."""


class Analysis:
    def __init__(
        self,
        analyst: OwnAnalyst | ServerAnalyst,
        membership: Membership,
        builds: Builds,
        clock: Callable[[], float],
        output: Output,
    ) -> None:
        self.first_seconds = FIRST_SECONDS
        self.knowledge = 0
        """Rises whenever what is known of some kernel changes."""
        self.summaries = 0
        """Rises whenever that is more than a proof."""
        self._analyst = analyst
        self._membership = membership
        self._builds = builds
        self._now = clock
        self._output = output
        self._studies: dict[Program, _Study] = {}
        self._asked: deque[_Question] = deque()
        self._busy_since = self._busy_seconds = 0.0
        self._macros = Macros()
        self._surveying: list[_Study] = []
        """Those that wait for members' macros."""

    @property
    def enabled(self) -> bool:
        return self._analyst.present

    @property
    def seconds(self) -> float:
        """How long the analyst has been busy."""
        return self._busy_seconds + (self._now() - self._busy_since if self._asked else 0)

    # Summaries

    def checked(self, program: Program) -> bool | None:
        """Whether `Program.pinned` is final. None if nobody has asked."""
        study = self._studies.get(program)
        return study.checked if study else None

    def summarised(self, kernel: Kernel) -> bool | None:
        """Whether its summary has come, or never will. None if nobody has asked."""
        study = self._studies.get(kernel.program)
        if not self.enabled or (study and not study.readable):
            return True
        return study.kernels.get(kernel.name) if study else None

    def check(self, program: Program, *kernels: str) -> _Study:
        """Find out, once, whether a program is the same code on every member."""
        study = self._studies.get(program)
        if study is None:
            study = self._studies[program] = _Study(program, kernels=dict.fromkeys(kernels, False))
            if self._analyst.takes(program) and not program.usage.is_il:
                self._analyse(study, None)
            else:
                self._give_up(study)
        return study

    def summarise(self, kernel: Kernel) -> _Study:
        """Ask for a kernel's summary, once."""
        study = self.check(kernel.program, kernel.name)
        if study.readable and kernel.name not in study.kernels:
            study.kernels[kernel.name] = False
            if study.checked:
                self._ask_for(study, (kernel.name,))
        return study

    def _analyse(self, study: _Study, macros: list[Values] | None) -> None:
        program, names, study.sent = study.program, study.wanted, True
        self._ask(study, a.Analyse(program.id, program.recipe, macros, self._widths(), names))

    def _ask_for(self, study: _Study, names: tuple[str, ...]) -> None:
        self._ask(study, a.Summarise(study.program.id, names))

    def _widths(self) -> tuple[int, ...]:
        devices = [each.description for each in self._membership.members if each.description]
        widths: set[Any] = {device.info.get("ADDRESS_BITS", 64) for device in devices}
        return tuple(sorted(widths)) or (64,)

    def _take_summaries(self, study: _Study, names: tuple[str, ...], answer: a.Analysed) -> None:
        program, first = study.program, not study.checked
        study.checked = True
        if first and not answer.portable:
            program.pinned, study.readable = True, False
        if answer.parts and not program.parts:
            program.parts = Program(answer.parts)
        study.kernels |= dict.fromkeys((*names, *answer.kernels), True)
        self._learn(program, answer.kernels)
        study.obstacle = answer.obstacle or (study.obstacle if study.readable else _UNPORTABLE)
        for name in names:
            outline = answer.kernels.get(name)
            self._explain(program, name, outline.obstacle if outline else study.obstacle)
        if first and study.readable and study.wanted:
            self._ask_for(study, study.wanted)
        for name in names:
            if wanted := study.deferred.pop(name, None):
                self.prove(wanted.launch, wanted.shares, urgent=wanted.urgent)

    def _explain(self, program: Program, kernel: str, obstacle: str) -> None:
        if obstacle and self._output.journal is not None:
            self._output.record(Unsplit(program.digest, kernel, obstacle, program.quote(obstacle)))

    def _give_up(self, study: _Study) -> None:
        """Nothing shows that members would make the same code of it, so it stays on one."""
        devices = [member.description for member in self._membership.members]
        if not study.checked and len(devices) > 1 and not promise.same_compiler(devices):
            study.program.pinned |= study.program.usage.may_differ
        study.checked, study.readable = True, False
        self._learn(study.program, {})
        for name in study.wanted:
            self._explain(study.program, name, study.obstacle)

    def _learn(self, program: Program, outlines: dict[str, a.Outline]) -> None:
        program.outlines |= outlines
        for name in outlines.keys() & program.kernels.keys():
            program.kernels[name].learn(outlines[name])
        self.knowledge += 1
        self.summaries += 1

    def _void(self, study: _Study) -> None:
        study.program.outlines = {}
        for kernel in study.program.kernels.values():
            kernel.learn(None)
        self._learn(study.program, {})

    def discard(self, program: Program) -> None:
        """What is known of its kernels stays true, and a replay may yet use it."""
        if self._studies.pop(program, None) and self.enabled:
            self._analyst.ask(a.Discard(program.id))

    # Members' own macros

    def _survey(self) -> None:
        """Go on with the studies whose macros are known. The others share their probes."""
        if any(not (question.study.checked or question.study.macros) for question in self._asked):
            return  # More are about to join them.
        waiting, self._surveying = filter(self._is_current, self._surveying), []
        promised, missing = self._builds.promise, defaultdict[tuple[Member, str], set[str]](set)
        for study in waiting:
            usage, options = study.program.usage, study.program.recipe.units[0].options
            members = [
                e for e in self._membership.usable if not promised.lacking(e.description, usage)
            ]
            unknown = {each: self._macros.unknown(each, options, study.macros) for each in members}
            for member, names in unknown.items():
                missing[member, options] |= names
            values = [self._macros.values(each, options, study.macros) for each in members]
            if any(unknown.values()):
                self._surveying.append(study)
            elif members and None not in values:
                self._analyse(study, [promised.macros(each) for each in values if each is not None])
            else:
                self._give_up(study)
        for (member, options), names in missing.items():
            self._macros.probe(member, options, names)

    def probed(self, member: Member, values: Values | None) -> None:
        self._macros.answered(member, values)
        self._survey()

    def joined(self) -> None:
        """A summary that rests on members' macros or their width may not hold for a newcomer."""
        for study in list(self._studies.values()):
            if self.enabled and not study.sent:
                del self._studies[study.program]
            elif study.macros or len(self._widths()) > 1:
                self._void(study)
                self.discard(study.program)
                self.check(study.program, *study.kernels)

    def left(self, member: Member) -> None:
        self._macros.forget(member)
        if isinstance(self._analyst, ServerAnalyst) and member is self._analyst.member:
            self._analyst.member, self._analyst.deaths = None, 0
            self._start_over(None)
        self._survey()

    # Proofs

    def proof(self, launch: Command, shares: Shares) -> a.Proof | None:
        """None if it has not come."""
        kernel, message = launch.form.launch
        if not self.summarised(kernel):
            return None
        if kernel.outline is None:
            study = self._studies.get(kernel.program)
            return a.Proof(None, obstacle=study.obstacle if study else _UNKNOWN)
        if message.group and any(map(mod, message.size, message.group)):
            return _UNEVEN
        return kernel.proofs.get((launch.key(), shares))

    def prove(self, launch: Command, shares: Shares, *, urgent: bool) -> None:
        kernel, message = launch.form.launch
        study = self.summarise(kernel)
        if not self.summarised(kernel):
            study.deferred[kernel.name] = Prove(launch, shares, urgent)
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
        self._ask(study, a.Prove(kernel.program.id, *what), key)

    def refine(self, step: Step) -> None:
        """Ask, while the analyst has time, for proofs that would trim this step's next repeat.

        Where a planner chooses members, it also chooses the kernels that are worth a summary.
        """
        provable = step.footprint.provable
        while provable and len(self._asked) < _CASUAL_QUESTIONS:
            launch = step.commands[provable.pop()]
            if launch.form.launch[0].outline or not self._builds.lazy:
                self.prove(launch, (), urgent=False)

    # The analyst

    def _ask(
        self, study: _Study, question: a.Analyse | a.Summarise | a.Prove, key: object = None
    ) -> None:
        if not self._asked:
            self._busy_since = self._now()
        self._asked.append(_Question(study, question, key))
        self._analyst.ask(question)

    def _is_current(self, study: _Study) -> bool:
        return self._studies.get(study.program) is study

    def awaits(self, member: Member) -> bool:
        """Whether a server's analyst owes an answer."""
        return bool(self._asked) and member is self._analyst.member

    def answered(self, member: Member, encoded: bytes | None) -> None:
        """Take what a server's analyst has said."""
        if not isinstance(self._analyst, ServerAnalyst) or member is not self._analyst.member:
            raise m.ProtocolError("it sent an analysis that nobody asked for")
        if encoded is None:
            self._analyst.deaths += 1
            self.died()
            return
        for answer in a.decode_answers(encoded):
            if not self._asked:
                raise m.ProtocolError("it sent an analysis that nobody asked for")
            vet(self._asked[0].asked, answer, self._asked[0].study.program)
            self.receive(answer)

    def receive(self, answer: a.Answer) -> None:
        question, now = self._asked.popleft(), self._now()
        self._output.record(Prepared(None, self._busy_since, now))
        self._busy_seconds += now - self._busy_since
        self._busy_since = now
        study, asked = question.study, question.asked
        if not self._is_current(study):
            pass
        elif isinstance(answer, a.Wanted):
            study.macros = answer.names
            self._surveying.append(study)
        elif not isinstance(asked, a.Prove):
            assert isinstance(answer, a.Analysed)
            self._take_summaries(study, asked.kernels or (), answer)
        else:
            assert isinstance(answer, a.Proof)
            kernel = study.program.kernels[asked.kernel]
            _keep(kernel.proofs, (question.key, asked.shares), answer)
            self._explain(kernel.program, kernel.name, answer.obstacle)
            if asked.shares is not None and not kernel.accesses.get(question.key):
                _keep(kernel.accesses, question.key, answer.whole)
                self.knowledge += 1
        self._survey()

    def died(self) -> None:
        """The analyst has gone. The program that it was reading goes without a summary."""
        self._start_over(self._asked[0].study if self._asked else None)

    def _start_over(self, culprit: _Study | None) -> None:
        self._asked.clear()
        for study in list(self._studies.values()):
            self._void(study)
            if study is culprit:
                study.obstacle = "its analysis took too long, or crashed"
                self._give_up(study)
            else:
                del self._studies[study.program]


def _keep(table: dict[object, Any], key: object, value: object) -> None:
    table[key] = value
    if len(table) > _PROOFS_KEPT:
        del table[next(iter(table))]
