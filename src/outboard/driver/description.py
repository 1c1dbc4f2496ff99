"""The pooled device's description: what can be promised of several members at once."""

import re
import sys
import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import and_
from typing import Any

from outboard import VERSION
from outboard.cl import constants as cl
from outboard.cl import extensions
from outboard.cl.formats import pixel_size
from outboard.protocol.messages import Description
from outboard.work.promise import compiler, features

PLATFORM_VERSION = f"OpenCL 3.0 Outboard {VERSION}"

TYPES = {
    "gpu": cl.DEVICE_TYPE_GPU,
    "accelerator": cl.DEVICE_TYPE_ACCELERATOR,
    "cpu": cl.DEVICE_TYPE_CPU,
}
"""By the names that the `type` setting has for them."""

_SCALARS = ("CHAR", "SHORT", "INT", "LONG", "FLOAT", "DOUBLE", "HALF")

# What a kernel may use wherever it runs.
_LEAST = """
    ENDIAN_LITTLE ERROR_CORRECTION_SUPPORT IMAGE_SUPPORT LOCAL_MEM_SIZE
    IMAGE2D_MAX_HEIGHT IMAGE2D_MAX_WIDTH IMAGE3D_MAX_DEPTH IMAGE3D_MAX_HEIGHT IMAGE3D_MAX_WIDTH
    IMAGE_MAX_ARRAY_SIZE IMAGE_MAX_BUFFER_SIZE MAX_CONSTANT_ARGS MAX_CONSTANT_BUFFER_SIZE
    MAX_PARAMETER_SIZE MAX_READ_IMAGE_ARGS MAX_READ_WRITE_IMAGE_ARGS MAX_SAMPLERS
    MAX_WORK_GROUP_SIZE MAX_WRITE_IMAGE_ARGS PRINTF_BUFFER_SIZE
    GENERIC_ADDRESS_SPACE_SUPPORT NON_UNIFORM_WORK_GROUP_SUPPORT
    WORK_GROUP_COLLECTIVE_FUNCTIONS_SUPPORT MAX_GLOBAL_VARIABLE_SIZE
    GLOBAL_VARIABLE_PREFERRED_TOTAL_SIZE MAX_NUM_SUB_GROUPS SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS
"""
_SHARED_BITS = "SINGLE_FP_CONFIG ATOMIC_MEMORY_CAPABILITIES ATOMIC_FENCE_CAPABILITIES"

# The strictest alignment, and what one member is enough for: launches go where they fit.
_ALIGNMENTS = """
    MEM_BASE_ADDR_ALIGN MIN_DATA_TYPE_ALIGN_SIZE PREFERRED_PLATFORM_ATOMIC_ALIGNMENT
    PREFERRED_GLOBAL_ATOMIC_ALIGNMENT PREFERRED_LOCAL_ATOMIC_ALIGNMENT
"""
_GREATEST = "ADDRESS_BITS GLOBAL_MEM_SIZE MAX_MEM_ALLOC_SIZE"
PRECISIONS = {"DOUBLE": "cl_khr_fp64", "HALF": "cl_khr_fp16"}

# Hints for tuning, which the strongest member gives.
_HINTS = """
    GLOBAL_MEM_CACHE_SIZE GLOBAL_MEM_CACHE_TYPE GLOBAL_MEM_CACHELINE_SIZE LOCAL_MEM_TYPE
    MAX_CLOCK_FREQUENCY MAX_COMPUTE_UNITS PREFERRED_WORK_GROUP_SIZE_MULTIPLE
"""

# The least that OpenCL 3.0 allows, for members that do not say.
_FLOORS = {
    "ATOMIC_MEMORY_CAPABILITIES": cl.DEVICE_ATOMIC_ORDER_RELAXED
    | cl.DEVICE_ATOMIC_SCOPE_WORK_GROUP,
    "ATOMIC_FENCE_CAPABILITIES": cl.DEVICE_ATOMIC_ORDER_RELAXED
    | cl.DEVICE_ATOMIC_ORDER_ACQ_REL
    | cl.DEVICE_ATOMIC_SCOPE_WORK_GROUP,
    "PREFERRED_WORK_GROUP_SIZE_MULTIPLE": 1,
    "PRINTF_BUFFER_SIZE": 1 << 20,
}

_USUAL_MEGAHERTZ = 3000
"""For a driver that does not know its clock."""

# Some drivers derive these from the load of the moment.
_UNSTEADY = ("GLOBAL_MEM_SIZE", "MAX_MEM_ALLOC_SIZE", "MAX_CLOCK_FREQUENCY")

# These need calls that the driver does not have.
_ABSENT_FEATURES = ("__opencl_c_pipes", "__opencl_c_device_enqueue")


def version(major: int, minor: int) -> int:
    return major << 22 | minor << 12


