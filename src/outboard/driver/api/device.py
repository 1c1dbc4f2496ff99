"""The platform and the device."""

import struct
from collections.abc import Callable
from time import monotonic_ns
from typing import Any

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.driver import host, lock
from outboard.driver.api.base import Handles, entry, give_list, require, unlocked
from outboard.driver.description import PLATFORM_VERSION, version
from outboard.driver.host import text, uint, ulong, word, words
from outboard.driver.objects.base import Table
from outboard.driver.objects.device import device

_KNOWN_TYPES = 2 * cl.DEVICE_TYPE_CUSTOM - 1


def _versioned(names: list[tuple[str, int]]) -> bytes:
    return b"".join(struct.pack("I64s", number, name.encode()) for name, number in names)


_PLATFORM = Table(
    cl.INVALID_VALUE,
    {
        cl.PLATFORM_PROFILE: text("FULL_PROFILE"),
        cl.PLATFORM_NUMERIC_VERSION: uint(version(3, 0)),
        cl.PLATFORM_NAME: text("Outboard"),
        cl.PLATFORM_EXTENSIONS: text("cl_khr_icd"),
        cl.PLATFORM_EXTENSIONS_WITH_VERSION: _versioned([("cl_khr_icd", version(1, 0))]),
        cl.PLATFORM_HOST_TIMER_RESOLUTION: ulong(1),
        cl.PLATFORM_ICD_SUFFIX_KHR: text("OUTBOARD"),
    },
)
_FOLLOWING_THE_DEVICE = {
    cl.PLATFORM_VENDOR: ("PLATFORM_VENDOR", "Outboard"),
    cl.PLATFORM_VERSION: ("PLATFORM_VERSION", PLATFORM_VERSION),
}

# The driver's own answers. Those that neither it nor the members give are of absent features.
_OWN = {
    "LATEST_CONFORMANCE_VERSION_PASSED": "v0000-01-01-00",
    "AVAILABLE": True,
    "COMPILER_AVAILABLE": True,
    "LINKER_AVAILABLE": True,
    "EXECUTION_CAPABILITIES": cl.EXEC_KERNEL,
    "QUEUE_ON_HOST_PROPERTIES": cl.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | cl.QUEUE_PROFILING_ENABLE,
    "MAX_WORK_ITEM_DIMENSIONS": 3,
    "PROFILING_TIMER_RESOLUTION": 1,
    "PREFERRED_INTEROP_USER_SYNC": True,
    "REFERENCE_COUNT": 1,
    "PARTITION_PROPERTIES": [0],
    # Told otherwise, programs use CL_MEM_USE_HOST_PTR memory without mapping it. It is a copy.
    "HOST_UNIFIED_MEMORY": False,
}

# Each answer is a cl_uint unless it is listed here. Beside each type is its value when absent.
_TYPED: list[tuple[Callable[[Any], bytes], object, str]] = [
    (
        ulong,
        0,
        """TYPE SINGLE_FP_CONFIG DOUBLE_FP_CONFIG HALF_FP_CONFIG MAX_MEM_ALLOC_SIZE GLOBAL_MEM_SIZE
        GLOBAL_MEM_CACHE_SIZE MAX_CONSTANT_BUFFER_SIZE LOCAL_MEM_SIZE EXECUTION_CAPABILITIES
        QUEUE_ON_HOST_PROPERTIES QUEUE_ON_DEVICE_PROPERTIES PARTITION_AFFINITY_DOMAIN
        SVM_CAPABILITIES ATOMIC_MEMORY_CAPABILITIES ATOMIC_FENCE_CAPABILITIES
        DEVICE_ENQUEUE_CAPABILITIES""",
    ),
    (
        word,
        0,
        """PLATFORM PARENT_DEVICE MAX_WORK_GROUP_SIZE PREFERRED_WORK_GROUP_SIZE_MULTIPLE
        IMAGE2D_MAX_WIDTH IMAGE2D_MAX_HEIGHT IMAGE3D_MAX_WIDTH IMAGE3D_MAX_HEIGHT IMAGE3D_MAX_DEPTH
        IMAGE_MAX_BUFFER_SIZE IMAGE_MAX_ARRAY_SIZE MAX_PARAMETER_SIZE PROFILING_TIMER_RESOLUTION
        PRINTF_BUFFER_SIZE MAX_GLOBAL_VARIABLE_SIZE GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE""",
    ),
    (words, (), "MAX_WORK_ITEM_SIZES PARTITION_PROPERTIES PARTITION_TYPE"),
    (
        text,
        "",
        """NAME VENDOR PROFILE VERSION OPENCL_C_VERSION EXTENSIONS BUILT_IN_KERNELS IL_VERSION
        LATEST_CONFORMANCE_VERSION_PASSED""",
    ),
    (
        _versioned,
        (),
        """EXTENSIONS_WITH_VERSION ILS_WITH_VERSION BUILT_IN_KERNELS_WITH_VERSION
        OPENCL_C_ALL_VERSIONS OPENCL_C_FEATURES""",
    ),
]

