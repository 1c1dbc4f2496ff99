"""Following a kernel's expressions: their values, and the loads and stores that they make."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from outboard.kernels import arithmetic, terms, types
from outboard.kernels.arithmetic import convert, operate
from outboard.kernels.paths import Path, choose, join
from outboard.kernels.steering import Steering
from outboard.kernels.summary import NO_ARGUMENT, Summary, Touch
from outboard.kernels.syntax import ASSIGNMENTS, STEPS, Node, NotUnderstood
from outboard.kernels.terms import ONE, TRUE, ZERO, Term, const, negate
from outboard.kernels.types import Type, Value

_MOST_NODES = 400_000
"""Calls are followed into their functions, which can multiply a kernel's size without end."""


class _Memory(NamedTuple):
    pointer: Value
    space: int
    vector: Type | None = None
    """The vector that this is some lanes of. Compilers load and store all of it."""


class _Slots(NamedTuple):
    holder: int | Value
    """A variable's key, or a value that no variable holds."""
    slots: list[int]
    known: bool = True
    """False if it is only some of those slots, and which is not known."""


_Place = _Memory | _Slots
_PRIVATE_MEMORY = _Memory((NO_ARGUMENT, ZERO), types.PRIVATE)


class Expressions(ABC):
    def __init__(self, summary: Summary, address_bits: int) -> None:
        self.summary = summary
        self._address_bits = address_bits
        self.path = Path((), {})
        self._nodes = 0
        self.local: set[int] = set()
        self.steering = Steering()

    @abstractmethod
    def call(self, node: Node, arguments: list[Value]) -> Value: ...

    def count(self, kind: str, amount: int = 1) -> None:
        if not self.path.is_dead:
            self.summary.work[self.path.guard][kind] += amount

    def count_operation(self, type_: Type, *, divides: bool = False) -> None:
        scalar = type_.scalar
        kind = "int" if scalar.kind != "float" else "double" if scalar.size == 8 else "float"
        self.count("divide" if divides else kind, type_.lanes)

    def steer(self, *place: Term, unique: bool = True) -> None:
        if not self.path.is_dead:
            self.steering.note(place, self.path.guard, unique=unique)

    def obstruct(self, node: Node, reason: str) -> None:
        self.summary.obstacle = self.summary.obstacle or f"{node.line}: {reason}"

    def touch(
        self, node: Node, pointer: Value, space: int, width: Term,
        *, writes: bool, certain: bool = False, given: Term = TRUE,
    ) -> None:  # fmt: skip
        if (pointer[0], pointer[1].op, width.op) != (NO_ARGUMENT, "const", "const"):
            # Outside the arguments, one origin stands for every array.
            self.steer(
                *pointer, width, unique=pointer[0] is NO_ARGUMENT or pointer[0].op != "const"
            )
        if space == types.LOCAL:
            self.count("local")
        elif space != types.PRIVATE and pointer[0] is not NO_ARGUMENT:
            words = -(-width.data // 4) if width.op == "const" else 1
            self.count("store" if writes else "load", words)
            path = self.path.given(given)
            if not path.is_dead:
                origin, offset = pointer
                if self._address_bits == 32:
                    offset = terms.wrap(offset, types.UINT.bounds, modular=True)
                touch = Touch(writes, origin, offset, width, path.guard, certain, node.line)
                self.summary.touches.append(touch)

    def branch(
        self, condition: Term, yes: Callable[[], Value], no: Callable[[], Value]
    ) -> tuple[Value, Value]:
        self.count("branch")
        before = self.path
        self.path = before.given(condition)
        first, taken = yes(), self.path
        self.path = before.given(negate(condition))
        second = no()
        self.path = join(taken, [self.path])
        return first, second

    def test(self, node: Node) -> Term:
        return arithmetic.truth(self.value(node), node.type)

    def value(self, node: Node) -> Value:
        self._nodes += 1
        if self._nodes > _MOST_NODES:
            raise NotUnderstood(f"{node.line}: the kernel is too large to follow")
        children = node.children
        match node.kind:
            case "number":
                return (const(node.detail),)
            case "data":
                return self._data(node)
            case "bits" if children[0].type.kind == node.type.kind == "int":
                return self.converted(children[0], node.type)
            case "bits":
                return self._data(node)
            case "variable" | "member" | "index" | "lanes" | "shared":
                return self._load(self._place(node), node)
            case "constant":
                return self.converted(children[0], node.type) if children else node.type.unknown()
            case "cast" if children[0].type.kind == "array" and node.type.kind != "array":
                address = self._address(children[0])
                return address if node.type.kind == "pointer" else node.type.unknown()
            case "cast" if node.type.kind == "vector" and _is_widened_bool(children[0]):
                return self._data(node)
            case "cast":
                return self.converted(children[0], node.type)
            case "list":
                return self._list(node)
            case "unary":
                return self._unary(node, node.detail, children[0])
            case "binary":
                return self._binary(node, node.detail, *children)
            case "choice" if children[0].type.kind == "vector":
                return self._data(node)
            case "choice":
                condition = self.test(children[0])
                yes, no = self.branch(
                    condition,
                    lambda: self.converted(children[1], node.type),
                    lambda: self.converted(children[2], node.type),
                )
                return choose(condition, yes, no)
            case "call":
                return self.call(node, [self.value(child) for child in children])
        what = node.detail if node.kind == "unsupported" else f"this {node.kind}"
        raise NotUnderstood(f"{node.line}: {what} is not understood")

    def converted(self, node: Node, type_: Type) -> Value:
        return convert(self.value(node), node.type, type_)

    def integer(self, node: Node) -> Term:
        if node.type.kind not in ("int", "bool"):
            raise NotUnderstood(f"{node.line}: an integer of this type is not understood")
        return self.value(node)[0]

    def _data(self, node: Node) -> Value:
        """Follow its operands, but not what it makes of them."""
        for child in node.children:
            self.value(child)
        return node.type.unknown()

    def _list(self, node: Node) -> Value:
        lanes: list[Term] = []
        for child in node.children:
            whole = child.type.kind == "vector" or node.type.kind != "vector"
            lanes += self.value(child) if whole else self.converted(child, node.type.scalar)
        if node.type.kind == "vector" and len(lanes) == len(node.type.slots):
            return tuple(lanes)
        return node.type.unknown()

    def _unary(self, node: Node, operator: str, operand: Node) -> Value:
        if operator == "*":
            return self._load(self._place(node), node)
        if operator == "&":
            return self._address(operand)
        if operator in STEPS:
            old, new = self._update(operand, operator[-1], (ONE,), types.INT)
            return old if operator.startswith("x") else new
        value, type_ = self.value(operand), node.type
        self.count_operation(type_)
        if operator == "!" and type_.kind != "vector":
            return (terms.number(negate(arithmetic.truth(value, operand.type))),)
        if operator == "+":
            return value
        if operator == "!" or not arithmetic.is_integral(type_):
            return type_.unknown()
        minuend = ZERO if operator == "-" else const(sum(type_.bounds))
        return tuple(arithmetic.fit(minuend - lane, type_) for lane in value)

    def _binary(self, node: Node, operator: str, left: Node, right: Node) -> Value:
        if operator == ",":
            self.value(left)
            return self.value(right)
        if operator == "=":
            value = self.converted(right, left.type)
            self._store(self._place(left), left, value)
            return value
        if operator in ASSIGNMENTS:
            return self._update(left, operator[:-1], self.value(right), right.type)[1]
        if operator in ("&&", "||") and node.type.kind != "vector":
            first = self.test(left)
            goes_on = first if operator == "&&" else negate(first)
            (second,), _ = self.branch(goes_on, lambda: (self.test(right),), tuple)
            return (
                terms.number((terms.both if operator == "&&" else terms.either)(first, second)),
            )
        a, b = self.value(left), self.value(right)
        subtracts_pointers = operator == "-" and right.type.kind == "pointer"
        if subtracts_pointers and a[0] is not b[0] and a[0].op == b[0].op == "const":
            # Added to one pointer, the difference leads into the other's buffer.
            raise NotUnderstood(f"{node.line}: the distance between two buffers is not known")
        self.count_operation(left.type, divides=operator in ("/", "%"))
        return operate(operator, a, left.type, b, right.type, node.type)

    def _update(self, target: Node, operator: str, by: Value, type_: Type) -> tuple[Value, Value]:
        """`target operator= by`: the old value and the new."""
        place = self._place(target)
        old = self._load(place, target)
        # libclang has already brought the right side to the type that the sum is done in.
        keeps = operator in ("<<", ">>") or target.type.kind in ("pointer", "vector")
        wider = keeps or (arithmetic.is_integral(type_) and by == (ONE,) and type_ is types.INT)
        common = arithmetic.promoted(target.type) if wider else type_
        result = operate(operator, convert(old, target.type, common), common, by, type_, common)
        new = convert(result, common, target.type)
        self.count_operation(target.type, divides=operator in ("/", "%"))
        self._store(place, target, new)
        return old, new

    def _address(self, node: Node) -> Value:
        place = self._place(node)
        return place.pointer if isinstance(place, _Memory) else _PRIVATE_MEMORY.pointer

    def _place(self, node: Node) -> _Place:
        inner = node.children
        match node.kind:
            case "variable" if node.detail in self.path.variables:
                return _Slots(node.detail, list(range(len(node.type.slots))))
            case "variable":
                return (
                    _PRIVATE_MEMORY._replace(space=types.LOCAL)
                    if node.detail in self.local
                    else _PRIVATE_MEMORY
                )
            case "shared":
                self.obstruct(node, f"it uses {node.detail}")
                return _PRIVATE_MEMORY
            case "unary" if node.detail == "*":
                return self._pointee(inner[0])
            case "index" if inner[0].type.kind == "vector":
                self.steer(*self.value(inner[1]))
                return _lanes(self._place(inner[0]), inner[0].type, None)
            case "index":
                base, index = inner if inner[0].type.kind == "pointer" else inner[::-1]
                memory, elements = self._pointee(base), self.integer(index)
                return memory._replace(
                    pointer=arithmetic.moved(memory.pointer, elements, base.type.stride)
                )
            case "lanes" if inner[0].type.kind == "pointer":
                return self._pointee(inner[0])._replace(vector=inner[0].type.element)
            case "lanes":
                return _lanes(self._place(inner[0]), inner[0].type, node.detail)
            case "member":
                return self._member(inner[0], *node.detail)
        value = self.value(node)
        return _Slots(value, list(range(len(value))))

    def _pointee(self, pointer: Node) -> _Memory:
        if pointer.type.kind != "pointer":
            raise NotUnderstood(f"{pointer.line}: this access to memory is not understood")
        return _Memory(self.value(pointer), pointer.type.space)

    def _member(self, record: Node, name: str, offset: int) -> _Place:
        place = self._pointee(record) if record.type.kind == "pointer" else self._place(record)
        if isinstance(place, _Memory):
            return place._replace(pointer=(place.pointer[0], place.pointer[1] + const(offset)))
        if name in record.type.fields and place.known:
            return _Slots(place.holder, [place.slots[i] for i in record.type.fields[name]])
        return place._replace(known=False)

    def _load(self, place: _Place, node: Node) -> Value:
        if isinstance(place, _Memory):
            width = const((place.vector or node.type).size)
            self.touch(node, place.pointer, place.space, width, writes=False)
            return node.type.unknown()
        held = self.path.variables[place.holder] if isinstance(place.holder, int) else place.holder
        return tuple(held[slot] for slot in place.slots) if place.known else node.type.unknown()

    def _store(self, place: _Place, node: Node, value: Value) -> None:
        if isinstance(place, _Memory):
            if place.vector:
                self._load(place, node)
            width = const((place.vector or node.type).size)
            certain = node.type.dense and not place.vector
            self.touch(node, place.pointer, place.space, width, writes=True, certain=certain)
        elif isinstance(place.holder, int):
            held = list(self.path.variables[place.holder])
            for index, slot in enumerate(place.slots):
                held[slot] = value[index] if place.known else terms.unknown((-(1 << 63), 1 << 64))
            self.path.variables[place.holder] = tuple(held)
        else:
            raise NotUnderstood(f"{node.line}: the target of this store is not understood")


def _is_widened_bool(node: Node) -> bool:
    """True fills a vector with -1 or with 1, and libclang shows the same casts for both."""
    while node.kind == "cast" and node.type.kind == "int":
        node = node.children[0]
    return node.type.kind == "bool"


def _lanes(place: _Place, vector: Type, chosen: list[int] | None) -> _Place:
    if isinstance(place, _Memory):
        return place._replace(vector=place.vector or vector)
    if chosen is None or not place.known or max(chosen) >= len(place.slots):
        return place._replace(known=False)
    return _Slots(place.holder, [place.slots[lane] for lane in chosen])
