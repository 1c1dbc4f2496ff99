"""The benchmarks' own instruments must be right, or every figure is wrong."""

import sys

import pytest

from benchmarks import features, links
from benchmarks.harness import Rig, timed
from benchmarks.workloads import WORKLOADS


@pytest.fixture(scope="module")
def rig():
    with Rig() as made:
        yield made


@pytest.mark.parametrize(
    ("name", "results", "up", "down"),
    [
        ("camera", 100, 100 * 324 * 244, 100 * 324 * 244),
        ("editor", 12, 13 * 3 * 640 * 480 + 12 * 1024, 12 * 1024),
        ("kmeans", 25, 100_000 * 16 + 25 * 8 * 16, 25 * 100_000 * 4),
    ],
)
def test_the_tally_counts_a_programs_real_calls(rig, name, results, up, down):
    WORKLOADS[name].prepare(rig, 0, 0)
    waits, sent, received = links.tally(rig, WORKLOADS[name].command(rig))
    assert waits == results + 1  # And one build.
    assert up <= sent < up + 1000  # And its source.
    assert received == down


def test_a_second_run_has_the_same_weights_and_fresh_input(rig):
    def prepared(fresh):
        WORKLOADS["solver"].prepare(rig, 0, fresh)
        return (rig.folder / "input").read_bytes()

    first, second, matrix = prepared(1), prepared(2), 2 * 5 * 16384 * 4
    assert first[:matrix] == second[:matrix]
    assert first[matrix:] != second[matrix:]


def test_features_are_timed_beside_native_and_agree_with_it(rig):
    times = features.compare(rig, "c", ["map:4096", "rectangle:4096"], ["remote"])
    assert [len(row) for row in times.values()] == [2, 2]


def test_a_program_that_hangs_is_ended():
    run = timed([sys.executable, "-c", "import time; time.sleep(60)"], {}, 0.1)
    assert run.status is None
    with pytest.raises(RuntimeError, match="time limit"):
        run.checked()
