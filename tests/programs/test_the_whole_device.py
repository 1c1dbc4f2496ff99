"""Behind Outboard, Intel's runtime keeps its sub-groups, SPIR-V and the rest of its language."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import serving
from tests.programs.drivers import intel

HOST = Path(__file__).with_name("whole_device.py")


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    bitcode = tmp_path_factory.mktemp("spirv") / "module.bc"
    flags = [
        "-target",
        "spir64",
        "-cl-std=CL1.2",
        "-O0",
        "-emit-llvm",
        "-Xclang",
        "-no-opaque-pointers",
    ]
    subprocess.run(["clang-15", *flags, "-c", HOST.with_suffix(".cl"), "-o", bitcode], check=True)
    subprocess.run(["llvm-spirv-15", bitcode], check=True)
    return bitcode.with_suffix(".spv")


@pytest.fixture(scope="module")
def seen(run, module, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("intel"), **intel()) as server:

        def seen(policy, *names, local=None):
            env = (intel() if local is None else local) | {"OUTBOARD_TOKEN": server.token}
            command = [sys.executable, HOST, module, *names]
            return run(command, policy, address=server.address, env=env).stdout.splitlines()

        yield seen


FEATURES = [
    "sub_groups",
    "language",
    "constants",
    "parameters",
    "images_over_buffers",
    "repetition",
]


def test_a_sole_server_is_seen_as_it_is_natively(seen):
    native = seen(None, "identity", *FEATURES)
    assert {"language [4, 4, 4, 4, 4, 4, 4, 4, 2, 2]", "parameters [54321]", "said 0"} < set(native)
    assert sorted(seen("remote", "identity", *FEATURES)) == sorted(native)


@pytest.mark.parametrize("policy", ["auto", "split=0.5"])
def test_so_is_a_pool_whose_members_all_have_the_features(seen, policy):
    assert sorted(seen(policy, *FEATURES)) == sorted(seen(None, *FEATURES))


def test_a_pool_names_no_hardware_and_hides_what_one_member_lacks(seen):
    name, _, _, il, platform, *extensions = seen("auto", "identity", local={})
    assert (name, il, platform) == (
        "identity b'Outboard'",
        "identity b''",
        "identity b'Outboard\\x00'",
    )
    assert extensions[::2] == ["identity False"] * 3


def test_a_malformed_module_gets_an_error_and_harms_nothing(seen):
    assert seen("remote", "damage", 12) == [
        "damage {'CL_INVALID_VALUE'}",
        "damage ['CL_BUILD_PROGRAM_FAILURE', 'CL_INVALID_VALUE', 'built']",
        "damage {2}",
    ]
