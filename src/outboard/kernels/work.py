"""An estimate of the operations that one work-item runs. It guides plans, and never proofs."""

from math import prod

from outboard.kernels.cells import Cell, Variable
from outboard.kernels.evaluation import Evaluation
from outboard.kernels.paths import Guard
from outboard.kernels.terms import Term

KINDS = (
    "int", "float", "double", "divide", "special",
    "load", "store", "local", "barrier", "branch", "unbounded",
)  # fmt: skip

_USUAL_TRIPS = 8.0
"""For a loop whose bound is not known."""

_NO_BOUND = 1 << 30
"""A bound this high comes from an integer's type, not from the program."""


def estimate(evaluation: Evaluation) -> dict[str, float]:
    summary = evaluation.summary
    loops = summary.loops
    continuing = {condition for loop in loops.values() for condition in loop.again}
    times: dict[Guard, float] = {(): 1.0}

    def runs(guard: Guard) -> float:
        if guard not in times:
            outer, last = runs(guard[:-1]), guard[-1]
            if not outer or last in continuing:
                times[guard] = outer
            elif last.op == "reached":
                times[guard] = outer * _trips(evaluation, last.operands[0])
            else:
                times[guard] = outer * min(1.0, sum(map(_share, evaluation.cells(last))))
        return times[guard]

    total = dict.fromkeys(KINDS, 0.0)
    for guard, counts in summary.work.items():
        for kind, count in counts.items():
            total[kind] += runs(guard) * count
    total["unbounded"] += sum(
        count
        for guard, count in times.items()
        if guard and guard[-1].op == "reached" and loops[guard[-1].operands[0]].irregular
    )
    return total


def _share(cell: Cell) -> float:
    """Roughly how much of the range a cell holds. What data decides counts half."""
    inside = prod(
        (high - low + 1) / (variable.bounds[1] - variable.bounds[0] + 1)
        for variable, (low, high) in cell.box.items()
        if variable.bounds[1] < _NO_BOUND
    )
    for row in cell.rows:
        low, high = cell.bounds(row)
        inside *= min(1.0, max(0, high + 1) / (high - low + 1))
    return inside if cell.exact else inside / 2


def _trips(evaluation: Evaluation, term: Term) -> float:
    counter = evaluation.counter(term)
    cells = evaluation.guarded(evaluation.summary.loops[term].again)
    bounded = [cell for cell in cells if cell.exact or counter.bounds[1] < _NO_BOUND]
    return max(
        (_typical_trips(cell, counter) for cell in bounded), default=_USUAL_TRIPS if cells else 1
    )


def _typical_trips(cell: Cell, counter: Variable) -> float:
    """The iterations that a cell allows when its other variables are halfway."""
    last = float(cell.range(counter)[1])
    for row in cell.rows:
        if (step := -row.coefficient(counter)) > 0:
            rest = sum(c * sum(cell.range(v)) / 2 for v, c in row.terms if v is not counter)
            last = min(last, (row.constant + rest) // step)
    return max(last + 1, 1.0)
