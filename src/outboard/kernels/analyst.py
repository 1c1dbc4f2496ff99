"""Questions in, answers out. What cannot be worked out gets the answer that is always safe."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from outboard.kernels import options
from outboard.kernels.syntax import NotUnderstood
from outboard.protocol.analysis import (
    Analyse,
    Analysed,
    Answer,
    Discard,
    Proof,
    Prove,
    Question,
    Wanted,
)

if TYPE_CHECKING:
    from outboard.kernels.evaluation import Evaluation
    from outboard.kernels.summary import Summary


class Analyst:
    def __init__(self) -> None:
        self._programs: dict[int, dict[str, Summary]] = {}
        self._estimated: Evaluation | None = None

    def answer(self, question: Question) -> Answer | None:
        """None only for a `Discard`."""
        try:
            match question:
                case Analyse():
                    return self._analyse(question)
                case Prove():
                    return self._prove(question)
        except (NotUnderstood, ImportError, RecursionError) as error:
            return self.give_up(question, str(error))
        return self.give_up(question, "")

    def give_up(self, question: Question, reason: str) -> Answer | None:
        """Answer without knowledge, and forget the subject, so that it costs no more time."""
        if isinstance(question, Prove):
            self._programs.get(question.program, {}).pop(question.kernel, None)
            return Proof(None, obstacle=reason)
        self._programs.pop(question.program, None)
        if isinstance(question, Discard):
            return None
        return Analysed({}, portable=len(_distinct(question.macros or [])) < 2)

    def _analyse(self, question: Analyse) -> Wanted | Analysed:
        if question.recipe.stage != "build":
            raise NotUnderstood("a linked program is not analysed")
        (unit,) = question.recipe.units
        names = options.wanted_macros(unit)
        if names and question.macros is None:
            return Wanted(names)
        members = _distinct(question.macros or [{}])
        if any(name not in macros for macros in members for name in names):
            raise NotUnderstood("a member's macros are not known")

        from outboard.kernels.program import analyse  # Loads libclang.

        self._programs[question.program], answer = analyse(unit, members)
        return answer

    def _prove(self, question: Prove) -> Proof:
        summary = self._programs.get(question.program, {}).get(question.kernel)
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


def _distinct(members: list[dict[str, int | None]]) -> list[dict[str, int | None]]:
    return [macros for index, macros in enumerate(members) if macros not in members[:index]]
