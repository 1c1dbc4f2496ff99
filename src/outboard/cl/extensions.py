"""Which of a device's extensions and OpenCL C features a forwarding driver can offer.

One that only adds to the kernel language needs nothing of the driver, so all do but those whose
names say that they concern the host: its calls, memory, queues or contexts.
"""

import re

_HOST_SIDE = r"""(?x)
  # Sharing with other APIs
    sharing | interop | _e?gl_ | external | semaphore | import | gralloc | p2p | liquid_flash
  # Memory objects
  | svm | memory | _mem_ | (?i:memobject) | alloc | host_ptr | pinned | content_size | copy_opts
  | device_address | create_buffer | _read_only | image_(?!writes) | yuv | mipmap | tensor | pipe
  # Queues and launches
  | queue | command | dispatch | (priority|throttle|perf)_hint | scheduling | job_slot | exec_by
  | callback | terminat | work_size | work_group_size | kernel_attribute | arm_printf
  # Contexts, devices and programs
  | (?i:context) | diagnostics | safety | fission | partition | offline | icd | loader | versioning
  | accelerator | motion_estimation | builtin_kernels | assembly | spir$ | spirv_queries
"""

QUERIES = {
    "cl_khr_integer_dot_product": [0x1073, 0x1074, 0x1075],
    "cl_khr_kernel_clock": [0x1076],
    "cl_khr_subgroup_named_barrier": [0x2035],
    "cl_ext_cxx_for_opencl": [0x4230],
    "cl_ext_float_atomics": [0x4231, 0x4232, 0x4233],
    "cl_intel_required_subgroup_size": [0x4108],
}
"""The codes that extensions of the language add to clGetDeviceInfo."""

IDENTIFYING = {
    "cl_khr_device_uuid": [*range(0x106A, 0x106F)],
    "cl_khr_pci_bus_info": [0x410F],
    "cl_nv_device_attribute_query": [*range(0x4000, 0x400B)],
    # Without the timer's offset and the free memory, which change from one moment to the next.
    "cl_amd_device_attribute_query": [
        *range(0x4030, 0x4035),
        0x4037,
        0x4038,
        *range(0x4040, 0x404D),
    ],
    "cl_intel_device_attribute_query": [*range(0x4250, 0x4257)],
    "cl_arm_core_id": [0x40BF],
}
"""Likewise, for those that tell which hardware it is."""


def passes(name: str) -> bool:
    return not re.search(_HOST_SIDE, name)


def queries(name: str) -> list[int]:
    return QUERIES.get(name) or IDENTIFYING.get(name, [])
