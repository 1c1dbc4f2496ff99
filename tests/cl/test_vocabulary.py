"""The constants and the table of signatures, against the system's OpenCL headers."""

import re
import subprocess

import pytest

from outboard.cl import constants, signatures
from outboard.cl.errors import CLError
from outboard.driver.shim.generate import KINDS

HEADER = "#define CL_TARGET_OPENCL_VERSION 300\n#include <CL/cl_icd.h>\n"


def compiles(checks):
    source = HEADER + "".join(f'_Static_assert({check}, "{check}");\n' for check in checks)
    command = ["cc", "-fsyntax-only", "-w", "-xc", "-"]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr


def test_constants_have_the_headers_values():
    names = [name for name in vars(constants) if not name.startswith("_")]
    compiles(f"CL_{name} == {getattr(constants, name)}" for name in names)


def test_rows_are_in_the_order_of_the_dispatch_table():
    names = [name for name, _, _ in signatures.rows()]
    slots = [
        f"__builtin_offsetof(cl_icd_dispatch, {name}) == {slot} * sizeof(void *)"
        for slot, name in enumerate(names)
    ]
    compiles([*slots, f"sizeof(cl_icd_dispatch) == {len(names)} * sizeof(void *)"])


@pytest.fixture(scope="module")
def prototypes():
    """Each entry point's result and parameters, as the headers declare them."""
    text = subprocess.run(["cc", "-E", "-P", "-"], input=HEADER, text=True, capture_output=True)
    flat = re.sub(r"\(\s*\*\s*(?!cl_api_)\w*\)\s*\([^()]*\)", "* callback", text.stdout)
    found = re.findall(r"typedef\s+(\w+[\s*]*)\(\s*\*\s*cl_api_(\w+)\)\s*\(([^()]*)\)", flat)
    if not found:  # Newer headers name a function type first.
        found = re.findall(r"typedef\s+(\w+[\s*]+)(cl\w+)_t\s*\(([^()]*)\)", flat)
    return {name: (result, parameters.split(",")) for result, name, parameters in found}


def test_parameters_have_the_headers_sizes(prototypes):
    def size(declaration):
        words = declaration.replace("const", "").split()
        return "sizeof(void *)" if re.search(r"[*\[]", declaration) else f"sizeof({words[0]})"

    checks = []
    for name, kinds, _ in signatures.rows():
        if kinds:
            result, theirs = prototypes[name]
            ours = [c_type for kind in kinds for c_type in KINDS[kind][1]]
            assert len(ours) == len(theirs), name
            checks += [
                f"{size(a)} == {size(b)} /* {name} */" for a, b in zip(ours, theirs, strict=True)
            ]
            if "Address" not in name and "clSVM" not in name:
                assert (result.strip() != "cl_int") == kinds[-1].startswith("status"), name
    compiles(checks)


def test_an_error_has_its_name():
    assert str(CLError(-2)) == "CL_DEVICE_NOT_AVAILABLE"
    assert str(CLError(-9999)) == "OpenCL error -9999"
