"""A summary's terms, given one launch's arguments and range."""

from collections.abc import Iterable, Iterator
from math import prod
from typing import Any

from outboard.cl import formats
from outboard.kernels import pieces, solver
from outboard.kernels.cells import EVERYWHERE, SOMEWHERE, Cell, Linear, Variable, constant
from outboard.kernels.paths import Guard
from outboard.kernels.pieces import Piece, anything
from outboard.kernels.summary import Summary
from outboard.kernels.terms import LONG, Term
from outboard.kernels.types import Slot
from outboard.protocol.analysis import Prove
from outboard.protocol.messages import Argument, ImageArgument, SamplerArgument

_MOST_CELLS = 32
"""Past this many cases, a condition or a value is known only roughly."""

_UNBOUNDED = 1 << 64
_FILTER_LINEAR = 0x1141


class Evaluation:
    def __init__(self, summary: Summary, launch: Prove) -> None:
        self.summary, self.launch = summary, launch
        self.ids = [Variable((0, size - 1)) for size in launch.size]
        """Each global id, less the launch's offset."""
        self._values: dict[Term, list[Piece]] = {}
        self._conditions: dict[tuple[Term, bool], list[Cell]] = {}
        self._guards: dict[Guard, list[Cell]] = {(): [EVERYWHERE]}
        self._divisions: pieces.Divisions = {}

    def value(self, term: Term) -> list[Piece]:
        found = self._values.get(term)
        if found is None:
            found = list(self._value(term))
            if len(found) > _MOST_CELLS:
                found = [piece for piece in found if not solver.is_empty(piece[0])]
            if len(found) > _MOST_CELLS:
                lows, highs = zip(*(cell.bounds(form) for cell, form in found), strict=True)
                found = [(EVERYWHERE, anything(min(lows), max(highs)))]
            self._values[term] = found
        return found

    def cells(self, condition: Term, holds: bool = True) -> list[Cell]:
        """Cover all the points where the condition holds, or those where it fails."""
        found = self._conditions.get((condition, holds))
        if found is None:
            found = self._conditions[condition, holds] = _tidy(self._cells(condition, holds))
        return found

    def guarded(self, guard: Guard) -> list[Cell]:
        found = self._guards.get(guard)
        if found is None:
            found = _tidy(_meet(self.guarded(guard[:-1]), self.cells(guard[-1])))
            self._guards[guard] = found
        return found

    def within(self, cells: list[Cell], term: Term) -> Iterator[Piece]:
        for piece, form in self.value(term):
            for cell in _meet(cells, [piece]):
                yield cell, form

    def counter(self, term: Term) -> Variable:
        return self.value(term)[0][1].terms[0][0]

    def _pairs(self, a: Term, b: Term) -> Iterator[tuple[Cell, Linear, Linear]]:
        for cell, left in self.value(a):
            for both, right in self.within([cell], b):
                yield both, left, right

    def _value(self, term: Term) -> Iterator[Piece]:
        operands = term.operands
        match term.op:
            case "const":
                yield EVERYWHERE, constant(term.data)
            case "argument":
                index, slot = term.data
                yield EVERYWHERE, _argument(self.launch.arguments[index], slot)
            case "range":
                yield EVERYWHERE, self._range(*term.data)
            case "image":
                for cell, form in self.value(operands[0]):
                    image = None if form.terms else self.launch.arguments[form.constant]
                    yield cell, _measure(image, term.data)
            case "counter":
                yield EVERYWHERE, Linear.of(self._bound(term))
            case "carried" if operands:
                yield from self.value(operands[0])
            case "unknown" | "carried":
                yield EVERYWHERE, anything(*term.data)
            case "wrap":
                for cell, form in self.value(operands[0]):
                    yield from pieces.wrapped(cell, form, *term.data)
            case "select":
                yield from self.within(self.cells(operands[0]), operands[1])
                yield from self.within(self.cells(operands[0], False), operands[2])
            case "after":
                yield from self.within([c.inexact() for c in self.cells(operands[0])], operands[1])
            case op:
                for cell, a, b in self._pairs(*operands):
                    yield from pieces.combine(op, cell, a, b, term.data or LONG, self._divisions)

    def _range(self, function: str, axis: int) -> Linear:
        launch = self.launch
        if function == "work_dim":
            return constant(len(launch.size))
        if axis >= len(launch.size):
            return constant(int(function.endswith(("size", "groups"))))
        size, index = launch.size[axis], Linear.of(self.ids[axis])
        offset = launch.offset[axis] if launch.offset else 0
        if function.startswith("global"):
            return {
                "id": index.shifted(offset),
                "size": constant(size),
                "offset": constant(offset),
            }[function.removeprefix("global_")]
        group = launch.group[axis] if launch.group else 0
        if not group or size % group:
            return anything(0, max(size, group))
        if function in ("local_size", "num_groups"):
            return constant(group if function == "local_size" else size // group)
        quotient, remainder = pieces.floor_divide(EVERYWHERE, index, group, self._divisions)
        return quotient if function == "group_id" else remainder

    def _cells(self, condition: Term, holds: bool) -> Iterator[Cell | None]:
        operands = condition.operands
        match condition.op:
            case "true":
                yield EVERYWHERE if holds else None
            case "not":
                yield from self.cells(operands[0], not holds)
            case "and" if holds:
                if first := self.cells(operands[0]):
                    yield from _meet(first, self.cells(operands[1]))
            case "and":
                yield from self.cells(operands[0], False)
                yield from self.cells(operands[1], False)
            case "<":
                for cell, a, b in self._pairs(*operands):
                    yield cell.where(b.plus(a, -1).shifted(-1) if holds else a.plus(b, -1))
            case "==":
                for cell, a, b in self._pairs(*operands):
                    gap = a.plus(b, -1)
                    if holds:
                        yield cell.where(*gap.between(0, 0))
                    else:
                        yield from (cell.where(row.shifted(-1)) for row in gap.between(0, 0))
            case "reached" if holds:
                yield from self._reached(operands[0])
            case _:
                yield SOMEWHERE

    def _bound(self, term: Term) -> Variable:
        """A loop's counter, which ends at the first iteration that nothing goes on from."""
        caches: list[dict[Any, Any]] = [
            self._values,
            self._conditions,
            self._guards,
            self._divisions,
        ]
        sizes = [len(cache) for cache in caches]
        unbounded = Variable((0, _UNBOUNDED), depth=term.newest)
        self._values[term] = [(EVERYWHERE, Linear.of(unbounded))]
        last = 0
        for low, high in sorted(
            c.range(unbounded) for c in self.guarded(self.summary.loops[term].again)
        ):
            if low <= last:
                last = max(last, high + 1)
        # What was learned meanwhile is in terms of the unbounded counter.
        for cache, size in zip(caches, sizes, strict=True):
            while len(cache) > size:
                cache.popitem()
        return Variable((0, min(last, _UNBOUNDED)), depth=term.newest)

    def _reached(self, term: Term) -> Iterator[Cell | None]:
        """The first iteration, and those whose predecessor went on."""
        counter = self.counter(term)
        now = Linear.of(counter)
        for cell in self.guarded(self.summary.loops[term].again):
            rows = cell.constraints()
            # Other variables of the predecessor are not this iteration's, and must go.
            kept = [
                r for r in rows if all(v is counter or v.depth < counter.depth for v, _ in r.terms)
            ]
            # It speaks for all earlier iterations too if it limits the counter only from above.
            exact = cell.exact and kept == rows and all(r.coefficient(counter) <= 0 for r in rows)
            shifted = [row.replacing(counter, now.shifted(-1)) for row in kept]
            later = Cell({}, (), exact).where(*shifted)
            if later and not later.box and not later.rows:
                yield EVERYWHERE if exact else SOMEWHERE
                return
            yield later and later.where(now.shifted(-1))
        yield EVERYWHERE.where(now.times(-1))


def _meet(first: list[Cell], second: list[Cell]) -> Iterator[Cell]:
    return (cell for a in first for b in second if (cell := a.meet(b)))


def _tidy(cases: Iterable[Cell | None]) -> list[Cell]:
    cells = [cell for cell in cases if cell]
    if len(cells) < 2:
        return cells
    cells = list({(cell.shape(), cell.exact): cell for cell in cells}.values())
    if EVERYWHERE in cells:
        return [EVERYWHERE]
    if SOMEWHERE in cells:
        cells = [SOMEWHERE, *(cell for cell in cells if cell.exact)]
    if len(cells) > _MOST_CELLS:
        cells = [cell for cell in cells if not solver.is_empty(cell)]
    if len(cells) <= _MOST_CELLS:
        return cells
    box = {
        variable: (min(c.box[variable][0] for c in cells), max(c.box[variable][1] for c in cells))
        for variable in cells[0].box
        if all(variable in cell.box for cell in cells)
    }
    return [Cell(box, tuple(r for r in cells[0].rows if all(r in c.rows for c in cells)), False)]


def _argument(argument: Argument, slot: Slot) -> Linear:
    if isinstance(argument, SamplerArgument):
        return constant(argument.normalized | (0x20 if argument.filter == _FILTER_LINEAR else 0x10))
    if not isinstance(argument, bytes) or len(argument) < slot.offset + slot.size:
        return anything(*slot.bounds)
    held = argument[slot.offset : slot.offset + slot.size]
    return constant(int.from_bytes(held, "little", signed=slot.bounds[0] < 0))


def _measure(image: Argument, size: int) -> Linear:
    if not isinstance(image, ImageArgument):
        return anything(1, 1 << 31)
    if image.row_pitch:
        pixel = formats.pixel_size(image.order, image.channel_type)
    else:
        pixel = (image.end - image.start) // prod(image.extent)
    return constant((*image.extent, pixel, image.row_pitch or pixel * image.extent[0])[size])
