import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("policy", ["remote", "local"])
def test_the_c_example_counts_the_primes(run, compile_c, policy):
    done = run([compile_c(EXAMPLES / "primes.c"), 100_000], policy)
    assert done.stdout == "There are 9592 primes below 100000, and the largest is 99991.\n"
    assert done.stderr == ""


def test_the_pyopencl_example_gives_natives_bits(run):
    command = [sys.executable, EXAMPLES / "gravity.py"]
    native = run(command, None).stdout
    assert "digest" in native
    assert run(command, "remote").stdout == native


def test_clinfo_gets_an_answer_to_every_query(run):
    printed = run(["clinfo"]).stdout
    assert "Outboard" in printed
    assert "Max compute units" in printed
    assert " : error " not in printed
