import sys

import numpy as np
import pytest

from benchmarks.harness import Rig
from conformance.applications import Application
from conformance.comparison import Comparison, difference

PROGRAM = """
import os, numpy as np, pyopencl as cl, pyopencl.array
through = "OUTBOARD_POLICY" in os.environ
queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()))
values = {}
np.savez("results", values=values)
"""
ON_DEVICE = "cl.array.arange(queue, 4, dtype=np.float32).get()"


@pytest.mark.parametrize(
    ("found", "error"),
    [
        ([1, 4, np.nan], 0),
        ([2, 4, np.nan], 0.25),
        ([np.nan, 4, np.nan], np.inf),
        ([1, 4, 0], np.inf),
        ([1, 4], np.inf),
    ],
)
def test_an_error_is_a_share_of_the_largest_value(found, error):
    assert difference({"x": np.float32([1, 4, np.nan])}, {"x": np.float32(found)}) == (error, "x")


def test_integers_and_missing_arrays_have_no_tolerance():
    expected = {"x": np.int32([1 << 30])}
    assert difference(expected, {"x": expected["x"] + 1})[0] == np.inf
    assert difference(expected, {})[0] == np.inf


@pytest.fixture(scope="module")
def comparison():
    with Rig() as rig:
        yield Comparison(rig, 100, None, None, None)


@pytest.mark.parametrize(
    ("values", "way", "fault"),
    [
        (ON_DEVICE, "remote", ""),
        (f"{ON_DEVICE} + through * 1e-6", "remote", "values differs"),
        ("np.arange(4)", "remote", "no launches"),
        (ON_DEVICE, "auto", "one member only"),
    ],
)
def test_a_run_fails_unless_it_gets_natives_bytes_on_the_members(comparison, values, way, fault):
    application = Application(lambda _: [sys.executable, "-c", PROGRAM.format(values)], 0.1)
    assert [trial.fault for trial in comparison.trials(application, [way])] == ["", fault]
