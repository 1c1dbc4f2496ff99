"""Random programs see the same bytes and error codes through Outboard as natively."""

import functools
import sys
from pathlib import Path

import pytest

from emulator.profiles import Profile
from tests.conftest import serving
from tests.driver.hosts import hosting
from tests.programs.drivers import intel, rusticl

RANDOM = [sys.executable, Path(__file__).with_name("random_programs.py")]


@pytest.fixture(scope="module")
def compare(run):
    @functools.cache
    def native(*arguments):
        return run([*RANDOM, *arguments], None).stdout.splitlines()

    def compare(arguments, policy, **options):
        assert len(native(*arguments)) > 20 * arguments[1]
        printed = run([*RANDOM, *arguments], policy, **options).stdout.splitlines()
        assert printed == native(*arguments)

    return compare


@pytest.mark.parametrize("policy", ["remote", "local", "split=0.5", "auto"])
def test_under_each_policy(compare, policy):
    compare([0, 12], policy)


def test_through_a_host(compare):
    compare([0, 12], "auto", env={"OUTBOARD_FRONT": "host"})


def test_through_a_host_for_apps(compare, tmp_path):
    with hosting(tmp_path, "--policy", "local") as token:
        compare([0, 12], "local", env={"OUTBOARD_HOST": token})


@pytest.mark.parametrize("policy", ["split=0.5", "auto"])
def test_with_rusticl_as_the_local_device(compare, policy):
    compare([300, 8], policy, env=rusticl())


@pytest.mark.parametrize("policy", ["split=0.5", "auto"])
def test_with_rusticl_as_a_gpu_server(compare, policy, tmp_path):
    with serving(tmp_path, **rusticl(RUSTICL_DEVICE_TYPE="gpu")) as gpu:
        compare([300, 8], policy, address=gpu.address, env={"OUTBOARD_TOKEN": gpu.token})


def test_with_sub_groups_and_the_rest_of_opencl_c_3(run, tmp_path):
    command = [*RANDOM, 400, 6, "--modern"]
    native = run(command, None, env=intel()).stdout
    with serving(tmp_path, **intel()) as server:
        env = intel() | {"OUTBOARD_TOKEN": server.token}
        for policy in ("remote", "split=0.5", "auto"):
            assert run(command, policy, address=server.address, env=env).stdout == native


def test_with_buffers_that_stream_to_and_from_the_local_device(compare):
    compare([200, 3, "--bytes", 6_000_000, "--steps", 100], "local")


def test_under_each_way_of_sending_less(compare, link):
    """The calls are the same in each run. Only the data differs, and with it the bytes sent."""
    link.shape(Profile.steady(60, 200, 1))

    def sent(diet):
        before = link.traffic()
        arguments = [100, 2, "--diet", diet, "--bytes", 400_000, "--steps", 120]
        compare(arguments, "remote", address=link.address)
        return link.since(before).up

    raw = sent("noise")
    assert sent("noise") < 0.5 * raw  # The server has it all from the run before.
    assert sent("repeated") < 0.9 * raw
    assert sent("changed") < 0.9 * raw
    assert sent("smooth") < 0.5 * raw
    assert sent("mixed") < raw
