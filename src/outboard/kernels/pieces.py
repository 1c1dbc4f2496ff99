"""Integer arithmetic on piecewise linear values.

Whatever really happens lies in some piece. What cannot be kept linear becomes a variable that is
known only by its bounds.
"""

import operator
from collections.abc import Iterator
from math import gcd

from outboard.kernels.cells import EVERYWHERE, Cell, Division, Linear, Variable, constant
from outboard.kernels.terms import Bounds

Piece = tuple[Cell, Linear]
Divisions = dict[tuple[Linear, int], tuple[Linear, Linear]]
"""The quotient and remainder already made for each dividend and divisor."""

_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
_MOST_WRAPS = 3


def anything(low: int, high: int) -> Linear:
    return constant(low) if low == high else Linear.of(Variable((low, high), known=False))


def _given(cell: Cell, form: Linear, *rows: Linear) -> Iterator[Piece]:
    if smaller := cell.where(*rows):
        yield smaller, form


def wrapped(cell: Cell, form: Linear, bounds: Bounds, modular: bool) -> Iterator[Piece]:
    low, high = bounds
    period = high - low + 1
    first, last = ((end - low) // period for end in cell.bounds(form))
    if first == last and (modular or first == 0):
        yield cell, form.shifted(-first * period)
    elif not form.known or (modular and last - first >= _MOST_WRAPS):
        yield cell, anything(low, high)
    elif modular:
        for wraps in range(first, last + 1):
            inside = form.shifted(-wraps * period)
            yield from _given(cell, inside, *inside.between(low, high))
    else:
        yield from _given(cell, form, *form.between(low, high))
        yield from _given(cell, anything(low, high), form.shifted(-high - 1))
        yield from _given(cell, anything(low, high), form.times(-1).shifted(low - 1))


def floor_divide(cell: Cell, form: Linear, divisor: int, made: Divisions) -> tuple[Linear, Linear]:
    """The quotient and the remainder, for a positive divisor."""
    whole = Linear(tuple((v, c // divisor) for v, c in form.terms if c % divisor == 0), 0)
    rest = form.plus(whole, -divisor)
    first, last = (end // divisor for end in cell.bounds(rest))
    if first == last:
        return whole.shifted(first), rest.shifted(-first * divisor)
    if not rest.known:
        return whole.plus(anything(first, last)), anything(0, divisor - 1)
    if (rest, divisor) not in made:
        low, high = EVERYWHERE.bounds(rest)
        depth = max(variable.depth for variable, _ in rest.terms)
        quotient = Variable((low // divisor, high // divisor), depth=depth)
        remainder = Variable((0, divisor - 1), depth=depth)
        quotient.division = remainder.division = Division(rest, divisor, quotient)
        made[rest, divisor] = Linear.of(quotient), Linear.of(remainder)
    part, left = made[rest, divisor]
    return whole.plus(part), left


def combine(
    op: str, cell: Cell, a: Linear, b: Linear, bounds: Bounds, made: Divisions
) -> Iterator[Piece]:
    """`a op b` within a cell. `bounds` are those of the result's type."""
    if op in ("+", "-"):
        yield cell, a.plus(b, 1 if op == "+" else -1)
        return
    (a_low, a_high), (b_low, b_high) = cell.bounds(a), cell.bounds(b)
    if op in ("*", *_BITWISE) and a_low == a_high and b_low != b_high:
        yield from combine(op, cell, b, a, bounds, made)
        return
    fixed = b_low == b_high
    match op:
        case "*" if fixed:
            yield cell, a.times(b_low)
        case "*":
            corners = [x * y for x in (a_low, a_high) for y in (b_low, b_high)]
            yield cell, anything(min(corners), max(corners))
        case "min" | "max":
            yield from _extreme(cell, a, b, op)
        case "<<" if fixed:
            yield cell, a.times(1 << b_low)
        case ">>" if fixed:
            yield cell, floor_divide(cell, a, 1 << b_low, made)[0]
        case "/" | "%" if fixed and b_low:
            yield from _truncated(cell, a, b_low, op, made)
        case ">>" | "/" if a_low >= 0 and b_low >= (op == "/"):
            yield cell, anything(0, a_high)
        case "%" if b_low > 0:
            yield cell, anything(0 if a_low >= 0 else 1 - b_high, b_high - 1)
        case "&" | "|" | "^":
            yield cell, _bitwise(cell, a, b, op, bounds, made)
        case _:
            yield cell, anything(*bounds)


def _extreme(cell: Cell, a: Linear, b: Linear, op: str) -> Iterator[Piece]:
    lead = a.plus(b, -1) if op == "max" else b.plus(a, -1)
    low, high = cell.bounds(lead)
    if low >= 0 or high <= 0:
        yield cell, a if low >= 0 else b
    elif lead.known:
        yield from _given(cell, a, lead)
        yield from _given(cell, b, lead.times(-1).shifted(-1))
    else:
        yield cell, anything(*map(max if op == "max" else min, cell.bounds(a), cell.bounds(b)))


def _truncated(cell: Cell, a: Linear, divisor: int, op: str, made: Divisions) -> Iterator[Piece]:
    """C rounds a quotient towards zero."""
    for sign in (1, -1):
        size = a.times(sign)
        if side := cell.where(size.shifted(min(sign, 0))):
            quotient, remainder = floor_divide(side, size, abs(divisor), made)
            result = remainder if op == "%" else quotient.times(1 if divisor > 0 else -1)
            yield side, result.times(sign)


def _bitwise(cell: Cell, a: Linear, b: Linear, op: str, bounds: Bounds, made: Divisions) -> Linear:
    (a_low, a_high), (b_low, b_high) = cell.bounds(a), cell.bounds(b)
    if a_low == a_high and b_low == b_high:
        return constant(_BITWISE[op](a_low, b_low))
    if op == "&" and b_low == b_high:
        lowest = b_low & -b_low
        above = b_low + lowest
        if b_low == 0:
            return constant(0)
        if above & (above - 1) == 0 and above >= 0:  # The mask is one run of ones.
            kept = floor_divide(cell, a, above, made)[1] if above else a
            return floor_divide(cell, kept, lowest, made)[0].times(lowest)
    if op == "&" and max(a_low, b_low) >= 0:
        return anything(
            0, min(high for low, high in ((a_low, a_high), (b_low, b_high)) if low >= 0)
        )
    if op != "&":
        for upper, lower in ((a, b), (b, a)):
            factor = gcd(upper.constant, *(c for _, c in upper.terms))
            low, high = cell.bounds(lower)
            if factor == 0 or (low >= 0 and high < factor & -factor):  # They share no bit.
                return a.plus(b)
        if min(a_low, b_low) >= 0:
            return anything(0, (1 << max(a_high, b_high).bit_length()) - 1)
    return anything(*bounds)