_answers: dict[int, bytes] = {}


def _describe() -> dict[int, bytes]:
    device.start()
    values = {**device.info, **_OWN, "PLATFORM": device.platform}
    types = {name: (pack, absent) for pack, absent, names in _TYPED for name in names.split()}
    answers = {cl.DRIVER_VERSION: text(values["DRIVER_VERSION"]), **values["extra"]}
    for constant, question in vars(cl).items():
        name = constant.removeprefix("DEVICE_")
        # QUEUE_PROPERTIES is an older name, which the newer one then replaces.
        if name != constant and cl.DEVICE_TYPE <= question < cl.CONTEXT_REFERENCE_COUNT:
            pack, absent = types.get(name, (uint, 0))
            answers[question] = pack(values.get(name, absent))
    return answers


def check_platform(handle: int) -> None:
    require(handle in (0, device.platform), cl.INVALID_PLATFORM)


def check_device(handle: int) -> None:
    require(handle == device.handle, cl.INVALID_DEVICE)


def check_devices(handles: Handles) -> None:
    """An empty list stands for every device."""
    if handles is None:
        raise CLError(cl.INVALID_VALUE)
    for handle in handles:
        check_device(handle)


def check_type(device_type: int, *, counting: bool = False) -> None:
    """That there is a device of this type."""
    known = (
        0 < device_type <= _KNOWN_TYPES or device_type & cl.DEVICE_TYPE_ALL == cl.DEVICE_TYPE_ALL
    )
    require(known, cl.INVALID_DEVICE_TYPE)
    require(device.is_among(device_type, counting=counting), cl.DEVICE_NOT_FOUND)


@entry("clGetPlatformInfo")
def get_platform_info(platform: int, question: int) -> bytes:
    check_platform(platform)
    if question in _FOLLOWING_THE_DEVICE:
        return text(device.platform_answer(*_FOLLOWING_THE_DEVICE[question]))
    return _PLATFORM[question]


@unlocked("clUnloadPlatformCompiler")
def unload_compiler(platform: int) -> None:
    require(platform == device.platform, cl.INVALID_PLATFORM)


@entry("clGetDeviceIDs")
def get_devices(platform: int, device_type: int, room: int, devices: int, count: int) -> None:
    check_platform(platform)
    require(room if devices else count)
    host.write(count, uint(0))
    check_type(device_type, counting=not devices)
    give_list([word(device.handle)], room, devices, count)


@unlocked("clGetDeviceInfo")
def get_device_info(handle: int, question: int) -> bytes:
    if handle == device.handle and question in _answers:
        return _answers[question]
    check_device(handle)
    if not _answers:
        lock.acquire()
        try:
            _answers.update(_describe())
        finally:
            lock.release()
    require(question in _answers)
    return _answers[question]


unlocked("clRetainDevice")(check_device)
unlocked("clReleaseDevice")(check_device)


@unlocked("clGetDeviceAndHostTimer")
def get_timers(handle: int, device_time: int, host_time: int) -> None:
    check_device(handle)
    require(device_time and host_time)
    now = ulong(monotonic_ns())
    host.write(device_time, now)
    host.write(host_time, now)


@unlocked("clGetHostTimer")
def get_host_timer(handle: int, host_time: int) -> None:
    get_timers(handle, host_time, host_time)
