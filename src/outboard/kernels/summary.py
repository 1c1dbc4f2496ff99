"""What a kernel does to memory, in terms of its arguments: made once, evaluated for each launch."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from outboard.kernels import types
from outboard.kernels.paths import Guard
from outboard.kernels.syntax import Parameter
from outboard.kernels.terms import Term, const, negate, reachable
from outboard.protocol.analysis import Outline

NO_ARGUMENT = const(-1)
"""The origin of a pointer into no argument: NULL, or private, local or program-scope memory."""


class Touch(NamedTuple):
    """A load or a store."""

    writes: bool
    origin: Term
    """The number of the parameter that it goes through."""
    offset: Term
    width: Term
    guard: Guard
    certain: bool
    """Whether a store that happens sets every byte of its width."""
    line: str


class Increment(NamedTuple):
    """An atomic that adds a positive constant."""

    store: Touch
    amount: int


class Loop(NamedTuple):
    again: Guard
    """What takes a work-item from the top of one iteration to the top of the next."""
    irregular: bool
    """Whether that depends on data."""


@dataclass
class Summary:
    parameters: tuple[Parameter, ...]
    touches: list[Touch] = field(default_factory=list)
    """In the order of the source, until `simplify`."""
    loops: dict[Term, Loop] = field(default_factory=dict)
    """By counter."""
    work: defaultdict[Guard, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    sees_group: bool = False
    needs_whole: bool = False
    obstacle: str = ""
    lockstep: bool = True
    increments: dict[Term, Increment] = field(default_factory=dict)
    """By the value that each returns. Only `appends` uses them, so they are not stored."""
    steering: tuple[int, ...] | None = None

    def targets(self, touch: Touch) -> list[int]:
        """The parameters that it may go through. Casts can defeat `const` and `constant`."""
        spaces = (types.GLOBAL, types.CONSTANT)
        origins = _origins(touch.origin)
        return [
            index
            for index, parameter in enumerate(self.parameters)
            if parameter.type.kind == "image" or parameter.type.space in spaces
            if origins is None or index in origins
        ]

    def terms(self) -> list[Term]:
        """All that a proof may evaluate."""
        roots = [term for t in self.touches for term in (t.origin, t.offset, t.width, *t.guard)]
        roots += (term for loop in self.loops.values() for term in loop.again)
        roots += (term for guard in self.work for term in guard)
        return list(reachable(roots))

    def outline(self) -> Outline:
        reads, writes = (
            {index for t in self.touches if t.writes == kind for index in self.targets(t)}
            for kind in (False, True)
        )
        indexes = range(len(self.parameters))
        return Outline(
            tuple(index in reads for index in indexes),
            tuple(index in writes for index in indexes),
            tuple(sorted({term.data[0] for term in self.terms() if term.op == "argument"})),
            self.sees_group,
            self.needs_whole,
            self.obstacle,
            self.lockstep,
            steering=self.steering,
        )

    def simplify(self) -> None:
        """Merge and drop touches, as long as the same bytes are needed and written."""
        places: defaultdict[tuple[bool, bool, Term, Term, Term], list[Touch]] = defaultdict(list)
        for touch in self.touches:
            place = touch.origin, touch.offset, touch.width
            # A work-item that loads what it has itself just stored needs nothing sent for that.
            if touch.writes or not any(_covers(s, touch) for s in places[True, True, *place]):
                _add(places[touch.writes, touch.certain, *place], touch)
        self.touches = [touch for touches in places.values() for touch in touches]


def _covers(a: Touch, b: Touch) -> bool:
    return set(a.guard) <= set(b.guard)


def _add(alike: list[Touch], touch: Touch) -> None:
    """Add to touches of one place. Those on both sides of a condition become one without it."""
    if any(_covers(other, touch) for other in alike):
        return
    alike[:] = (other for other in alike if not _covers(touch, other))
    for other in alike:
        differing = set(touch.guard) ^ set(other.guard)
        if len(differing) == 2 and {negate(condition) for condition in differing} == differing:
            guard = tuple(condition for condition in other.guard if condition not in differing)
            return _add(alike, other._replace(guard=guard))
    alike.append(touch)


def _origins(origin: Term) -> set[int] | None:
    """The values that a pointer's origin may have; None for any."""
    found, pending, seen = set(), [origin], set()
    while pending:
        term = pending.pop()
        if term in seen:
            continue
        seen.add(term)
        if term.op == "const":
            found.add(term.data)
        elif term.op in ("select", "after"):
            pending += term.operands[1:]
        elif term.op == "carried" and term.operands:
            pending += term.operands
        else:
            return None
    return found
