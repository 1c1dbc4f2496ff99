"""Choosing a device, trying it, and describing it. Call `loader.prepare` before importing this."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyopencl as cl

from outboard.cl import constants, extensions
from outboard.cl.errors import error_name
from outboard.config.limits import PRINTED_BYTES
from outboard.protocol.messages import Description
from outboard.worker import icd_scan
from outboard.worker.loader import ADVICE, NO_DRIVER, NoDevice
from outboard.worker.native import Native, ask, native

_TRIAL = b"kernel void trial(global int *out) { out[get_global_id(0)] = 7433; }"
_NEVER_CACHED = b"float absent(float); kernel void warm(global float *x) { *x = absent(sin(*x)); }"
_IMAGE_TYPES = ("IMAGE1D", "IMAGE1D_BUFFER", "IMAGE1D_ARRAY", "IMAGE2D", "IMAGE2D_ARRAY", "IMAGE3D")
_IMAGE_ACCESS = ("READ_ONLY", "WRITE_ONLY", "READ_WRITE", "KERNEL_READ_AND_WRITE")


class _Queue(cl.CommandQueue):
    def __init__(self, context: Native, device: Native) -> None:
        super().__init__(context, device, cl.command_queue_properties.PROFILING_ENABLE)
        self._context = context  # Intel's driver ends a context that only a queue holds.


def devices() -> list[Native]:
    """Every device but Outboard's, in the order of preference that an index refers to."""
    found: list[Native] = []
    with suppress(cl.Error):
        # A driver that both of the loader's variables name is listed twice.
        for platform in dict.fromkeys(cl.get_platforms()):
            with suppress(cl.Error):
                if platform.name != "Outboard":
                    found += platform.get_devices()
    return sorted(found, key=_rank)


def choose(name: str | None, only: int | None = None) -> Native:
    """A queue on the best device that matches `name` and passes its trial, or on device `only`."""
    found = devices()
    if not found:
        drivers = ", ".join(icd_scan.libraries(name))
        raise NoDevice(f"{drivers} found no device. {ADVICE}" if drivers else NO_DRIVER)
    matching = [device for index, device in enumerate(found) if _matches(name, index, device)]
    if only is not None:
        matching = found[only : only + 1]
    if not matching:
        names = ", ".join(device.name.strip() for device in found)
        raise NoDevice(f"no device matches '{name}'. This machine has: {names}.")
    faults = []
    for device in matching:
        try:
            return try_out(device)
        except NoDevice as fault:
            faults.append(f"{device.name.strip()} {fault}")
    raise NoDevice(f"{'; '.join(faults)}. {ADVICE}")


def others(name: str | None, chosen: Native) -> list[int]:
    """The indexes of the matching devices after `chosen` that add compute to it.

    Two drivers often list the same hardware, so each kind of device counts under one driver only.
    """
    found = devices()
    first = found.index(chosen)
    drivers: dict[int | None, Native] = {}
    indexes = []
    for index, device in enumerate(found):
        if index >= first and _matches(name, index, device):
            kind = None if device.type & constants.DEVICE_TYPE_CPU else device.vendor_id
            if drivers.setdefault(kind, device.platform) == device.platform and index > first:
                indexes.append(index)
    return indexes


def try_out(device: Native) -> Native:
    """A profiling queue on `device`. Some drivers list a device and then fail every build."""
    answer = bytearray(4)
    try:
        context = native.Context([device])
        queue = _Queue(context, device)
        kernel = _trial_kernel(context)
        out = native.Buffer(context, constants.MEM_READ_WRITE, len(answer))
        kernel.set_arg(0, out)
        native.enqueue_nd_range_kernel(queue, kernel, (1,), None)
        native._enqueue_read_buffer(queue, out, answer)
    except cl.Error as error:
        raise NoDevice(f"cannot build and run a small kernel ({error_name(error.code)})") from None
    if int.from_bytes(answer, "little") != 7433:
        raise NoDevice("gives a wrong result for a small kernel")
    return queue


