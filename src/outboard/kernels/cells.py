"""Linear forms over integer variables, and the convex sets that they bound."""

from collections.abc import Iterable
from itertools import count
from math import gcd
from typing import NamedTuple

from outboard.kernels.terms import Bounds

_ages = count()


class Variable:
    __slots__ = ("age", "bounds", "depth", "division", "known")

    def __init__(self, bounds: Bounds, *, known: bool = True, depth: int = 0) -> None:
        self.age = next(_ages)
        self.bounds = bounds
        self.known = known
        """False if it stands for data. It then has one value in its bounds, not each of them."""
        self.depth = depth
        """The serial of the latest loop counter that it depends on."""
        self.division: Division | None = None
        """What it is the quotient or the remainder of."""


Terms = tuple[tuple[Variable, int], ...]


class Linear(NamedTuple):
    terms: Terms
    """Each variable and its coefficient, which is not 0; oldest first."""
    constant: int

    @staticmethod
    def of(variable: Variable) -> "Linear":
        return Linear(((variable, 1),), 0)

    @property
    def known(self) -> bool:
        return all(variable.known for variable, _ in self.terms)

    def shifted(self, by: int) -> "Linear":
        return Linear(self.terms, self.constant + by)

    def times(self, factor: int) -> "Linear":
        terms = tuple([(variable, c * factor) for variable, c in self.terms]) if factor else ()
        return Linear(terms, self.constant * factor)

    def plus(self, other: "Linear", factor: int = 1) -> "Linear":
        constant = self.constant + other.constant * factor
        if not other.terms:
            return Linear(self.terms, constant)
        sums = dict(self.terms)
        for variable, c in other.terms:
            sums[variable] = sums.get(variable, 0) + c * factor
        terms = sorted([term for term in sums.items() if term[1]], key=lambda term: term[0].age)
        return Linear(tuple(terms), constant)

    def coefficient(self, variable: Variable) -> int:
        return next((c for other, c in self.terms if other is variable), 0)

    def replacing(self, variable: Variable, by: "Linear") -> "Linear":
        c = self.coefficient(variable)
        return self.plus(by.plus(Linear.of(variable), -1), c) if c else self

    def between(self, low: int, high: int) -> tuple["Linear", "Linear"]:
        """The two rows that keep it within these bounds."""
        return self.shifted(-low), self.times(-1).shifted(high)


def constant(number: int) -> Linear:
    return Linear((), number)


class Division(NamedTuple):
    dividend: Linear
    divisor: int
    quotient: Variable


class Cell(NamedTuple):
    """The points within a box at which every row is at least 0."""

    box: dict[Variable, Bounds]
    """Only where it is tighter than the variable's own bounds."""
    rows: tuple[Linear, ...]
    exact: bool
    """False if what it describes may fail to happen at some of its points."""

    def range(self, variable: Variable) -> Bounds:
        return self.box.get(variable) or variable.bounds

    def bounds(self, form: Linear) -> Bounds:
        low = high = form.constant
        for variable, c in form.terms:
            least, most = self.box.get(variable) or variable.bounds
            low += c * (least if c > 0 else most)
            high += c * (most if c > 0 else least)
        return low, high

    def inexact(self) -> "Cell":
        return Cell(self.box, self.rows, False)

    def where(self, *rows: Linear) -> "Cell | None":
        """With more rows. None if that is plainly empty."""
        cell = self
        for row in rows:
            low, high = cell.bounds(row)
            if high < 0:
                return None
            if low >= 0:
                continue
            if not row.known:
                cell = cell.inexact()
                continue
            box = dict(cell.box)
            for variable, c in row.terms:
                least, most = old = cell.range(variable)
                room = high // abs(c)
                new = (max(least, most - room), most) if c > 0 else (least, min(most, least + room))
                if new != old:
                    box[variable] = new
            kept = cell.rows if len(row.terms) == 1 else _with_row(cell.rows, row)
            if kept is None:
                return None
            cell = Cell(box, kept, cell.exact)
        return cell

    def meet(self, other: "Cell") -> "Cell | None":
        if other is EVERYWHERE or self is other:
            return self
        if self is EVERYWHERE:
            return other
        box = dict(self.box)
        for variable, (low, high) in other.box.items():
            least, most = box.get(variable, (low, high))
            if max(low, least) > min(high, most):
                return None
            box[variable] = max(low, least), min(high, most)
        return Cell(box, (), self.exact and other.exact).where(*self.rows, *other.rows)

    def constraints(self) -> list[Linear]:
        """The box and the rows, all as rows."""
        sides = (row for v, bounds in self.box.items() for row in Linear.of(v).between(*bounds))
        return [*(row for row in sides if EVERYWHERE.bounds(row)[0] < 0), *self.rows]

    def shape(self) -> tuple[frozenset[tuple[Variable, Bounds]], frozenset[Linear]]:
        """Equal for cells that are plainly the same points."""
        return frozenset(self.box.items()), frozenset(self.rows)


EVERYWHERE = Cell({}, (), True)
SOMEWHERE = Cell({}, (), False)


def _with_row(rows: tuple[Linear, ...], row: Linear) -> tuple[Linear, ...] | None:
    factor = gcd(*(c for _, c in row.terms))
    row = Linear(tuple((v, c // factor) for v, c in row.terms), row.constant // factor)
    opposite = row.times(-1).terms
    for other in rows:
        if other.terms == opposite and other.constant + row.constant < 0:
            return None
        if other.terms == row.terms and other.constant <= row.constant:
            return rows
    return (*(other for other in rows if other.terms != row.terms), row)


def variables_of(forms: Iterable[Linear]) -> list[Variable]:
    return sorted({variable for form in forms for variable, _ in form.terms}, key=lambda v: v.age)


def expand_divisions(cell: Cell, form: Linear) -> tuple[Cell, Linear] | None:
    """The same set and form with no remainders, and each quotient tied to its dividend by rows.

    Until now these were free variables, which is sound, and is quick to bound. Here
    `group * size + local` turns back into the global id. None if the set proves empty.
    """
    rows, done = cell.constraints(), set()
    while pending := [v for v in variables_of([form, *rows]) if v.division and v not in done]:
        variable = pending[-1]
        done.add(variable)
        assert variable.division
        dividend, divisor, quotient = variable.division
        remainder = dividend.plus(Linear.of(quotient), -divisor)
        if variable is not quotient:
            form, *rows = (row.replacing(variable, remainder) for row in (form, *rows))
            continue
        for index, row in enumerate(rows):
            if row.terms == ((quotient, 1),):
                rows[index] = dividend.shifted(row.constant * divisor)
            elif row.terms == ((quotient, -1),):
                rows[index] = dividend.times(-1).shifted((row.constant + 1) * divisor - 1)
        if quotient in variables_of([form, *rows]):
            rows += remainder.between(0, divisor - 1)
    if not done:
        return cell, form
    result = Cell({}, (), cell.exact).where(*sorted(rows, key=lambda row: len(row.terms)))
    return result and (result, form)
