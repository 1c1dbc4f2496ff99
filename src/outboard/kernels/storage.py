"""A summary as bytes, so that a later run need not make it again.

Terms share their operands, so they are listed once each and named by their place in the list.
JSON is used because their numbers may pass 64 bits.
"""

from collections import Counter, defaultdict
from typing import Any

import msgspec

from outboard.kernels import terms
from outboard.kernels.summary import Loop, Summary, Touch
from outboard.kernels.syntax import Parameter
from outboard.kernels.terms import Term
from outboard.kernels.types import Slot
from outboard.protocol.analysis import Outline

_Guard = tuple[int, ...]


class _Stored(msgspec.Struct, array_like=True):
    outline: Outline
    parameters: tuple[Parameter, ...]
    terms: list[tuple[str, tuple[int, ...], Any]]
    """Op, operands and data. Fresh terms lead, oldest first. Any other follows its operands."""
    touches: list[tuple[bool, int, int, int, _Guard, bool, str]]
    loops: list[tuple[int, _Guard, bool]]
    work: list[tuple[_Guard, dict[str, int]]]


def encode(outline: Outline, summary: Summary) -> bytes:
    order = _in_order(list(terms.reachable([*summary.terms(), *summary.loops])))
    place = {term: index for index, term in enumerate(order)}

    def places(many: tuple[Term, ...]) -> tuple[int, ...]:
        return tuple(place[term] for term in many)

    stored = _Stored(
        outline,
        summary.parameters,
        [(term.op, places(term.operands), term.data) for term in order],
        [
            (
                *(t.writes, place[t.origin], place[t.offset], place[t.width]),
                *(places(t.guard), t.certain, t.line),
            )
            for t in summary.touches
        ],
        [(place[key], places(loop.again), loop.irregular) for key, loop in summary.loops.items()],
        [(places(guard), dict(counts)) for guard, counts in summary.work.items()],
    )
    return msgspec.json.encode(stored)


def decode(encoded: bytes) -> tuple[Outline, Summary]:
    stored = msgspec.json.decode(encoded, type=_Stored)
    made: list[Term] = []

    def at(places: tuple[int, ...]) -> tuple[Term, ...]:
        return tuple(made[place] for place in places)

    for op, operands, data in stored.terms:
        data = (data[0], Slot(*_tuples(data[1]))) if op == "argument" else _tuples(data)
        is_fresh = op in terms.FRESH
        made.append(terms.fresh(op, data) if is_fresh else terms.make(op, *at(operands), data=data))
    for term, (op, operands, _) in zip(made, stored.terms, strict=True):
        if op in terms.FRESH:
            term.operands = at(operands)

    outline = stored.outline
    return outline, Summary(
        stored.parameters,
        [
            Touch(writes, made[origin], made[offset], made[width], at(guard), certain, line)
            for writes, origin, offset, width, guard, certain, line in stored.touches
        ],
        {made[key]: Loop(at(again), irregular) for key, again, irregular in stored.loops},
        defaultdict(Counter, {at(guard): Counter(counts) for guard, counts in stored.work}),
        outline.sees_group,
        outline.needs_whole,
        outline.obstacle,
        outline.lockstep,
        steering=outline.steering,
    )


def _in_order(every: list[Term]) -> list[Term]:
    fresh = (term for term in every if term.op in terms.FRESH)
    done = dict.fromkeys(sorted(fresh, key=lambda term: term.newest))
    pending = every[:]
    while pending:
        if pending[-1] in done:
            pending.pop()
        elif missing := [operand for operand in pending[-1].operands if operand not in done]:
            pending += missing
        else:
            done[pending.pop()] = None
    return list(done)


def _tuples(data: Any) -> Any:
    return tuple(map(_tuples, data)) if isinstance(data, list) else data
