import sys
from pathlib import Path
from statistics import geometric_mean

import msgspec
import pytest

from benchmarks.corpus import SET_ASIDE
from outboard.config import settings, store
from outboard.driver import costs
from outboard.planner import guess
from outboard.planner.learned import VERSION, Estimator, KernelCosts, Learned, Sample
from tests.planner.pools import Pool
from training import __main__ as training

LAUNCH = """
import sys, numpy, pyopencl as cl
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 1024)
source = "kernel void one(global int *a) { a[get_global_id(0)] = 1; }"
cl.Program(queue.context, source).build().one(queue, (256,), None, buffer)
cl.enqueue_copy(queue, result := numpy.empty(256, "i"), buffer)
print(result.sum(), "outboard.planner.auto" in sys.modules)
"""


def test_training_gives_the_shipped_model_which_beats_none_on_programs_that_it_has_not_seen():
    rows = training.read()
    model = training.fit([row for row in rows if row.program not in SET_ASIDE])
    unseen = [row for row in rows if row.program in SET_ASIDE]
    shipped = guess.trained()
    assert model.speeds == shipped.speeds
    assert model.powers == pytest.approx(shipped.powers, abs=0.02)
    trained, untrained = (
        geometric_mean(training.misses(each, unseen, family)[0] for family in model.speeds)
        for each in (model, guess.UNTRAINED)
    )
    assert trained < 0.8 * untrained


def test_one_timing_corrects_other_sizes_other_devices_and_other_kernels():
    learned = Learned()
    phone, server = guess.Device("phone", "scalar", 1), guess.Device("server", "scalar", 8)
    alone = learned.record("alone")
    alone.remember("", Sample(1000, {}, {"phone": (1, "scalar", 1)}))
    larger = Sample(4000, {})
    estimator = Estimator(guess.trained(), learned)
    assert estimator.seconds(KernelCosts(), larger, phone) is None
    assert estimator.seconds(alone, larger, phone) == 4
    assert estimator.seconds(alone, larger, server) == 4 / 8
    for name in "abc":
        both = {"phone": (1, "scalar", 1), "server": (0.5, "scalar", 8)}
        learned.record(name).remember("", Sample(1000, {}, both))
    assert Estimator(guess.trained(), learned).seconds(alone, larger, server) == 4 / 2


def test_costs_that_the_first_release_stored_open_whole_and_are_used():
    path = Path(__file__).parents[1] / "config/stored_by_0.1.0/client/cache/costs.msgpack"
    learned = store.read(path, Learned, VERSION)
    old = msgspec.msgpack.decode(path.read_bytes())["value"]
    kernels, links = msgspec.msgpack.decode(msgspec.msgpack.encode(learned))
    assert [{name: record[:-1] for name, record in kernels.items()}, links] == old
    for record in learned.kernels.values():
        for sample in record.samples.values():
            for key, (seconds, *kind) in sample.seconds.items():
                device = guess.Device(key, *kind)
                assert (
                    Estimator(guess.trained(), learned).seconds(record, sample, device) == seconds
                )
    assert any(record.samples for record in learned.kernels.values())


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
