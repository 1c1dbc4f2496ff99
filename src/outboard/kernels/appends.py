"""Finding the stores that append to a list, as `list[atomic_inc(count)] = x` does.

Before a launch they may reach any of the list. Afterwards the counter tells how far they went.
"""

from msgspec.structs import replace

from outboard.kernels.summary import Summary, Touch
from outboard.kernels.terms import Term
from outboard.protocol.analysis import APPEND_BYTES, Append, Counter, Outline

_WIDE = (1 << 32) - 1
"""A conversion to a type that spans this much changes no place below twice `APPEND_BYTES`."""


class _Irregular(Exception):
    """A store that is neither at a fixed place nor an append."""


def with_appends(outline: Outline, summary: Summary) -> Outline:
    """Call before `Summary.simplify`, which merges touches."""
    if not summary.increments:
        return outline
    raising = {id(each.store) for each in summary.increments.values()}
    counters: list[Counter] = []
    appends: list[Append] = []
    irregular: set[int] = set()
    for store in (touch for touch in summary.touches if touch.writes):
        try:
            if id(store) in raising:
                counters.append(_counter(store))
            else:
                appends.append(_append(store, summary))
        except _Irregular:
            irregular.update(summary.targets(store))
    return replace(
        outline,
        counters=tuple(e for e in dict.fromkeys(counters) if e.parameter not in irregular),
        appends=tuple(e for e in dict.fromkeys(appends) if e.parameter not in irregular),
    )


def _counter(store: Touch) -> Counter:
    return Counter(_constant(store.origin), _constant(store.offset), _constant(store.width))


def _append(store: Touch, summary: Summary) -> Append:
    parameter, width = _constant(store.origin), _constant(store.width)
    variable, stride, start = _linear(store.offset)
    if variable is None:
        return Append(parameter, start, start + width)
    increment = summary.increments.get(variable)
    if increment is None or stride <= 0:
        raise _Irregular
    end = start + width - stride * increment.amount
    return Append(parameter, start, end, stride, _counter(increment.store))


def _constant(term: Term) -> int:
    variable, _, value = _linear(term)
    if variable is not None:
        raise _Irregular
    return value


def _linear(term: Term) -> tuple[Term | None, int, int]:
    """A term as `variable * factor + constant`."""
    match term.op, term.operands:
        case "const", _:
            return None, 0, term.data
        case "unknown", _:
            return term, 1, 0
        case "wrap", (inner,) if term.data[0][1] - term.data[0][0] >= _WIDE:
            # A constant is wrapped only where that changes it.
            if (found := _linear(inner))[0]:
                return found
        case "+" | "*", (first, second) if first.op == "const":
            return _applied(term.op, second, first.data)
        case "+" | "-" | "*" | "<<", (first, second) if second.op == "const":
            return _applied(term.op, first, second.data)
    raise _Irregular


def _applied(op: str, term: Term, number: int) -> tuple[Term | None, int, int]:
    variable, factor, constant = _linear(term)
    if op in "+-":
        constant += number if op == "+" else -number
    else:
        scale = number if op == "*" else 1 << number
        factor, constant = factor * scale, constant * scale
    if max(abs(factor), abs(constant)) >= APPEND_BYTES:
        raise _Irregular
    return variable, factor, constant
