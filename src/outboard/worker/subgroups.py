"""Learning how the driver divides a kernel's work-groups, so that no query need wait for it."""

import ctypes
import struct
from itertools import product
from math import prod

from outboard.cl import constants as c
from outboard.cl.subgroups import divide
from outboard.protocol.messages import SubGroups
from outboard.worker.native import Native, ask

_FIXED = (
    c.KERNEL_MAX_NUM_SUB_GROUPS,
    c.KERNEL_COMPILE_NUM_SUB_GROUPS,
    c.KERNEL_COMPILE_SUB_GROUP_SIZE_INTEL,
)
_SHAPES = [
    (1,),
    (3,),
    (17,),
    (64,),
    (200,),
    (3, 5),
    (20, 3),
    (1, 40),
    (65, 2),
    (5, 3, 2),
    (8, 8, 4),
]


def learn(
    kernel: Native, device: Native, limit: int, required: tuple[int, ...]
) -> SubGroups | None:
    """The rule that gives the driver's own answers for groups of many shapes, if one does."""

    def answer(query: int, group: tuple[int, ...] = ()) -> int | None:
        given = struct.pack(f"{len(group)}N", *group)
        handles = kernel.int_ptr, device.int_ptr
        data = ask(
            "clGetKernelSubGroupInfo",
            handles,
            query,
            ctypes.c_size_t(len(given)),
            given or None,
            size=struct.calcsize("N"),
        )
        return struct.unpack("N", data)[0] if data else None

    shapes = [required] if any(required) else [s for s in [(limit,), *_SHAPES] if prod(s) <= limit]
    queries = c.KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, c.KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE
    seen = {shape: tuple(answer(query, shape) for query in queries) for shape in shapes}
    if not (largest := seen[shapes[0]][0]):
        return None
    for rule in product((0, largest), (True, False), (False, True)):
        if all(divide(shape, *rule) == answers for shape, answers in seen.items()):
            fixed = {query: value for query in _FIXED if (value := answer(query)) is not None}
            return SubGroups(*rule, fixed)
    return None
