import sys

import msgspec
import numpy as np
import pytest

from outboard.config import settings, store
from outboard.driver import costs
from outboard.planner import guess
from outboard.planner.learned import VERSION, Estimator, Learned, Record, Sample
from tests.planner.pools import Pool
from training.__main__ import train

LAUNCH = """
import sys, numpy, pyopencl as cl
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 1024)
source = "kernel void one(global int *a) { a[get_global_id(0)] = 1; }"
cl.Program(queue.context, source).build().one(queue, (256,), None, buffer)
cl.enqueue_copy(queue, result := numpy.empty(256, "i"), buffer)
print(result.sum(), "outboard.planner.auto" in sys.modules)
"""


def test_training_beats_a_constant_on_unseen_kernels_and_gives_the_shipped_model():
    model, misses = train()
    work = {"int": 300, "float": 500, "load": 100, "branch": 100}
    for family in ("scalar", "vector"):
        assert np.median(misses[family]) < 0.6 * np.median(misses[f"{family}, untrained"])
        device = guess.Device("", family, 1)
        shipped = guess.trained().seconds(device, work, 1)
        assert model.seconds(device, work, 1) == pytest.approx(shipped, rel=0.3)


def test_one_timing_corrects_other_sizes_other_devices_and_other_kernels():
    model, learned = guess.trained(), Learned()
    estimator = Estimator(model, learned)
    phone, server = guess.Device("phone", "scalar", 1), guess.Device("server", "scalar", 8)
    work = {"float": 100.0}
    slow = 10 * model.seconds(phone, work, 1000)
    for name in "abc":
        learned.record(name).remember("", Sample(1000, work, {"phone": (slow, "scalar", 1)}))
    larger = Sample(4000, work)
    assert estimator.seconds(learned.record("a"), "new", larger, phone) == pytest.approx(4 * slow)
    assert estimator.seconds(Record(), "new", larger, phone) == pytest.approx(4 * slow)
    as_modelled = model.seconds(server, work, 4000)
    assert estimator.seconds(learned.record("a"), "new", larger, server) == pytest.approx(
        as_modelled
    )


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTBOARD_CACHE", str(tmp_path))
    earlier = Pool(0.3, 0.01)
    earlier.frames(4, "total")
    costs.keep(earlier.auto)
    return tmp_path / "costs.msgpack"


@pytest.mark.parametrize("analysis_seconds", [0.001, 5])
def test_the_next_run_places_its_first_launch_well_even_before_analysis(stored, analysis_seconds):
    learned = store.read(stored, Learned, VERSION)
    assert Pool(0.3, 0.01, analysis_seconds=analysis_seconds).frame("total") > 0.3
    assert Pool(0.3, 0.01, analysis_seconds=analysis_seconds, learned=learned).frame("total") < 0.02


def spoiled(content):
    value = msgspec.msgpack.decode(content)
    nonsense = [value["value"][0], {"member 1": [float("nan"), 0.0, -1.0]}]
    yield from (b"", content[: len(content) // 2], bytes(reversed(content)))
    yield msgspec.msgpack.encode(value | {"version": VERSION + 1})
    yield msgspec.msgpack.encode(value | {"value": nonsense})


def test_a_damaged_or_outdated_file_is_set_aside_and_learned_again(stored):
    for content in list(spoiled(stored.read_bytes())):
        stored.write_bytes(content)
        pool = Pool(0.3, 0.01)
        costs.recall(pool.auto, settings.Settings())
        assert stored.with_suffix(".unreadable").read_bytes() == content
        assert pool.frames(3, "total")[-1] < 0.02
        costs.keep(pool.auto)
        assert len(store.read(stored, Learned, VERSION).kernels) == 1


def test_a_real_run_keeps_what_it_learned_and_a_sole_member_loads_no_planner(run, tmp_path):
    variables = {"OUTBOARD_CACHE": str(tmp_path)}
    command = [sys.executable, "-c", LAUNCH]
    assert run(command, "local", env=variables).stdout == "256 False\n"
    assert run(command, "auto", env=variables).stdout == "256 True\n"
    (record,) = store.read(tmp_path / "costs.msgpack", Learned, VERSION).kernels.values()
    assert record.launches == 1 and record.samples
