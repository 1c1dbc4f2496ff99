"""What OpenCL C's built-in functions return, and do to memory."""

import re
from collections.abc import Callable

from outboard.kernels import arithmetic, terms, types
from outboard.kernels.expressions import Expressions
from outboard.kernels.summary import Increment
from outboard.kernels.syntax import Node, NotUnderstood
from outboard.kernels.terms import ONE, ZERO, Term, const, make, select, unknown
from outboard.kernels.types import Type, Value

_Handler = Callable[[Expressions, Node, list[Value]], Value | None]
"""Returns the call's value, or None if that is just data."""

_handlers: list[tuple[re.Pattern[str], _Handler]] = []
_LINEAR_OR_NORMALIZED = const(0x21)
_RAISES = re.compile(r"atom(ic)?_(inc|add|fetch_add(_explicit)?)")


def call(walk: Expressions, node: Node, arguments: list[Value]) -> Value:
    name = node.detail.name
    for pattern, handler in _handlers:
        if pattern.fullmatch(name):
            return handler(walk, node, arguments) or node.type.unknown()
    raise NotUnderstood(f"{node.line}: {name} is not understood")


def _handles(*patterns: str) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        _handlers.append((re.compile("|".join(patterns)), handler))
        return handler

    return register


# Work-items and work-groups


def _range(function: str, dimension: Term) -> Term:
    answer = unknown((0, 1))
    for axis in range(3):
        answer = select(
            terms.equal(dimension, const(axis)), make("range", data=(function, axis)), answer
        )
    return answer


@_handles("get_(global_(id|size|offset)|local_(id|size)|enqueued_local_size|group_id|num_groups)")
def _work_item(walk: Expressions, node: Node, arguments: list[Value]) -> Value:
    function = node.detail.name.removeprefix("get_").removeprefix("enqueued_")
    walk.summary.sees_group |= not function.startswith("global")
    return (_range(function, arguments[0][0]),)


@_handles("get_(global|local)_linear_id")
def _linear_id(walk: Expressions, node: Node, arguments: list[Value]) -> Value:
    scope = node.detail.name.split("_")[1]
    walk.summary.sees_group |= scope == "local"
    answer = ZERO
    for axis in map(const, (2, 1, 0)):
        answer = answer * _range(f"{scope}_size", axis) + _range(f"{scope}_id", axis)
        if scope == "global":
            answer -= _range("global_offset", axis)
    return (answer,)


@_handles("get_work_dim")
def _dimensions(walk: Expressions, node: Node, arguments: list[Value]) -> Value:
    return (make("range", data=("work_dim", 0)),)


@_handles(
    r"barrier|wait_group_events|get_\w*sub_group\w+",
    r"(work|sub)_group_(barrier|all|any|broadcast|(reduce|scan|shuffle|ballot)\w*)",
)
def _collective(walk: Expressions, node: Node, arguments: list[Value]) -> None:
    walk.summary.sees_group = True
    walk.count("barrier")
    walk.steer()


@_handles("printf")
def _printf(walk: Expressions, node: Node, arguments: list[Value]) -> None:
    walk.obstruct(node, "it calls printf")
    for pointer, child in zip(arguments, node.children, strict=True):
        if child.type.kind == "pointer":
            walk.touch(node, (pointer[0], unknown()), child.type.space, ONE, writes=False)


# Arithmetic


@_handles("min|max|clamp|abs|mul24|mad24|select")
def _integer(walk: Expressions, node: Node, arguments: list[Value]) -> Value | None:
    walk.count_operation(node.type)
    name, result = node.detail.name, node.type
    if not arithmetic.is_integral(result) or (name == "select" and result.kind == "vector"):
        return None
    spread = (value * result.lanes if len(value) == 1 else value for value in arguments)
    return tuple(_integer_lane(name, result.scalar, *lane) for lane in zip(*spread, strict=True))


def _integer_lane(name: str, type_: Type, a: Term, b: Term = ZERO, c: Term = ZERO) -> Term:
    match name:
        case "min" | "max":
            return make(name, a, b)
        case "clamp":
            return select(terms.less(c, b), unknown(type_.bounds), terms.clamp(a, b, c))
        case "abs":
            return make("max", a, ZERO - a)
        case "select":
            return select(terms.truth(c), b, a)
    # Past 24 bits, each device multiplies in its own way.
    low = type_.bounds[0] >> 8
    fits = terms.every(terms.within(x, const(low), const(low + (1 << 24))) for x in (a, b))
    return select(fits, arithmetic.fit(a * b + c, type_), unknown(type_.bounds))


@_handles("__builtin_(inf|nan|huge_val)f?")
def _constant(walk: Expressions, node: Node, arguments: list[Value]) -> None:
    """What INFINITY, NAN and HUGE_VAL stand for."""


@_handles(r"convert_\w+")
def _convert(walk: Expressions, node: Node, arguments: list[Value]) -> Value | None:
    walk.count_operation(node.type)
    given, wanted = node.children[0].type.scalar, node.type.scalar
    if not (arithmetic.is_integral(given) and arithmetic.is_integral(wanted)):
        return None
    if "_sat" in node.detail.name:
        return tuple(terms.clamp(lane, *map(const, wanted.bounds)) for lane in arguments[0])
    return tuple(arithmetic.convert((lane,), given, wanted)[0] for lane in arguments[0])


@_handles(
    r"(native_|half_)?(a?(sin|cos|tan)(h|pi)?|atan2(pi)?|(exp|log)(2|10)?|r?sqrt|pow[nr]?)",
    r"(native|half)_(divide|recip)|cbrt|erfc?|expm1|log1p|[lt]gamma|hypot|rootn|fmod|remainder",
    r"(fast_)?(length|distance|normalize)",
)
def _special(walk: Expressions, node: Node, arguments: list[Value]) -> None:
    walk.count("special", node.type.lanes)


