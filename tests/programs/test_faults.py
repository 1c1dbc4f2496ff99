"""Real programs, servers and workers, under the faults of `benchmarks.faults`."""

import pytest

from benchmarks import faults
from benchmarks.harness import Rig


@pytest.fixture(scope="module")
def rig():
    with Rig(faults.SERVE) as rig:
        yield rig


@pytest.mark.parametrize("seed", range(4))
def test_a_random_program_prints_natives_lines(rig, seed):
    seen = faults.run_schedule(rig, seed)
    assert seen["killed workers"] + seen["killed servers"] > 0
