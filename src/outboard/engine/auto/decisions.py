"""A choice, and what came of it, as the journal has them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from outboard.engine.auto.gauge import STALL_SECONDS
from outboard.engine.journal import Decision, Outcome
from outboard.planner.plans import Plan

if TYPE_CHECKING:
    from outboard.engine.auto.choosing import Choice
    from outboard.engine.launch import Launching
    from outboard.engine.member import Member

SAMPLE_SECONDS = 0.001
"""Following a launch costs a tenth of a small one, so one choice is followed only this often."""


def decision(number: int, choice: Choice, members: list[Member]) -> Decision:
    if choice.told:
        return replace(choice.told, number=number)
    chosen, *rivals = choice.plans
    stalled = {route.member for route in choice.routes if route.ready > STALL_SECONDS / 2}
    lost = {_title(plan, members): plan for plan in rivals[::-1] if not plan.members & stalled}
    lost.pop(_title(chosen, members), None)
    seconds = {title: plan.seconds + plan.once for title, plan in lost.items()}
    joules = {title: plan.joules for title, plan in lost.items() if plan.joules}
    choice.told = Decision(
        number, choice.reason, chosen.seconds + chosen.once, seconds, chosen.joules, joules
    )
    choice.brief = Decision(-1, choice.reason)
    return choice.told


def _title(plan: Plan, members: list[Member]) -> str:
    return "a split" if len(plan.layout) > 1 else f"{members[plan.layout[0].member].name} alone"


class Watch:
    """Records a decision's outcome once its launch has run and its downloads have arrived."""

    def __init__(self, launch: Launching, began: float) -> None:
        assert launch.decision is not None
        self._engine, self._number, self._began = launch.engine, launch.decision.number, began
        self._owed = 1

    def issued(self, launch: Launching) -> None:
        for buffer, _, writes, _ in launch.effects:
            for _, _, (_, blob, _) in buffer.within(writes):
                if blob and blob.waiters is not None:
                    self._owed += 1
                    blob.waiters.append(self.count)

    def count(self) -> None:
        self._owed -= 1
        if not self._owed and self._engine.journal is not None:
            self._engine.journal.append(Outcome(self._number, self._engine.now() - self._began))
