"""OpenCL C's types, as far as addresses depend on them."""

from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple

from outboard.kernels.terms import LONG, Bounds, Term, unknown

GLOBAL, LOCAL, CONSTANT, PRIVATE, GENERIC = range(1, 6)
"""Address spaces, as libclang numbers them."""

Value = tuple[Term, ...]
"""One term for each slot of a type."""


class Slot(NamedTuple):
    """An integer that is followed through a kernel, and where it lies in its value."""

    offset: int
    size: int
    """0 if it is not the value's own bytes, as a pointer's slots are not."""
    bounds: Bounds


@dataclass(frozen=True, eq=False)
class Type:
    kind: Literal["int", "bool", "float", "pointer", "image", "vector", "struct", "array", "other"]
    size: int
    slots: tuple[Slot, ...] = ()
    """A pointer has two: the number of the parameter that it came from, and an offset in bytes.
    An image has the first. Floats, arrays and unions have none: their contents are just data."""
    dense: bool = True
    """Whether it has no padding, which a store may or may not write."""
    element: "Type | None" = None
    """Of a vector or an array. Of a pointer too, unless it points at a struct."""
    lanes: int = 1
    fields: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Which slots each field of a struct has."""
    stride: int = 0
    space: int = 0
    """The size and address space of what a pointer points at."""

    @property
    def scalar(self) -> "Type":
        return self.element if self.kind == "vector" and self.element else self

    @property
    def bounds(self) -> Bounds:
        return self.slots[0].bounds

    def unknown(self) -> Value:
        return tuple(unknown(slot.bounds) for slot in self.slots)


@cache
def integer(size: int, *, signed: bool) -> Type:
    low = -(1 << (8 * size - 1)) if signed else 0
    return Type("int", size, (Slot(0, size, (low, low + (1 << 8 * size) - 1)),))


def pointer(size: int, stride: int, space: int, element: Type | None) -> Type:
    return Type(
        "pointer", size, (Slot(0, 0, LONG),) * 2, element=element, stride=stride, space=space
    )


def vector(element: Type, lanes: int, size: int) -> Type:
    slots = tuple(s._replace(offset=i * s.size) for i in range(lanes) for s in element.slots)
    return Type("vector", size, slots, lanes * element.size == size, element, lanes)


def struct(members: list[tuple[str, int, Type]], size: int) -> Type:
    """From each member's name, offset and type."""
    slots: list[Slot] = []
    fields = {}
    for name, offset, member in members:
        fields[name] = tuple(range(len(slots), len(slots) + len(member.slots)))
        slots += (slot._replace(offset=offset + slot.offset) for slot in member.slots)
    dense = sum(member.size for _, _, member in members if member.dense) == size
    return Type("struct", size, tuple(slots), dense, fields=fields)


INT = integer(4, signed=True)
UINT = integer(4, signed=False)
BOOL = Type("bool", 1, (Slot(0, 1, (0, 1)),))
IMAGE = Type("image", 8, (Slot(0, 0, LONG),))
VOID = Type("other", 0)
