"""Behind Outboard, Intel's runtime keeps its sub-groups, SPIR-V and the rest of its language."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.harness import Rig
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


def test_a_job_is_replayed_when_a_like_server_returns_and_ends_on_another(module):
    command = [sys.executable, HOST, module, "interruption"]

    def interrupted(**returning):
        words, env = rig.client(command, "remote", linked=False)
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen(words, env=env, text=True, **pipes) as process:
            assert process.stdout.readline() == "interruption now\n"
            rig.restart(returning)
            return process.communicate("\n", timeout=100)

    with Rig(server_env=intel()) as rig:
        native = rig.run(command, env=intel()).checked().output.splitlines(True)[1]
        assert interrupted() == (native, "") and "CL_" not in native
        output, errors = interrupted(OCL_ICD_VENDORS="pocl.icd")
    (line,) = errors.splitlines()
    assert output.count("CL_OUT_OF_RESOURCES") == 2 and "does not match" in line


def test_a_malformed_module_gets_an_error_and_harms_nothing(seen):
    assert seen("remote", "damage", 12) == [
        "damage {'CL_INVALID_VALUE'}",
        "damage ['CL_BUILD_PROGRAM_FAILURE', 'CL_INVALID_VALUE', 'built']",
        "damage {2}",
    ]