def merge_type(members: Iterable[Description]) -> int:
    """The type of the strongest member, which is a GPU if any is."""
    return type_of(max((member.info for member in members), key=strength))


def merge_info(
    members: Sequence[Description],
    sole_server: bool,
    shown: int = 0,
    absent: Sequence[Description] = (),
) -> dict[str, Any]:
    """The answers that depend on the members. `shown` overrides the type.

    The `absent` add nothing to the device. It keeps within their limits, so that they may join.
    """
    present: list[dict[str, Any]] = [member.info for member in members]
    infos = present + [member.info for member in absent]
    strongest = max(present, key=strength)
    # Programs choose options by vendor and type together, so the two must be one real device's.
    named = sole_server and shown in (0, type_of(strongest))

    def merged(names: str, rule: Callable[[Iterable[int]], int]) -> dict[str, int]:
        return {
            name: rule(info.get(name, _FLOORS.get(name, 0)) for info in infos)
            for name in names.split()
        }

    pooled: dict[str, Any] = {
        **merged(_LEAST, min),
        **merged(_ALIGNMENTS, max),
        **{name: max(info[name] for info in present) for name in _GREATEST.split()},
        **merged(_SHARED_BITS, lambda values: reduce(and_, values)),
        **{name: strongest.get(name, _FLOORS.get(name, 0)) for name in _HINTS.split()},
        "MAX_WORK_ITEM_SIZES": [
            min(info["MAX_WORK_ITEM_SIZES"][axis] for info in infos) for axis in range(3)
        ],
        "TYPE": shown or type_of(strongest),
        "PROFILE": min(info["PROFILE"] for info in infos),  # EMBEDDED sorts ahead of FULL.
    }
    pooled["MAX_MEM_ALLOC_SIZE"] = min(pooled["MAX_MEM_ALLOC_SIZE"], sys.maxsize)

    pooled |= _arithmetic(present, strongest)

    offered = _extensions([*members, *absent], named)
    for extension in PRECISIONS.values():
        if any(extension in features(info) for info in present):
            offered.setdefault(extension, version(1, 0))
    pooled["EXTENSIONS"] = " ".join(offered)
    pooled["EXTENSIONS_WITH_VERSION"] = list(offered.items())
    # Workers copy the pixels of an image over a buffer, so any pitch and address will do.
    for name in ("IMAGE_PITCH_ALIGNMENT", "IMAGE_BASE_ADDRESS_ALIGNMENT"):
        pooled[name] = int("cl_khr_image2d_from_buffer" in offered)
    extra = members[0].extra
    codes = (code for name in offered for code in extensions.queries(name))
    pooled["extra"] = {code: extra[code] for code in codes if code in extra}

    pooled |= _languages(infos, features(pooled))
    level = "3.0" if pooled["NUMERIC_VERSION"] == version(3, 0) else "1.2"
    return pooled | (
        _members_names(strongest, level) if named else _own_names(pooled, strongest, level)
    )


def _arithmetic(present: list[dict[str, Any]], strongest: dict[str, Any]) -> dict[str, Any]:
    """Vector widths, and the rounding of the precisions that only some members may have."""
    answers, givers = {}, dict.fromkeys(_SCALARS, strongest)
    for scalar, extension in PRECISIONS.items():
        having = [info for info in present if extension in features(info)]
        configs = [info.get(f"{scalar}_FP_CONFIG", 0) for info in having]
        givers[scalar] = max(having, key=strength, default={})
        answers[f"{scalar}_FP_CONFIG"] = reduce(and_, configs or [0])
    for scalar, giver in givers.items():
        for name in (f"PREFERRED_VECTOR_WIDTH_{scalar}", f"NATIVE_VECTOR_WIDTH_{scalar}"):
            answers[name] = giver.get(name, 0)
    return answers


def _languages(infos: list[dict[str, Any]], implied: frozenset[str]) -> dict[str, Any]:
    """The OpenCL C and the SPIR-V that all members take. `implied` follow from other answers."""
    ils = re.findall(r"SPIR-V_(\d+)\.(\d+)", " ".join(_common(infos, "IL_VERSION")))
    optional = _common(infos, "OPENCL_C_FEATURES")
    for name in ("__opencl_c_int64", "__opencl_c_images", "__opencl_c_fp64"):
        if name in implied:
            optional[name] = version(3, 0)
    # An OpenCL 3.0 device must compile OpenCL C 3.0.
    versions = [version(1, 0), version(1, 1), version(1, 2)]
    if all(str(version(3, 0)) in info.get("OPENCL_C_ALL_VERSIONS", "") for info in infos):
        versions.append(version(3, 0))
    return {
        "IL_VERSION": " ".join(f"SPIR-V_{major}.{minor}" for major, minor in ils),
        "ILS_WITH_VERSION": [("SPIR-V", version(*map(int, numbers))) for numbers in ils],
        "OPENCL_C_FEATURES": [each for each in optional.items() if each[0] not in _ABSENT_FEATURES],
        "OPENCL_C_ALL_VERSIONS": [("OpenCL C", number) for number in versions],
        "OPENCL_C_VERSION": "OpenCL C 1.2 Outboard",
        "NUMERIC_VERSION": versions[-1],
    }


