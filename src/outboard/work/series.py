"""Foretelling one field of a command, such as a buffer's id or a value, from its past."""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import accumulate, count, cycle, islice, repeat, takewhile
from operator import eq

Field = int | bytes

SAMPLES = 9
"""More than this many past values are no use."""

_LONGEST_TURN = 4
_COUNTER_BYTES = 256
_FLOATS = {4: struct.Struct("<f"), 8: struct.Struct("<d")}

_Rule = tuple[int, Iterator[Field]]
"""How many of the last values it explains, and the coming ones."""


def foretell(past: Sequence[Field], *, may_advance: bool = True) -> Iterator[Field] | None:
    """The coming values, by whichever rule explains the most of at least three."""
    if past.count(past[-1]) == len(past):
        return repeat(past[-1])
    rules = [*_clocks(past), *_counters(past, may_advance)]
    return max(rules, key=lambda rule: rule[0])[1] if rules else None


def _counters(past: Sequence[Field], may_advance: bool) -> Iterator[_Rule]:
    """A few values take turns, and all advance evenly or stay. Bytes are one long integer."""
    last = past[-1]
    size = len(last) if isinstance(last, bytes) else 0
    numbers = [int.from_bytes(x, "little") if isinstance(x, bytes) else x for x in past]
    may_advance &= size <= _COUNTER_BYTES
    modulus = 1 << 8 * (size or 8)
    for turn in range(1, min(_LONGEST_TURN + 1, len(past))):
        strides = [(b - a) % modulus for a, b in zip(numbers, numbers[turn:], strict=False)][::-1]
        run = len(list(takewhile(strides[0].__eq__, strides)))
        if (run > 1 and may_advance) if strides[0] else run + turn > 2:
            coming = _advancing(numbers[-turn:], strides[0], modulus)
            yield run + turn, (n.to_bytes(size, "little") for n in coming) if size else coming


def _advancing(numbers: list[int], stride: int, modulus: int) -> Iterator[int]:
    for index, number in enumerate(cycle(numbers)):
        yield (number + (index // len(numbers) + 1) * stride) % modulus


def _clocks(past: Sequence[Field]) -> Iterator[_Rule]:
    """A float advances by a round amount, in each of the ways that programs compute that."""
    form = _FLOATS.get(len(past[0])) if isinstance(past[0], bytes) else None
    if form is None:
        return
    times: list[float] = [form.unpack(each)[0] for each in past]  # type: ignore[arg-type]
    stride = (times[-1] - times[0]) / (len(times) - 1)
    if not (1e-12 < abs(stride) < 1e12 and math.isfinite(sum(times))):
        return

    def rounded(value: float) -> float:
        return float(form.unpack(form.pack(value))[0])

    for step in (float(f"{stride:.3g}"), float(Fraction(stride).limit_denominator(1000))):
        for way in _ways(times[0], step, rounded) if step else ():
            values: Iterator[Field] = map(form.pack, way)
            if all(map(eq, islice(values, len(past)), past)):
                yield len(past), values


def _ways(first: float, step: float, rounded: Callable[[float], float]) -> list[Iterator[float]]:
    near, index = rounded(step), round(first / step)
    return [
        accumulate(repeat(near), lambda time, more: rounded(time + more), initial=first),
        (n * near for n in count(index)),
        (n * step for n in count(index)),
    ]