@_handles(
    r"ceil|floor|rint|round|trunc|copysign|fabs|fdim|fma|fmax|fmin|i?logb|ldexp|mad|m(ax|in)mag",
    r"nan|nextafter|degrees|radians|mix|(smooth)?step|sign|signbit|cross|dot|any|all|bitselect",
    r"is(equal|notequal|greater|greaterequal|less|lessequal|lessgreater|finite|inf|nan|normal)",
    r"is(un)?ordered|abs_diff|(add|sub|mad)_sat|r?hadd|c[lt]z|m(ad|ul)_hi|rotate|upsample",
    r"popcount|shuffle2?|(read_|write_)?mem_fence|atomic_work_item_fence|prefetch",
    r"get_image_(channel_data_type|channel_order|array_size)|__builtin_expect",
)
def _plain(walk: Expressions, node: Node, arguments: list[Value]) -> None:
    walk.count_operation(node.children[0].type)


# Memory


@_handles("sincos|fract|modf|frexp|remquo|lgamma_r")
def _two_results(walk: Expressions, node: Node, arguments: list[Value]) -> None:
    walk.count("special", node.type.lanes)
    pointer = node.children[-1].type
    walk.touch(node, arguments[-1], pointer.space, const(pointer.stride), writes=True)


@_handles(r"v(load|store)(a?_half)?\d*(_rt[eznp])?")
def _vector_move(walk: Expressions, node: Node, arguments: list[Value]) -> None:
    name, pointer = node.detail.name, node.children[-1].type
    lanes = int(re.sub(r"\D", "", name) or 1)
    padded = lanes == 3 and "a_half" in name
    width = (lanes + padded) * pointer.stride
    address = arithmetic.moved(arguments[-1], arguments[-2][0], width)
    writes = "store" in name
    walk.touch(
        node, address, pointer.space, const(width), writes=writes, certain=writes and not padded
    )


@_handles(r"atom(ic)?_\w+")
def _atomic(walk: Expressions, node: Node, arguments: list[Value]) -> Value:
    touches, found = walk.summary.touches, node.type.unknown()
    before = len(touches)
    for pointer, child in zip(arguments, node.children, strict=True):
        if child.type.kind == "pointer":
            for writes in (False, True):
                walk.touch(node, pointer, child.type.space, const(child.type.stride), writes=writes)
    if len(touches) > before and node.type.kind == "int" and _RAISES.fullmatch(node.detail.name):
        amount = arguments[1][0] if arguments[1:] else ONE
        if amount.op == "const" and amount.data > 0:
            walk.summary.increments[found[0]] = Increment(touches[-1], amount.data)
    return found


@_handles("async_work_group(_strided)?_copy")
def _group_copy(walk: Expressions, node: Node, arguments: list[Value]) -> None:
    walk.summary.sees_group = True
    elements = arguments[2][0]
    if "strided" in node.detail.name:
        elements = make("max", (elements - ONE) * arguments[3][0] + ONE, ZERO)
    for side, writes in enumerate((True, False)):
        pointer = node.children[side].type
        width = elements * const(pointer.stride)
        walk.touch(node, arguments[side], pointer.space, width, writes=writes)


# Images


@_handles("get_image_(width|height|depth|dim)")
def _image_size(walk: Expressions, node: Node, arguments: list[Value]) -> Value:
    extent = (*(make("image", *arguments[0], data=axis) for axis in range(3)), ZERO)
    names = ("get_image_width", "get_image_height", "get_image_depth")
    name = node.detail.name
    return (extent[names.index(name)],) if name in names else extent[: node.type.lanes]


def _pixel(image: Term, coordinates: Value, *, clamped: bool) -> Term:
    """Its offset in bytes."""
    extents = [make("image", image, data=axis) for axis in range(3)]
    if clamped:
        pairs = zip(coordinates, extents, strict=False)
        coordinates = tuple(terms.clamp(each, ZERO, extent - ONE) for each, extent in pairs)
    x, y, z = (*coordinates, ZERO, ZERO)[:3]
    pixel, row = (make("image", image, data=size) for size in (terms.PIXEL_BYTES, terms.ROW_BYTES))
    return (z * extents[1] + y) * row + x * pixel


@_handles("read_image(f|i|ui|h)")
def _read_image(walk: Expressions, node: Node, arguments: list[Value]) -> None:
    (image,), *rest = arguments
    offset = unknown()
    if len(rest) <= 2 and rest[-1] and node.children[-1].type.scalar.kind == "int":
        sampler = rest[0][0] if len(rest) == 2 else ZERO
        plain = terms.equal(make("&", sampler, _LINEAR_OR_NORMALIZED), ZERO)
        offset = select(plain, _pixel(image, rest[-1], clamped=True), offset)
    walk.touch(
        node,
        (image, offset),
        types.GLOBAL,
        make("image", image, data=terms.PIXEL_BYTES),
        writes=False,
    )


@_handles("write_image(f|i|ui|h)")
def _write_image(walk: Expressions, node: Node, arguments: list[Value]) -> None:
    (image,), coordinates, *rest = arguments
    offset = _pixel(image, coordinates, clamped=False) if len(rest) == 1 else unknown()
    inside = terms.every(
        terms.within(coordinate, ZERO, make("image", image, data=axis))
        for axis, coordinate in enumerate(coordinates[:3])
    )
    # Outside the image, some devices drop the store and others make it all the same.
    for certain, given in ((True, inside), (False, terms.negate(inside))):
        width = make("image", image, data=terms.PIXEL_BYTES)
        walk.touch(
            node, (image, offset), types.GLOBAL, width, writes=True, certain=certain, given=given
        )
