"""C's conversions and operators, on symbolic values."""

from collections.abc import Callable

from outboard.kernels import terms, types
from outboard.kernels.summary import NO_ARGUMENT
from outboard.kernels.terms import LONG, ONE, ZERO, Term, const, less, make, negate, wrap
from outboard.kernels.types import Type, Value

COMPARISONS: dict[str, Callable[[Term, Term], Term]] = {
    "<": less,
    ">": lambda a, b: less(b, a),
    "<=": lambda a, b: negate(less(b, a)),
    ">=": lambda a, b: negate(less(a, b)),
    "==": terms.equal,
    "!=": lambda a, b: negate(terms.equal(a, b)),
}


def is_integral(type_: Type) -> bool:
    """Whether it is an integer, or a vector of them."""
    return type_.scalar.kind in ("int", "bool")


def truth(value: Value, type_: Type) -> Term:
    return terms.truth(value[0]) if type_.kind in ("int", "bool") else terms.maybe()


def convert(value: Value, given: Type, wanted: Type) -> Value:
    if given.kind == wanted.kind and given.kind in ("pointer", "image", "struct"):
        return value
    if wanted.kind == "bool":
        return (terms.number(truth(value, given)),)
    if wanted.kind == "pointer" and value == (ZERO,):
        return NO_ARGUMENT, ZERO
    if not (is_integral(given) and is_integral(wanted)):
        return wanted.unknown()
    if given.kind == "vector":
        return value if given.slots == wanted.slots else wanted.unknown()
    if wanted.kind == "vector":
        if given.kind == "bool":  # True may fill a vector with -1.
            return wanted.unknown()
        return convert(value, given, wanted.scalar) * wanted.lanes
    (low, high), (least, most) = given.bounds, wanted.bounds
    if (least <= low and high <= most) or (
        value[0].operands[1:] == (ONE, ZERO) and value[0].op == "select"
    ):
        return value
    return (wrap(value[0], wanted.bounds, modular=True),)


def promoted(type_: Type) -> Type:
    return types.INT if type_.kind in ("int", "bool") and type_.size < 4 else type_


def fit(term: Term, type_: Type) -> Term:
    """The result of an operation. A compiler may make anything of a signed overflow."""
    return wrap(term, type_.bounds, modular=type_.bounds[0] == 0)


def moved(pointer: Value, elements: Term, stride: int) -> Value:
    origin, offset = pointer
    return origin, offset + wrap(elements * const(stride), LONG, modular=True)


def operate(operator: str, a: Value, left: Type, b: Value, right: Type, result: Type) -> Value:
    """A binary operator, other than those that assign or may skip an operand."""
    if result.kind == "pointer":
        pointer, amount = (a, b) if left.kind == "pointer" else (b, a)
        elements = amount[0] if amount else terms.unknown()
        return moved(pointer, ZERO - elements if operator == "-" else elements, result.stride)
    if operator in COMPARISONS and result.kind == "int":
        known = is_integral(left) and is_integral(right)
        return (terms.number(COMPARISONS[operator](a[0], b[0]) if known else terms.maybe()),)
    if operator in (*COMPARISONS, "&&", "||") or not all(map(is_integral, (left, right, result))):
        return result.unknown()
    a, b = (value * result.lanes if len(value) == 1 else value for value in (a, b))
    return tuple(_lane(operator, x, y, result.scalar) for x, y in zip(a, b, strict=True))


def _lane(operator: str, a: Term, b: Term, type_: Type) -> Term:
    match operator:
        case "+":
            return fit(a + b, type_)
        case "-":
            return fit(a - b, type_)
        case "*":
            return fit(a * b, type_)
        case "<<" | ">>":
            mask = 8 * type_.size - 1
            b = const(b.data & mask) if b.op == "const" else make("&", b, const(mask))
    return fit(make(operator, a, b, data=type_.bounds), type_)
