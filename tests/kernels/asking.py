"""Short ways to put a kernel and a launch to the analyst."""

import struct

from outboard.kernels.analyst import Analyst
from outboard.protocol.analysis import Analyse, Prove
from outboard.protocol.messages import BufferArgument, Recipe, Unit

BYTES = 1 << 20
A, B = BufferArgument(0, 0, BYTES), BufferArgument(1, 0, BYTES)
EVERYTHING = (0, BYTES)


def question(source, options="", headers=None, macros=None):
    return Analyse(1, Recipe((Unit(source.encode(), options, headers or {}),)), macros)


def kernel(body, parameters="global int *a, global int *b, int n"):
    ids = "int i = get_global_id(0), j = get_global_id(1);"
    return f"kernel void k({parameters}) {{\n{ids}\n{body}\n}}"


def analyse(source, *rest, **named):
    return Analyst().answer(question(source, *rest, **named))


def prove(source, size=(64,), group=(8,), *, arguments=None, n=64, shares=(0.5, 0.5), options=""):
    analyst = Analyst()
    assert "k" in analyst.answer(question(source, options)).kernels
    arguments = arguments or (A, B, struct.pack("<i", n))
    return analyst.answer(Prove(1, "k", arguments, None, size, group, shares))


def words(*bounds):
    return tuple(4 * bound for bound in bounds)
