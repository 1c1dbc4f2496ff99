"""A choice, and what came of it, as the journal has them."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from outboard.planner.auto.choosing import Choice
from outboard.planner.auto.gauge import STALL_SECONDS
from outboard.planner.decision import Decision
from outboard.planner.interface import MemberView
from outboard.planner.plans import Plan

SAMPLE_SECONDS = 0.001
"""Following a launch costs a tenth of a small one, so one choice is followed only this often."""


def decision(number: int, choice: Choice, members: Sequence[MemberView]) -> Decision:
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


def _title(plan: Plan, members: Sequence[MemberView]) -> str:
    return "a split" if len(plan.layout) > 1 else f"{members[plan.layout[0].member].name} alone"
