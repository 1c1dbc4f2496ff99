"""Real drivers besides PoCL. `scripts/test` puts them in build/, where no loader finds them."""

from pathlib import Path

import pytest

BUILD = Path(__file__).parents[2] / "build"


def rusticl(**variables):
    """Variables that make Mesa's software device, which has no fp64, the only one."""
    return (
        _only("mesa/usr/lib/*/libRusticlOpenCL.so.1") | {"RUSTICL_ENABLE": "llvmpipe"} | variables
    )


def intel():
    """Likewise for Intel's CPU runtime, which has sub-groups, SPIR-V and all of OpenCL C 3.0."""
    return _only("intel/lib/libintelocl.so")


def _only(pattern):
    library = next(BUILD.glob(pattern), None)
    if library is None:
        pytest.skip(f"there is no build/{pattern}. Run scripts/test.")
    return {"OCL_ICD_VENDORS": str(library.resolve())}
