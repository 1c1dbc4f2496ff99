"""Questions in, answers out. What cannot be worked out gets the answer that is always safe.

A program is parsed only when an answer about it has not been stored by an earlier run.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

import msgspec
from blake3 import blake3
from msgspec.structs import replace

from outboard.cl import spirv
from outboard.kernels import options, storage
from outboard.kernels.appends import with_appends
from outboard.kernels.summary import Summary
from outboard.kernels.syntax import NotUnderstood
from outboard.protocol.analysis import (
    Analyse,
    Analysed,
    Answer,
    Discard,
    Outline,
    Proof,
    Prove,
    Question,
    Summarise,
    Wanted,
)
from outboard.protocol.messages import Recipe, Unit, decode_recipe, encode

if TYPE_CHECKING:
    from outboard.kernels.evaluation import Evaluation
    from outboard.kernels.program import Program

_PARSED_PROGRAMS = 4
"""How many of libclang's trees are kept. Each may take tens of megabytes."""

_NO_SUMMARY = b""


class _Subject:
    """A program, with all else that its summaries depend on."""

    def __init__(
        self, recipe: Recipe, members: list[dict[str, int | None]], address_bits: int
    ) -> None:
        self.recipe, self.members, self.address_bits = recipe, members, address_bits
        self.digest = blake3(encode((recipe, members, address_bits))).hexdigest()
        self.kernels: list[str] | None = None
        """None unless it is known to be the same code on every member."""
        self.outlines: dict[str, Outline] = {}
        self.summaries: dict[str, Summary] = {}
        self.parts: Recipe | None = None

    def key(self, what: str) -> str:
        return blake3(f"{self.digest} {what}".encode()).hexdigest(16)

    def answer(self, names: Iterable[str]) -> Analysed:
        outlines = {name: self.outlines[name] for name in names if name in self.outlines}
        parts = self.parts if any(map(_runs_from_parts, outlines.values())) else None
        return Analysed(outlines, parts, portable=self.kernels is not None)


