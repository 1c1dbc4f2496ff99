"""The pooled device's description: what can be promised of several members at once."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import and_
from typing import Any

from outboard.cl import constants as cl
from outboard.cl.formats import pixel_size
from outboard.engine.promise import Promise, features, kind
from outboard.protocol.messages import Description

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
"""
_SHARED_BITS = "SINGLE_FP_CONFIG ATOMIC_MEMORY_CAPABILITIES ATOMIC_FENCE_CAPABILITIES"

# The strictest alignment, and what one member is enough for: launches go where they fit.
_ALIGNMENTS = "MEM_BASE_ADDR_ALIGN MIN_DATA_TYPE_ALIGN_SIZE"
_GREATEST = "ADDRESS_BITS GLOBAL_MEM_SIZE MAX_MEM_ALLOC_SIZE"
_PRECISIONS = {"DOUBLE": "cl_khr_fp64", "HALF": "cl_khr_fp16"}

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

# Only extensions and features of the kernel language carry over: the others need calls or queries.
_EXTENSIONS = """
    cl_khr_byte_addressable_store cl_khr_3d_image_writes cl_khr_depth_images
    cl_khr_global_int32_base_atomics cl_khr_global_int32_extended_atomics
    cl_khr_local_int32_base_atomics cl_khr_local_int32_extended_atomics
    cl_khr_int64_base_atomics cl_khr_int64_extended_atomics
    cl_khr_extended_bit_ops cl_khr_expect_assume cl_nv_pragma_unroll
"""
_FEATURES = """
    __opencl_c_3d_image_writes __opencl_c_read_write_images
    __opencl_c_atomic_order_acq_rel __opencl_c_atomic_order_seq_cst
    __opencl_c_atomic_scope_device __opencl_c_atomic_scope_all_devices
"""


def version(major: int, minor: int) -> int:
    return major << 22 | minor << 12


def merge_type(members: Iterable[Description]) -> int:
    """The type of the strongest member, which is a GPU if any is."""
    return _type(max((member.info for member in members), key=_strength))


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
    strongest = max(present, key=_strength)
    # Programs choose options by vendor and type together, so the two must be one real device's.
    named = sole_server and shown in (0, _type(strongest))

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
        "TYPE": shown or _type(strongest),
        "NAME": strongest["NAME"] if named else "Outboard",
        "VENDOR": strongest["VENDOR"] if named else "Outboard",
        "VENDOR_ID": strongest["VENDOR_ID"] if named else 0,
        "PROFILE": min(info["PROFILE"] for info in infos),  # EMBEDDED sorts ahead of FULL.
    }
    pooled["MAX_MEM_ALLOC_SIZE"] = min(pooled["MAX_MEM_ALLOC_SIZE"], sys.maxsize)

    extensions = _common(infos, "EXTENSIONS", _EXTENSIONS)
    givers = dict.fromkeys(_SCALARS, strongest)
    for scalar, extension in _PRECISIONS.items():
        having = [info for info in present if extension in info["EXTENSIONS"].split()]
        configs = [info.get(f"{scalar}_FP_CONFIG", 0) for info in having]
        givers[scalar] = max(having, key=_strength, default={})
        pooled[f"{scalar}_FP_CONFIG"] = reduce(and_, configs or [0])
        extensions += [extension] if having else []
    for scalar, giver in givers.items():
        for name in (f"PREFERRED_VECTOR_WIDTH_{scalar}", f"NATIVE_VECTOR_WIDTH_{scalar}"):
            pooled[name] = giver.get(name, 0)
    pooled["EXTENSIONS"] = " ".join(extensions)
    pooled["EXTENSIONS_WITH_VERSION"] = [(name, version(1, 0)) for name in extensions]

    implied = {
        "__opencl_c_int64": pooled["PROFILE"] == "FULL_PROFILE",
        "__opencl_c_images": pooled["IMAGE_SUPPORT"],
        "__opencl_c_fp64": "cl_khr_fp64" in extensions,
    }
    optional = _common(infos, "OPENCL_C_FEATURES", _FEATURES)
    optional += [feature for feature, holds in implied.items() if holds]
    pooled["OPENCL_C_FEATURES"] = [(name, version(3, 0)) for name in optional]

    # An OpenCL 3.0 device must compile OpenCL C 3.0.
    languages = [version(1, 0), version(1, 1), version(1, 2)]
    modern = all(str(version(3, 0)) in info.get("OPENCL_C_ALL_VERSIONS", "") for info in infos)
    languages += [version(3, 0)] * modern
    pooled["OPENCL_C_ALL_VERSIONS"] = [("OpenCL C", language) for language in languages]
    pooled["OPENCL_C_VERSION"] = "OpenCL C 1.2 Outboard"
    pooled["VERSION"] = f"OpenCL {'3.0' if modern else '1.2'} Outboard"
    pooled["NUMERIC_VERSION"] = languages[-1]
    return pooled


