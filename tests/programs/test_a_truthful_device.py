"""Programs that trust the device's answers get the right result, in pools of unlike drivers."""

import socket
import sys
from pathlib import Path

import pytest

from outboard.cl import constants as c
from tests.conftest import serving
from tests.programs.drivers import rusticl

CHOOSING = [sys.executable, Path(__file__).with_name("choosing.py")]
FIND = """
import sys, pyopencl as cl
platform, = cl.get_platforms()
print([len(platform.get_devices(getattr(cl.device_type, name))) for name in sys.argv[1:]])
"""


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    """A server whose device calls itself a GPU."""
    with serving(tmp_path_factory.mktemp("gpu"), **rusticl(RUSTICL_DEVICE_TYPE="gpu")) as server:
        yield server


@pytest.fixture
def results(run, tmp_path):
    """Each test begins with a client that has never seen its pool."""

    def results(expected, policy, server=None, **env):
        env["OUTBOARD_HOME"] = str(tmp_path)
        env |= {"OUTBOARD_TOKEN": server.token} if server else {}
        done = run([*CHOOSING, *expected], policy, address=server and server.address, env=env)
        assert done.stdout.splitlines() == [str(value) for value in expected.values()]

    return results


ALWAYS = {"precision": [3.0, 6.0, 9.0], "zero_copy": [3, 6, 9], "macros": [], "line_numbers": [3]}


@pytest.mark.parametrize("policy", ["local", "remote"])
def test_a_sole_member_compiles_as_the_device_is_described(results, policy):
    results(ALWAYS, policy)


@pytest.mark.parametrize("policy", ["auto", "split=0", "split=0.5"])
def test_a_member_without_fp64_gets_no_program_that_could_tell(results, policy):
    expected = {"identity": (c.DEVICE_TYPE_CPU, 0, True), "constants": True, **ALWAYS}
    expected |= {"linked": 1, "two_programs": 1}
    for _ in range(2 if policy == "auto" else 1):  # The second run starts from what it remembers.
        results(expected, policy, **rusticl())


@pytest.mark.parametrize("policy", ["auto", "split=0", "split=0.5"])
def test_a_kernel_chosen_for_a_gpu_runs_only_on_one(results, gpu, policy):
    results({"identity": (c.DEVICE_TYPE_GPU, 0, True), "lockstep": {28}}, policy, gpu)


def test_that_kernel_does_go_wrong_on_a_cpu(run):
    done = run([*CHOOSING, "lockstep"], "local", env={"OUTBOARD_TYPE": "gpu"})
    assert done.stdout != "{28}\n"


def test_what_only_an_absent_server_has_is_not_promised(results, tmp_path):
    with serving(tmp_path / "server") as server:
        results({"identity": (c.DEVICE_TYPE_CPU, 0, True)}, "auto", server, **rusticl())
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", int(server.address.rpartition(":")[2])))
        expected = {"identity": (c.DEVICE_TYPE_CPU, 0, False), "precision": ALWAYS["precision"]}
        results(expected, "auto", server, **rusticl())


def test_a_job_that_loses_its_only_fp64_ends_with_the_reason(run, tmp_path):
    with serving(tmp_path / "server") as server:
        env = rusticl(OUTBOARD_TOKEN=server.token, SERVER=str(server.process.pid))
        env["OUTBOARD_PATIENCE"] = "3"
        command = [*CHOOSING, "precision", "stop_the_server", "precision"]
        done = run(command, "auto", address=server.address, env=env, check=False)
    assert (done.returncode, done.stdout) == (1, "[3.0, 6.0, 9.0]\nstopped\n")
    assert "needs cl_khr_fp64" in done.stderr


def test_another_type_never_goes_with_the_real_vendor(results):
    results({"identity": (c.DEVICE_TYPE_GPU, 0, True)}, "remote", OUTBOARD_TYPE="gpu")


def test_a_program_that_asks_only_for_a_missing_type_is_told_once(run):
    done = run([sys.executable, "-c", FIND, "GPU", "GPU"], "local")
    (line,) = done.stderr.splitlines()
    assert (done.stdout, "--type gpu" in line) == ("[0, 0]\n", True)
    done = run([sys.executable, "-c", FIND, "GPU", "CPU"], "local")
    assert (done.stdout, done.stderr) == ("[0, 1]\n", "")


def test_a_gpu_is_found_on_the_first_run(run, gpu, tmp_path):
    env = {"OUTBOARD_HOME": str(tmp_path), "OUTBOARD_TOKEN": gpu.token}
    done = run([sys.executable, "-c", FIND, "GPU", "CPU"], "auto", address=gpu.address, env=env)
    assert done.stdout == "[1, 0]\n"


def test_the_report_names_what_remote_would_offer(run, tmp_path):
    page = tmp_path / "report.html"
    run(
        [*CHOOSING, "macros"],
        "auto",
        env=rusticl(OUTBOARD_HOME=str(tmp_path), OUTBOARD_REPORT=str(page)),
    )
    assert "kernels test for cl_khr_int64_base_atomics" in page.read_text()


def test_a_known_build_is_remembered_once(results, tmp_path):
    """PoCL leaves garbage in one of its answers, which must not reach the cache's key."""
    for _ in range(3):
        results({"zero_copy": ALWAYS["zero_copy"]}, "local")
    assert len(list(tmp_path.glob("cache/builds/*"))) == 1
