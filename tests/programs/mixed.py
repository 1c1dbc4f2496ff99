"""Rusticl on Mesa's software device: a second real driver, which has no fp64."""

from pathlib import Path

import pytest


def rusticl(**variables):
    """Variables under which a process has Rusticl as its only driver."""
    library = next(
        Path(__file__).parents[2].glob("build/mesa/usr/lib/*/libRusticlOpenCL.so.1"), None
    )
    if library is None:
        pytest.skip("Rusticl is not in build/mesa. Run scripts/test.")
    return {"OCL_ICD_VENDORS": str(library), "RUSTICL_ENABLE": "llvmpipe"} | variables
