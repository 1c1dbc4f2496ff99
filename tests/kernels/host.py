"""An ordinary pyopencl program that runs generated kernels and prints a digest of each result.

Run it with seeds as its arguments: `python -m tests.kernels.host 1 2`.
"""

import hashlib
import struct
import sys
import warnings
from functools import cache
from math import prod

import numpy as np
import pyopencl as cl

from tests.kernels import generator
from tests.kernels.generator import SHIFT, WORDS


def contents():
    """Four buffers, as they are before any launch."""
    return list(np.random.default_rng(0).integers(0, 256, (4, 4 * (WORDS + SHIFT)), np.uint8))


def values(case):
    n, m, *layout = case.numbers
    offset = (*(case.offset or ()), 0, 0)
    return (
        struct.pack("<i", n),
        struct.pack("<I", m),
        struct.pack("<i4xii", *layout),
        struct.pack("<4i", *offset[:2], case.size[0], prod(case.size)),
    )


def build(context, source):
    with warnings.catch_warnings(action="ignore"):
        return cl.Program(context, source).build(f"-w {generator.OPTIONS}", cache_dir=False)


def launch(queue, program, case, before):
    """The four buffers after one launch."""
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(queue.context, flags, hostbuf=held) for held in before]
    views = [buffers[number].get_sub_region(4 * word, 4 * WORDS) for number, word in case.views]
    kernel = cl.Kernel(program, case.name)
    for index, argument in enumerate([*views, *values(case)]):
        kernel.set_arg(index, argument)
    cl.enqueue_nd_range_kernel(queue, kernel, case.size, case.group, case.offset)
    after = [np.empty_like(held) for held in before]
    for held, buffer in zip(after, buffers, strict=True):
        cl.enqueue_copy(queue, held, buffer)
    return after


@cache
def _context():
    return cl.Context(cl.get_platforms()[0].get_devices()[:1])


def open_queue():
    return cl.CommandQueue(_context())


if __name__ == "__main__":
    queue = open_queue()
    for seed in map(int, sys.argv[1:]):
        cases = generator.cases(seed)
        program = build(queue.context, generator.source(cases))
        for case in cases:
            after = launch(queue, program, case, contents())
            print(case.name, hashlib.sha256(b"".join(after)).hexdigest())