def merge_formats(members: Sequence[Description]) -> dict[tuple[int, int], list[tuple[int, int]]]:
    """The image formats that every member has, by image type and access."""
    shared = set(members[0].formats).intersection(*(member.formats for member in members))
    formats: dict[tuple[int, int], list[tuple[int, int]]] = {}
    for entry in dict.fromkeys(members[0].formats):
        if entry in shared and pixel_size(*entry[2:]):
            formats.setdefault(entry[:2], []).append(entry[2:])
    return formats


def type_of(info: dict[str, Any]) -> int:
    """Some drivers set several bits, and one that runs OpenCL C is no custom device."""
    return next((bit for bit in TYPES.values() if info["TYPE"] & bit), cl.DEVICE_TYPE_ACCELERATOR)


def strength(info: dict[str, Any]) -> tuple[bool, int]:
    is_gpu = bool(info["TYPE"] & cl.DEVICE_TYPE_GPU)
    return is_gpu, info["MAX_COMPUTE_UNITS"] * (info["MAX_CLOCK_FREQUENCY"] or _USUAL_MEGAHERTZ)


def _own_names(pooled: dict[str, Any], strongest: dict[str, Any], level: str) -> dict[str, Any]:
    """Programs cache the kernels that they chose under these names, so each pool has a version."""
    steady = sorted(item for item in pooled.items() if item[0] not in _UNSTEADY)
    digest = f"{zlib.crc32(repr((compiler(strongest), steady)).encode()):08x}"
    return {
        **dict.fromkeys(("NAME", "VENDOR", "PLATFORM_VENDOR"), "Outboard"),
        "VENDOR_ID": 0,
        "VERSION": f"OpenCL {level} Outboard {digest}",
        "DRIVER_VERSION": f"{VERSION}+{digest}",
        "PLATFORM_VERSION": PLATFORM_VERSION,
    }


def _members_names(info: dict[str, Any], level: str) -> dict[str, Any]:
    """A person can still tell from the versions that it is Outboard."""
    own = {"VERSION": f"OpenCL {level} Outboard", "PLATFORM_VERSION": PLATFORM_VERSION}
    for name in own:
        if rest := re.sub(r"^OpenCL \S+", "", info.get(name, "")).strip():
            own[name] += f" / {rest}"
    # Programs key their caches of binaries on the driver's version, so it must differ from the real
    # one. OpenCV deletes its caches for other versions, but for those that begin with this one.
    real = info["DRIVER_VERSION"]
    brief = re.match(r"\d+\.\d+(?=\D)|\d+(?=\D)", real)
    # Programs take a hardware maker's platform for its hardware, but PoCL's for PoCL itself.
    makers = info.get("PLATFORM_VENDOR") == info["VENDOR"]
    return {
        **own,
        **{name: info[name] for name in ("NAME", "VENDOR", "VENDOR_ID")},
        "PLATFORM_VENDOR": info["VENDOR"] if makers else "Outboard",
        "DRIVER_VERSION": brief[0] if brief else f"{real} Outboard",
    }


def _extensions(members: Sequence[Description], named: bool) -> dict[str, int]:
    """Those that all members have, with the same answers to their queries; and their versions."""
    first, infos = members[0], [member.info for member in members]
    versions = _common(infos, "EXTENSIONS_WITH_VERSION")
    return {
        name: versions.get(name, version(1, 0))
        for name in _common(infos, "EXTENSIONS")
        if extensions.passes(name)
        and (named or name not in extensions.IDENTIFYING)
        and all(
            member.extra.get(code) == first.extra.get(code)
            for member in members
            for code in extensions.queries(name)
        )
    }


def _common(infos: Sequence[dict[str, Any]], query: str) -> dict[str, int]:
    """The names that every member lists, each with the least of its versions."""
    first, *others = (dict(_entries(info, query)) for info in infos)
    return {
        name: min(each[name] for each in (first, *others))
        for name in first
        if all(name in each for each in others)
    }


def _entries(info: dict[str, Any], query: str) -> list[tuple[str, int]]:
    """An answer of the form `a b`, or `a:version;b:version`."""
    found = re.findall(r"([^\s:;]+)(?::(\d+))?", info.get(query) or "")
    return [(name, int(number or 0)) for name, number in found]
