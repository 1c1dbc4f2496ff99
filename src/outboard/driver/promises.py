"""What the pooled device's description commits the pool to."""

from collections.abc import Sequence
from typing import Any

from outboard.driver.description import PRECISIONS, merge_info, strength, type_of, version
from outboard.protocol.messages import Description
from outboard.work.promise import Promise, compiler, features, kind


def promise(
    pooled: dict[str, Any],
    members: Sequence[Description],
    absent: Sequence[Description],
    servers: Sequence[Description],
    alone: bool,
) -> Promise:
    """What the engine must see to, once a program has these answers."""
    of_type = [each.info for each in (*members, *absent) if type_of(each.info) == pooled["TYPE"]]
    strongest = max((member.info for member in members), key=strength)
    has_sub_groups = pooled["MAX_NUM_SUB_GROUPS"] or "_subgroups" in pooled["EXTENSIONS"]
    shown = _features(pooled)
    lone = (_features(merge_info([server], True)) for server in servers)
    return Promise(
        features=shown,
        sub_groups=compiler(strongest) if has_sub_groups else None,
        withholding=frozenset().union(*lone) - shown,
        native=features(members[0].info) if alone else None,
        version=300 if pooled["NUMERIC_VERSION"] == version(3, 0) else 120,
        address_bits=pooled["ADDRESS_BITS"],
        kind=kind(max(of_type, key=strength)) if of_type else None,
    )


def _features(pooled: dict[str, Any]) -> frozenset[str]:
    optional = " ".join(name for name, _ in pooled["OPENCL_C_FEATURES"])
    return features(pooled | {"OPENCL_C_FEATURES": optional})


def adds_promises(server: Description, local: Description) -> bool:
    """Whether a pool with this server offers what the local device could not stand in for."""
    theirs: dict[str, Any] = server.info
    ours: dict[str, Any] = local.info
    both_have_sub_groups = theirs.get("MAX_NUM_SUB_GROUPS") and ours.get("MAX_NUM_SUB_GROUPS")
    unlike = kind(theirs) != kind(ours) or (
        both_have_sub_groups and compiler(theirs) != compiler(ours)
    )
    return (
        bool(features(theirs).intersection(PRECISIONS.values()) - features(ours))
        or (bool(unlike) and strength(theirs) > strength(ours))
        or theirs["ADDRESS_BITS"] > ours["ADDRESS_BITS"]
    )


def shortfall(newcomer: Description, pooled: dict[str, Any]) -> str:
    """An answer that any program may rely on unseen, and this device does not keep; or empty.

    Where it falls short of another, a build or a launch fails on it, and goes elsewhere.
    """
    info: dict[str, Any] = newcomer.info
    named = pooled["NAME"] != "Outboard"
    limits = ("MAX_WORK_GROUP_SIZE", "LOCAL_MEM_SIZE", "NON_UNIFORM_WORK_GROUP_SUPPORT")
    kept = {
        **{name: info.get(name, 0) >= pooled[name] for name in limits},
        "ENDIAN_LITTLE": info["ENDIAN_LITTLE"] == pooled["ENDIAN_LITTLE"],
        "SINGLE_FP_CONFIG": not pooled["SINGLE_FP_CONFIG"] & ~info["SINGLE_FP_CONFIG"],
        "TYPE": not named or type_of(info) == pooled["TYPE"],
        "VENDOR_ID": not named or info["VENDOR_ID"] == pooled["VENDOR_ID"],
    }
    return next((name for name, holds in kept.items() if not holds), "")