def promise(pooled: dict[str, Any], members: Sequence[Description], alone: bool) -> Promise:
    """What the engine must see to, once a program has these answers."""
    of_type = [member.info for member in members if _type(member.info) == pooled["TYPE"]]
    optional = " ".join(name for name, _ in pooled["OPENCL_C_FEATURES"])
    return Promise(
        features=features(pooled | {"OPENCL_C_FEATURES": optional}),
        native=features(members[0].info) if alone else None,
        version=300 if pooled["NUMERIC_VERSION"] == version(3, 0) else 120,
        address_bits=pooled["ADDRESS_BITS"],
        kind=kind(max(of_type, key=_strength)) if of_type else None,
    )


def adds_promises(server: Description, local: Description) -> bool:
    """Whether a pool with this server offers what the local device could not stand in for."""
    theirs: dict[str, Any] = server.info
    ours: dict[str, Any] = local.info
    return (
        bool(features(theirs).intersection(_PRECISIONS.values()) - features(ours))
        or (kind(theirs) != kind(ours) and _strength(theirs) > _strength(ours))
        or theirs["ADDRESS_BITS"] > ours["ADDRESS_BITS"]
    )


def shortfall(newcomer: Description, pooled: dict[str, Any]) -> str:
    """An answer that any program may rely on unseen, and this device does not keep; or empty.

    Where it falls short of another, a build or a launch fails on it, and goes elsewhere.
    """
    info: dict[str, Any] = newcomer.info
    named = pooled["NAME"] != "Outboard"
    kept = {
        **{name: info[name] >= pooled[name] for name in ("MAX_WORK_GROUP_SIZE", "LOCAL_MEM_SIZE")},
        "ENDIAN_LITTLE": info["ENDIAN_LITTLE"] == pooled["ENDIAN_LITTLE"],
        "SINGLE_FP_CONFIG": not pooled["SINGLE_FP_CONFIG"] & ~info["SINGLE_FP_CONFIG"],
        "TYPE": not named or _type(info) == pooled["TYPE"],
        "VENDOR_ID": not named or info["VENDOR_ID"] == pooled["VENDOR_ID"],
    }
    return next((name for name, holds in kept.items() if not holds), "")


def merge_formats(members: Sequence[Description]) -> dict[tuple[int, int], list[tuple[int, int]]]:
    """The image formats that every member has, by image type and access."""
    shared = set(members[0].formats).intersection(*(member.formats for member in members))
    formats: dict[tuple[int, int], list[tuple[int, int]]] = {}
    for entry in dict.fromkeys(members[0].formats):
        if entry in shared and pixel_size(*entry[2:]):
            formats.setdefault(entry[:2], []).append(entry[2:])
    return formats


def _type(info: dict[str, Any]) -> int:
    """Some drivers set several bits, and one that runs OpenCL C is no custom device."""
    return next((bit for bit in TYPES.values() if info["TYPE"] & bit), cl.DEVICE_TYPE_ACCELERATOR)


def _strength(info: dict[str, Any]) -> tuple[bool, int]:
    is_gpu = bool(info["TYPE"] & cl.DEVICE_TYPE_GPU)
    return is_gpu, info["MAX_COMPUTE_UNITS"] * info["MAX_CLOCK_FREQUENCY"]


def _common(infos: list[dict[str, Any]], query: str, allowed: str) -> list[str]:
    """The allowed names that every member lists, as `a b` or as `a:version;b:version`."""
    lists = [(info.get(query) or "").replace(":", " ").replace(";", " ").split() for info in infos]
    return [name for name in allowed.split() if all(name in listed for listed in lists)]
