"""A kernel's sub-groups, answered by the rule that came with its build."""

import struct
from math import prod

from outboard.cl import constants as cl
from outboard.cl.subgroups import divide
from outboard.driver.api.base import given, require, unlocked
from outboard.driver.host import WORD, word, words
from outboard.driver.objects.device import device
from outboard.driver.objects.kernel import Kernel, kernels
from outboard.protocol.messages import SubGroups

_FOR_A_GROUP = (cl.KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE, cl.KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE)


@unlocked("clGetKernelSubGroupInfoKHR")
@unlocked("clGetKernelSubGroupInfo")
def get_info(
    handle: int,
    device_handle: int,
    question: int,
    value: bytes | memoryview | int,
    room: int,
    address: int,
) -> bytes:
    kernel = kernels[handle]
    require(device_handle in (0, device.handle), cl.INVALID_DEVICE)
    require(device.promise.sub_groups, cl.INVALID_OPERATION)
    rule = given(kernel.signature.sub_groups, cl.INVALID_OPERATION)
    if question in rule.fixed:
        return word(rule.fixed[question])
    numbers = _sizes(value)
    if question in _FOR_A_GROUP:
        require(all(numbers))
        return word(_divide(rule, numbers)[_FOR_A_GROUP.index(question)])
    require(question == cl.KERNEL_LOCAL_SIZE_FOR_SUB_GROUP_COUNT and len(numbers) == 1)
    # The caller's room says how many dimensions it wants.
    dimensions = min(max(room // WORD.size, 1), 3) if address else 3
    return words(_group_with(kernel, rule, numbers[0], dimensions))


def _sizes(value: bytes | memoryview | int) -> tuple[int, ...]:
    data = b"" if isinstance(value, int) else bytes(value)
    require(len(data) in (WORD.size, 2 * WORD.size, 3 * WORD.size))
    return struct.unpack(f"{len(data) // WORD.size}N", data)


def _divide(rule: SubGroups, group: tuple[int, ...]) -> tuple[int, int]:
    return divide(group, rule.size, rule.by_rows, rule.shrinks)


def _group_with(kernel: Kernel, rule: SubGroups, count: int, dimensions: int) -> tuple[int, ...]:
    """A work-group of `count` whole sub-groups; zeros if the kernel can have none."""
    limit, most = kernel.group_limit, rule.fixed.get(cl.KERNEL_MAX_NUM_SUB_GROUPS, count)
    group = (rule.size * count, 1, 1) if rule.size else (limit // max(count, 1), count, 1)
    group = kernel.signature.required_group if kernel.signature.required_group[0] else group
    fits = 0 < prod(group) <= limit and prod(group[dimensions:]) == 1 and count <= most
    return group[:dimensions] if fits and _divide(rule, group)[1] == count else (0,) * dimensions
