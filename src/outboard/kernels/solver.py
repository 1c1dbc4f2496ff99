"""The questions about integer sets that a box cannot answer, put to isl."""

from functools import cache, lru_cache
from typing import Any

from outboard.kernels.cells import Cell, Linear, Variable, constant, expand_divisions, variables_of

_OPERATIONS = 200_000
"""isl's steps for one question, after which the cautious answer stands."""


def is_empty(cell: Cell) -> bool:
    """True only if it surely is."""
    spelled = expand_divisions(cell, constant(0))
    if spelled is None:
        return True
    cell = spelled[0]
    return bool(cell.rows) and _is_empty(_text(cell, variables_of(cell.rows)))


def without(cell: Cell, unwanted: list[Variable]) -> Cell | None:
    """Project some variables away, if that again gives a cell. None if it is empty."""
    kept = [variable for variable in variables_of(cell.rows) if variable not in unwanted]
    projection = _projection(_text(cell, kept + unwanted), len(kept))
    if projection is None:
        return cell
    box = {variable: bounds for variable, bounds in cell.box.items() if variable not in unwanted}
    rows = [
        Linear(tuple((v, c) for v, c in zip(kept, coefficients, strict=True) if c), offset)
        for *coefficients, offset in projection
    ]
    return Cell(box, (), cell.exact).where(*sorted(rows, key=lambda row: len(row.terms)))


def _text(cell: Cell, variables: list[Variable]) -> str:
    names = {variable: f"x{index}" for index, variable in enumerate(variables)}
    sides = ["{1} <= {0} <= {2}".format(name, *cell.range(v)) for v, name in names.items()]
    rows = (
        "".join(f"{c:+}{names[v]}" for v, c in row.terms).lstrip("+") + f" >= {-row.constant}"
        for row in cell.rows
    )
    return f"{{ [{', '.join(names.values())}] : {' and '.join([*sides, *rows])} }}"


@cache
def _library() -> tuple[Any, Any]:
    import islpy  # Slow to load, and launches that are boxes never need it.

    context = islpy.Context()
    context.set_max_operations(_OPERATIONS)
    return islpy, context


def _read(text: str) -> Any:
    isl, context = _library()
    context.reset_operations()
    return isl.BasicSet.read_from_str(context, text)


@lru_cache(maxsize=4096)
def _is_empty(text: str) -> bool:
    try:
        return bool(_read(text).is_empty())
    except _library()[0].Error:
        return False


@lru_cache(maxsize=4096)
def _projection(text: str, kept: int) -> list[list[int]] | None:
    """Rows over the first `kept` variables: coefficients, then a constant."""
    isl = _library()[0]
    axes = isl.dim_type.set
    try:
        points = _read(text)
        points = points.project_out(axes, kept, points.dim(axes) - kept)
        if points.dim(isl.dim_type.div):
            return None
        rows = []
        for constraint in points.get_constraints():
            row = [constraint.get_coefficient_val(axes, i).to_python() for i in range(kept)]
            rows.append([*row, constraint.get_constant_val().to_python()])
            if constraint.is_equality():
                rows.append([-number for number in rows[-1]])
        return rows
    except isl.Error:
        return None