class Analyst:
    def __init__(self, recall: Callable[[str], bytes | None] = lambda key: None) -> None:
        """`recall` gives what an analyst of this very version once had in `learned`, undamaged."""
        self.learned: dict[str, bytes] = {}
        """What is worth storing for later runs. The caller empties it."""
        self._recall = recall
        self._subjects: dict[int, _Subject] = {}
        self._parsed = lru_cache(_PARSED_PROGRAMS)(_parse)
        self._estimated: Evaluation | None = None

    def answer(self, question: Question) -> Answer | None:
        """None only for a `Discard`."""
        try:
            match question:
                case Analyse():
                    return self._analyse(question)
                case Summarise():
                    return self._summarise(question.program, question.kernels)
                case Prove():
                    return self._prove(question)
        except (NotUnderstood, ImportError, RecursionError) as error:
            return self.give_up(question, str(error))
        return self.give_up(question, "")

    def give_up(self, question: Question, reason: str) -> Answer | None:
        """Answer with what is known already, and spend no more time on the rest."""
        subject = self._subjects.get(question.program)
        if isinstance(question, Discard):
            self._subjects.pop(question.program, None)
            return None
        if isinstance(question, Prove):
            if subject:
                subject.summaries.pop(question.kernel, None)
            return Proof(None, obstacle=reason)
        portable = subject is not None and subject.kernels is not None
        return Analysed({}, portable=portable, obstacle=reason)

    def _analyse(self, question: Analyse) -> Wanted | Analysed:
        self._subjects.pop(question.program, None)
        if len(question.recipe.units) != 1 or question.recipe.stage not in ("build", "link"):
            raise NotUnderstood("a program that is linked from several sources is not analysed")
        if set(question.address_bits) not in ({32}, {64}):
            raise NotUnderstood("the members differ in the width of size_t")
        (unit,) = question.recipe.units
        if spirv.is_module(unit.source):
            raise NotUnderstood("SPIR-V is not analysed")
        names = options.wanted_macros(unit)
        if names and question.macros is None:
            return Wanted(names)
        members = _distinct(question.macros or [{}])
        if any(name not in macros for macros in members for name in names):
            raise NotUnderstood("a member's macros are not known")

        subject = _Subject(question.recipe, members, question.address_bits[0])
        try:
            kernels = self._stored(subject, "kernels", lambda: self._kernels(subject))
        except ImportError:
            # Even with no libclang, text that asks a compiler nothing is the same code everywhere.
            return Analysed({}, portable=len(members) == 1 and not options.has_feature_test(unit))
        subject.kernels = msgspec.msgpack.decode(kernels)
        self._subjects[question.program] = subject
        return self._summarise(question.program, question.kernels)

    def _summarise(self, program: int, names: tuple[str, ...] | None) -> Analysed:
        subject = self._subjects.get(program)
        if subject is None or subject.kernels is None:
            return Analysed({})
        wanted = [name for name in subject.kernels if names is None or name in names]
        for name in wanted:
            if name not in subject.outlines:
                self._load(subject, name, alone=len(wanted) == 1)
        answer = subject.answer(wanted)
        if len(answer.kernels) < len(wanted):
            return replace(answer, obstacle="its analysis took too long, or failed")
        return answer

    def _load(self, subject: _Subject, name: str, *, alone: bool) -> None:
        def summarise() -> bytes:
            program = self._parsed(subject)
            if alone:  # If it runs out of time now, it would in every later run.
                self.learned[subject.key(f"kernel {name}")] = _NO_SUMMARY
            summary = program.summary(name)
            outline = with_appends(summary.outline(), summary)
            summary.simplify()
            return storage.encode(outline, summary)

        def rewrite() -> bytes:
            unit = self._parsed(subject).parts
            assert isinstance(unit, Unit)
            return encode(replace(subject.recipe, units=(unit,)))

        if (stored := self._stored(subject, f"kernel {name}", summarise)) != _NO_SUMMARY:
            outline, summary = storage.decode(stored)
            if _runs_from_parts(outline) and not subject.parts:
                subject.parts = decode_recipe(self._stored(subject, "parts", rewrite))
            subject.summaries[name], subject.outlines[name] = summary, outline

    def _kernels(self, subject: _Subject) -> bytes:
        try:
            return encode(list(self._parsed(subject).kernels))
        except NotUnderstood:
            return encode(None)

    def _stored(self, subject: _Subject, what: str, make: Callable[[], bytes]) -> bytes:
        key = subject.key(what)
        if (found := self.learned.get(key)) is None and (found := self._recall(key)) is None:
            found = self.learned[key] = make()
        return found

    def _prove(self, question: Prove) -> Proof:
        subject = self._subjects.get(question.program)
        summary = subject.summaries.get(question.kernel) if subject else None
        if summary is None:
            return Proof(None, obstacle="the kernel has no summary")

        from outboard.kernels.evaluation import Evaluation
        from outboard.kernels.proof import prove  # Loads numpy.

        # A launch's proof follows its estimate, and goes on from what that worked out.
        launch = replace(question, shares=None)
        evaluation, self._estimated = self._estimated, None
        if not (evaluation and evaluation.summary is summary and evaluation.launch == launch):
            evaluation = Evaluation(summary, launch)
        proof = prove(summary, question, evaluation)
        self._estimated = evaluation if question.shares is None else None
        return proof


def _parse(subject: _Subject) -> "Program":
    from outboard.kernels.program import Program  # Loads libclang.

    return Program(subject.recipe.units[0], subject.members, subject.address_bits)


def _runs_from_parts(outline: Outline) -> bool:
    return outline.needs_whole and not outline.obstacle


def _distinct(members: list[dict[str, int | None]]) -> list[dict[str, int | None]]:
    return [macros for index, macros in enumerate(members) if macros not in members[:index]]
