"""Symbolic integers and conditions, over a launch's arguments, ids and loop counters.

Arithmetic is on unbounded integers; `wrap` says where C's limits apply. Equal terms are one object,
so `is` compares them.

| op | data | meaning |
| --- | --- | --- |
| const | the number | |
| argument | parameter, `Slot` | an integer inside a value argument |
| image | an axis, `PIXEL_BYTES` or `ROW_BYTES` | that size of the image that its operand names |
| range | function, dimension | a work-item function |
| unknown, maybe | bounds, none | a number or a condition that depends on data |
| counter, reached | | a loop's iteration number; whether its operand's loop gets that far |
| carried | bounds | a variable at the top of a loop: its operand if it has one, else unknown |
| after | | the value of its second operand in the iteration where its first holds |
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

Bounds = tuple[int, int]
"""The least and the greatest value."""

LONG: Bounds = (-(1 << 63), (1 << 63) - 1)

PIXEL_BYTES, ROW_BYTES = 3, 4

FRESH = frozenset({"unknown", "maybe", "counter", "carried"})
"""The ops of terms that `fresh` makes."""


class Term:
    __slots__ = ("__weakref__", "data", "newest", "op", "operands")

    def __init__(self, op: str, operands: tuple["Term", ...], data: Any, newest: int) -> None:
        self.op = op
        self.operands = operands
        self.data = data
        self.newest = newest
        """The serial of its latest fresh leaf. Below a counter's, it is constant in that loop."""

    def __add__(self, other: "Term") -> "Term":
        if self.op == other.op == "const":
            return const(self.data + other.data)
        return other if self is ZERO else self if other is ZERO else make("+", self, other)

    def __sub__(self, other: "Term") -> "Term":
        if self.op == other.op == "const":
            return const(self.data - other.data)
        return self if other is ZERO else make("-", self, other)

    def __mul__(self, other: "Term") -> "Term":
        if self.op == other.op == "const":
            return const(self.data * other.data)
        return other if self is ONE else self if other is ONE else make("*", self, other)


_terms: WeakValueDictionary[tuple[str, tuple[Term, ...], Any], Term] = WeakValueDictionary()
_serials = count(1)


def make(op: str, *operands: Term, data: Any = None) -> Term:
    term = _terms.get((op, operands, data))
    if term is None:
        newest = max((operand.newest for operand in operands), default=0)
        term = _terms[op, operands, data] = Term(op, operands, data, newest)
    return term


def fresh(op: str, data: Any = None) -> Term:
    """A leaf that equals no other."""
    return Term(op, (), data, next(_serials))


def const(number: int) -> Term:
    return make("const", data=number)


ZERO, ONE = const(0), const(1)
TRUE = make("true")
FALSE = make("not", TRUE)


def unknown(bounds: Bounds = LONG) -> Term:
    return fresh("unknown", bounds)


def maybe() -> Term:
    return fresh("maybe")


def wrap(term: Term, bounds: Bounds, *, modular: bool) -> Term:
    """`term` where it fits. Elsewhere it wraps around if `modular`, and is unknown if not."""
    if term.op == "const" and bounds[0] <= term.data <= bounds[1]:
        return term
    return make("wrap", term, data=(bounds, modular))


def less(a: Term, b: Term) -> Term:
    if a.op == b.op == "const":
        return TRUE if a.data < b.data else FALSE
    return make("<", a, b)


def equal(a: Term, b: Term) -> Term:
    if a.op == b.op == "const":
        return TRUE if a is b else FALSE
    return make("==", a, b)


def negate(condition: Term) -> Term:
    return condition.operands[0] if condition.op == "not" else make("not", condition)


def both(a: Term, b: Term) -> Term:
    if FALSE in (a, b) or a is negate(b):
        return FALSE
    return b if a is TRUE else a if b is TRUE else make("and", a, b)


def either(a: Term, b: Term) -> Term:
    return negate(both(negate(a), negate(b)))


def every(conditions: Iterable[Term]) -> Term:
    return reduce(both, conditions, TRUE)


def within(term: Term, low: Term, end: Term) -> Term:
    return both(negate(less(term, low)), less(term, end))


def select(condition: Term, yes: Term, no: Term) -> Term:
    if yes is no or condition is TRUE:
        return yes
    return no if condition is FALSE else make("select", condition, yes, no)


def number(condition: Term) -> Term:
    return select(condition, ONE, ZERO)


def truth(term: Term) -> Term:
    if term.op == "select" and term.operands[1:] == (ONE, ZERO):
        return term.operands[0]
    return negate(equal(term, ZERO))


def clamp(term: Term, low: Term, high: Term) -> Term:
    return make("min", make("max", term, low), high)


def reachable(roots: Iterable[Term]) -> Iterator[Term]:
    """Each term that the roots are made of, once."""
    seen = set(roots)
    pending = list(seen)
    while pending:
        term = pending.pop()
        yield term
        new = set(term.operands) - seen
        seen |= new
        pending += new
