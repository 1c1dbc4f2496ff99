"""The byte intervals that a linear address covers over a cell, for every part of a range at once.

A variable whose steps leave no gap only lengthens an interval. The others are listed, in arrays.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from outboard.config.limits import REGION_INTERVALS
from outboard.kernels import solver
from outboard.kernels.cells import Cell, Linear, Variable, variables_of

Numbers = NDArray[np.int64]

_LARGEST = 1 << 60
"""Sums of this size are still far from overflowing an array's integers."""


class Partition(NamedTuple):
    """A launch cut along one global id: the first and the last value in each part."""

    variable: Variable
    first: Numbers
    last: Numbers


class Intervals(NamedTuple):
    """Half-open byte intervals, each with the number of its part."""

    part: Numbers
    start: Numbers
    end: Numbers
    tight: bool = True
    """False if gaps were closed, because there were too many."""


def scan(cell: Cell, address: Linear, width: int, parts: Partition) -> Intervals | None:
    """None if the numbers are too large to tell."""
    pins = [parts]
    shape: Cell | None = cell
    if cell.rows:
        own = Linear.of(parts.variable)
        first, last = (Variable(parts.variable.bounds) for _ in range(2))
        pins = [Partition(first, parts.first, parts.first), Partition(last, parts.last, parts.last)]
        shape = cell.where(own.plus(Linear.of(first), -1), Linear.of(last).plus(own, -1))
        if shape:
            shape, address = _change_variables(shape, address, (first, last))
    if shape is None:
        return Intervals(parts.first[:0], parts.first[:0], parts.first[:0])
    if any(
        _largest_value(shape, form) > _LARGEST for form in (address.shifted(width), *shape.rows)
    ):
        return None
    table = _Table(shape, address, pins)
    table.apply_rows(list(shape.rows), width)
    return table.intervals(width)


def _largest_value(cell: Cell, form: Linear) -> int:
    return abs(form.constant) + sum(
        abs(c) * max(1, *map(abs, cell.range(v))) for v, c in form.terms
    )


def _coefficient_sum(address: Linear) -> int:
    return sum(abs(c) for _, c in address.terms)


def _change_variables(
    cell: Cell, address: Linear, pinned: tuple[Variable, ...]
) -> tuple[Cell | None, Linear]:
    """The same addresses, from variables that fewer rows tie together.

    Where a row bounds `x + k` and the address moves with `x + k`, that sum becomes a variable.
    Variables that the address then no longer holds are projected away.
    """
    for _ in range(len(address.terms)):
        best = None
        for row in cell.rows:
            if not address.known or any(variable in pinned for variable, _ in row.terms):
                continue
            total = Variable(cell.bounds(row))
            for variable, c in row.terms:
                if abs(c) == 1:
                    value = Linear.of(variable).plus(Linear.of(total).plus(row, -1), c)
                    changed = address.replacing(variable, value)
                    if _coefficient_sum(changed) < _coefficient_sum(best[0] if best else address):
                        best = changed, variable, value
        if best is None:
            break
        address, variable, value = best
        box = {other: bounds for other, bounds in cell.box.items() if other is not variable}
        rows = [row.replacing(variable, value) for row in cell.rows]
        rows += value.between(*cell.range(variable))
        smaller = Cell(box, (), cell.exact).where(*sorted(rows, key=lambda row: len(row.terms)))
        if smaller is None:
            return None, address
        cell = smaller
    idle = [
        variable
        for variable in variables_of(cell.rows)
        if variable not in pinned and not address.coefficient(variable)
        if all(abs(row.coefficient(variable)) <= 1 for row in cell.rows)
    ]
    return solver.without(cell, idle) if idle else cell, address


class _Table:
    """Boxes, one to a column. Line 0 holds the part's number, and each other line a variable."""

    def __init__(self, cell: Cell, address: Linear, pins: list[Partition]) -> None:
        variables = variables_of([address, *cell.rows, *(Linear.of(pin.variable) for pin in pins)])
        self._lines = {variable: line for line, variable in enumerate(variables, 1)}
        self._address = address
        parts = len(pins[0].first)
        self._most = min(2 + 2 * parts, 16) * REGION_INTERVALS
        self._tight = True
        bounds = np.array([(0, 0), *map(cell.range, variables)], np.int64)
        self._low, self._high = bounds.T[:, :, None].repeat(parts, 2)
        self._low[0] = self._high[0] = np.arange(parts)
        for variable, first, last in pins:
            line = self._lines[variable]
            np.maximum(self._low[line], first, out=self._low[line])
            np.minimum(self._high[line], last, out=self._high[line])
        self._drop_empty()

    def _drop_empty(self) -> None:
        full = (self._low <= self._high).all(0)
        if not full.all():
            self._low, self._high = self._low[:, full], self._high[:, full]

    def _counts(self, line: int) -> Numbers:
        counts: Numbers = self._high[line] - self._low[line] + 1
        return counts

    def _list(self, line: int) -> Numbers | None:
        """Give each value of a variable a box of its own, and return how many each box became."""
        counts = self._counts(line)
        if counts.sum(dtype=float) > self._most:
            self._tight = False
            return None
        self._low, self._high = self._low.repeat(counts, 1), self._high.repeat(counts, 1)
        self._low[line] += np.arange(self._low.shape[1]) - (counts.cumsum() - counts).repeat(counts)
        self._high[line] = self._low[line]
        return counts

    def _extreme(self, form: Linear, most: bool) -> Numbers:
        total = np.full(self._low.shape[1], form.constant, np.int64)
        for variable, c in form.terms:
            total += c * (self._high if (c > 0) == most else self._low)[self._lines[variable]]
        return total

    def _tighten(self, row: Linear) -> None:
        slack = self._extreme(row, most=True)
        for variable, c in row.terms:
            low, high = self._low[self._lines[variable]], self._high[self._lines[variable]]
            if c > 0:
                np.maximum(low, high - slack // c, out=low)
            else:
                np.minimum(high, low + slack // -c, out=high)
        self._drop_empty()

    def apply_rows(self, rows: list[Linear], width: int) -> None:
        """Cut the boxes until every row holds throughout each."""
        while rows:
            for row in rows + rows[::-1]:
                self._tighten(row)
            rows = [row for row in rows if (self._extreme(row, most=False) < 0).any()]
            sizes = {v: self._counts(self._lines[v]).sum(dtype=float) for v in variables_of(rows)}
            free = [v for v, size in sizes.items() if size > self._low.shape[1]]
            if not free:
                continue
            free.sort(key=sizes.__getitem__)
            gapless = [v for v in free if 0 < abs(self._address.coefficient(v)) <= width]
            chosen = next((v for v in free if v not in gapless[-1:]), free[0])
            if self._list(self._lines[chosen]) is None:
                return

    def intervals(self, width: int) -> Intervals:
        lengths = np.full(self._low.shape[1], width, np.int64)
        for variable, c in sorted(self._address.terms, key=lambda term: abs(term[1])):
            line, stride = self._lines[variable], abs(c)
            steps = self._high[line] - self._low[line]
            if ((lengths < stride) & (steps > 0)).any() and (
                counts := self._list(line)
            ) is not None:
                lengths = lengths.repeat(counts)
            else:
                lengths += stride * steps
        start = self._extreme(self._address, most=False)
        return Intervals(self._low[0], start, start + lengths, self._tight)
