"""What is known at one point of a kernel: how control gets there, and what variables hold."""

from collections.abc import Iterable
from typing import NamedTuple

from outboard.kernels.terms import FALSE, TRUE, Term, either, every, select
from outboard.kernels.types import Value

Guard = tuple[Term, ...]
"""Conditions that all hold, outermost first."""


class Path(NamedTuple):
    guard: Guard
    variables: dict[int, Value]

    @property
    def is_dead(self) -> bool:
        return FALSE in self.guard

    def given(self, condition: Term) -> "Path":
        guard = self.guard if condition is TRUE else (*self.guard, condition)
        return Path(guard, dict(self.variables))


def join(first: Path, others: Iterable[Path]) -> Path:
    """Where paths meet, of which a work-item takes at most one."""
    for other in others:
        if first.is_dead:
            first = other
        elif not other.is_dead:
            first = _join(first, other)
    return first


def _join(a: Path, b: Path) -> Path:
    common = 0
    while common < min(len(a.guard), len(b.guard)) and a.guard[common] is b.guard[common]:
        common += 1
    took_a, took_b = every(a.guard[common:]), every(b.guard[common:])
    variables = {
        key: value if value is b.variables[key] else choose(took_a, value, b.variables[key])
        for key, value in a.variables.items()
        if key in b.variables
    }
    return Path(a.guard[:common], variables).given(either(took_a, took_b))


def choose(condition: Term, yes: Value, no: Value) -> Value:
    return tuple(select(condition, a, b) for a, b in zip(yes, no, strict=True))