def _trial_kernel(context: Native) -> Native:
    program = native._Program(context, _TRIAL)
    program._build(b"")
    return native.Kernel(program, "trial")


def warm_up(queue: Native) -> None:
    """Make the compiler load its library, which a trial that came from the cache did not."""
    with suppress(cl.Error):
        native._Program(queue.context, _NEVER_CACHED)._build(b"")


def describe(queue: Native) -> Description:
    device = queue.device
    formats = list(_formats(queue.context)) if device.image_support else []
    extra = {
        code: answer
        for name in device.extensions.split()
        for code in extensions.queries(name)
        if (answer := ask("clGetDeviceInfo", (device.int_ptr,), code)) is not None
    }
    answers = info(device)
    if "PREFERRED_WORK_GROUP_SIZE_MULTIPLE" not in answers:  # Before 3.0, only a kernel tells it.
        question = constants.KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE
        warp = _trial_kernel(queue.context).get_work_group_info(question, device)
        answers["PREFERRED_WORK_GROUP_SIZE_MULTIPLE"] = warp
    return Description(answers, formats, extra=extra)


def info(device: Native) -> dict[str, int | str | list[int]]:
    answers: dict[str, int | str | list[int]] = {
        "DRIVER_VERSION": device.driver_version,
        "PLATFORM_VENDOR": device.platform.vendor,
        "PLATFORM_VERSION": device.platform.version,
    }
    for name, code in vars(constants).items():
        if name.startswith("DEVICE_") and code in range(constants.DEVICE_TYPE, 0x2000):
            with suppress(cl.Error):
                if (value := _plain(device.get_info(code))) is not None:
                    answers[name.removeprefix("DEVICE_")] = value
    # PoCL writes half of this answer, and leaves the rest as it found it.
    if isinstance(capabilities := answers.get("DEVICE_ENQUEUE_CAPABILITIES"), int):
        answers["DEVICE_ENQUEUE_CAPABILITIES"] = capabilities & 0xFFFFFFFF
    if size := ask("clGetDeviceInfo", (device.int_ptr,), constants.DEVICE_PRINTF_BUFFER_SIZE):
        answers["PRINTF_BUFFER_SIZE"] = min(int.from_bytes(size, sys.byteorder), PRINTED_BYTES)
    return answers


def _plain(value: Any) -> int | str | list[int] | None:
    """Lists of names with versions become `name:version;name:version`. Handles have no value."""
    if isinstance(value, int):
        return int(value)
    if isinstance(value, list) and value and isinstance(value[0], native.NameVersion):
        return ";".join(f"{item.name}:{item.version}" for item in value)
    return value if isinstance(value, str | list) else None


def _formats(context: Native) -> Iterator[tuple[int, int, int, int]]:
    for kind in (getattr(constants, f"MEM_OBJECT_{name}") for name in _IMAGE_TYPES):
        for access in (getattr(constants, f"MEM_{name}") for name in _IMAGE_ACCESS):
            with suppress(cl.Error):
                for form in cl.get_supported_image_formats(context, access, kind):
                    yield kind, access, form.channel_order, form.channel_data_type


def _rank(device: Native) -> tuple[bool, bool, bool]:
    """GPUs first, those with their own memory ahead; the `cpu` extra's device last."""
    is_gpu = bool(device.type & constants.DEVICE_TYPE_GPU)
    is_extra = not is_gpu and bool(icd_scan.cpu_extra()) and "Intel" in device.platform.name
    return not is_gpu, is_extra, bool(device.host_unified_memory)


def _matches(name: str | None, index: int, device: Native) -> bool:
    if not name or icd_scan.is_path(name):
        return True
    if name.isdecimal() and len(name) < 3:  # `4090` is a name.
        return int(name) == index
    platform = device.platform
    return (
        name.strip().casefold() in f"{device.name}\n{platform.name}\n{platform.version}".casefold()
    )
