"""Real jobs, real servers and real faults. Settings are the defaults unless a test names one."""

import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from benchmarks.harness import Rig
from benchmarks.holdings import holdings
from outboard.config.limits import MIB
from outboard.config.settings import Settings

SURVIVING = [sys.executable, Path(__file__).with_name("surviving.py")]
WEAK = {"POCL_MAX_PTHREAD_COUNT": "1"}
STRONG = {"POCL_MAX_PTHREAD_COUNT": "16"}


@pytest.fixture(scope="module")
def rig():
    with Rig() as rig:
        yield rig


@contextmanager
def job(rig, *words, policy="remote", linked=False, **variables):
    """Inside, the job waits for its fault. Afterwards it has `lines` and `said`."""
    command, env = rig.client([*SURVIVING, *words], policy, linked=linked)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, env=env | variables, text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "now\n", process.communicate()
            yield process
            output, errors = process.communicate("\n", timeout=100)
            process.lines = output.splitlines()
            process.said = [line for line in errors.splitlines() if line.startswith("outboard:")]
        finally:
            process.kill()


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_600_mb_of_state_survive_within_the_memory_setting(rig):
    with job(rig, "simulation", 600) as process:
        held = holdings(process.pid)
        assert held.shared < Settings().memory and held.disk > 300 * MIB
        rig.restart()
    assert (process.lines, process.said) == (["right"], [])


def test_a_job_that_is_killed_leaves_no_file(rig):
    with job(rig, "simulation", 32, OUTBOARD_MEMORY="8 MiB") as process:
        assert holdings(process.pid).disk > 16 * MIB
        process.kill()
    files = [each for each in (rig.folder / "client").rglob("*") if each.is_file()]
    assert sum(each.stat().st_size for each in files) < MIB


def test_a_large_buffer_that_was_released_ends_no_protection(rig):
    with job(rig, "after_a_release") as process:
        rig.restart()
    assert (process.lines, process.said) == (["right"], [])


def test_a_full_disk_is_one_line_and_protection_returns_with_room(rig):
    with job(rig, "full_disk", OUTBOARD_MEMORY="8 MiB") as process:
        rig.restart()
    (line,) = process.said
    assert process.lines == ["right"] and "the disk has no room" in line


def test_an_unprotected_job_waits_out_a_stall(rig):
    with job(rig, "simulation", 1, policy="split=1", linked=True, OUTBOARD_MEMORY="0") as process:
        rig.link.stall(6)
    (line,) = process.said
    assert process.lines == ["right"] and "has gone silent" in line


@pytest.mark.parametrize("policy", ["remote", "local"])
def test_released_buffers_give_their_memory_back_on_both_sides(rig, policy):
    def is_worker(each):
        with suppress(psutil.Error):
            ours = each.environ().get("OUTBOARD_HOME", "").startswith(str(rig.folder))
            return ours and "outboard.worker.main" in each.cmdline()

    def resident(worker):
        with suppress(psutil.Error):
            return worker.memory_info().rss - worker.memory_info().shared
        return 0

    with job(rig, "released", policy=policy) as process:
        local = filter(is_worker, psutil.process_iter())
        workers = rig.processes()[1:] if policy == "remote" else list(local)
        eventually(lambda: sum(holdings(process.pid)) < 80 * MIB)
        eventually(lambda: max(map(resident, workers)) < 190 * MIB)
    assert process.lines == ["right"]


@pytest.fixture
def changing():
    with Rig() as rig:
        yield rig


def come_back_different(rig):
    """With its atomics in another order."""
    rig.restart({"POCL_EXTRA_BUILD_FLAGS": "-DOTHER_FORM=63"})


def test_results_of_two_runs_are_never_mixed(changing):
    with job(changing, "two_runs") as process:
        come_back_different(changing)
    (line,) = process.said
    assert process.lines[0].startswith("error") and "different results" in line


def test_a_list_that_atomics_compact_survives_a_loss_between_frames(changing):
    with job(changing, "frames") as process:
        come_back_different(changing)
    assert (process.lines, process.said) == (["right"], [])


def test_a_program_whose_ifdef_differs_moves_when_its_server_is_lost():
    with Rig(server_env=STRONG | {"POCL_EXTRA_BUILD_FLAGS": "-D__OTHER_VENDOR__"}) as rig:
        with job(rig, "two_forms", policy="auto", **WEAK) as process:
            rig.server.kill()
        assert process.lines == ["[1, 1, 0, 0]", "right"]


def test_a_launch_that_a_server_has_no_room_for_runs_elsewhere():
    with Rig(["--token-memory", "600 MiB"]) as rig:
        run = rig.run([*SURVIVING, "too_large", 700], "split=1").checked()
    (line,) = run.errors.splitlines()
    assert run.output == "right\n" and "has no room for 700 MiB" in line


def test_a_local_driver_that_hangs_stops_nothing_and_outlives_nothing(rig, tmp_path):
    driver, hung = tmp_path / "libhanging.so", tmp_path / "hung"
    source = Path(__file__).with_name("hanging_driver.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", driver, source], check=True)
    (tmp_path / "hanging.icd").write_text(f"{driver}\n")
    env = {"OCL_ICD_VENDORS": str(tmp_path), "HUNG": str(hung)}
    run = rig.run([*SURVIVING, "too_large", 1], "auto", env=env, limit=60).checked()
    assert run.output == "right\n" and "the local device did not answer" in run.errors

    def ended():
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(int(hung.read_text())).status() == psutil.STATUS_ZOMBIE
        return True

    eventually(ended)
