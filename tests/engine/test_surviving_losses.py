from collections import Counter
from random import Random

import pytest

from outboard.cl import constants as cl
from outboard.coherence import region
from outboard.config.limits import KIB, MIB
from outboard.engine.events import Received
from outboard.engine.replay import Verifier
from outboard.protocol import messages as m
from outboard.protocol.frames import Frame
from simulation import faults, kernels
from simulation.worker import Crash

SIZE = 128 * KIB


def test_seeded_fault_schedules_give_no_wrong_result_and_no_hang():
    seen = sum((faults.run_schedule(seed) for seed in range(400)), Counter())
    for exercised in ("cuts", "stalls", "members lost", "parts", "runs replayed", "spilled"):
        assert seen[exercised] > 50
    for exercised in ("refused an allocation", "raced differently in a replay"):
        assert seen[exercised] > 20


@pytest.mark.parametrize("seed", [1244, 1473, 2048, 2694, 7206, 7795])
def test_schedules_with_a_stalled_piece_a_stale_probe_or_a_stall_in_mid_split(seed):
    assert faults.run_schedule(seed)["schedules"] == 1


def test_the_schedules_notice_a_mix_of_two_runs(monkeypatch):
    monkeypatch.setattr(Verifier, "_lose", lambda *_: None)
    with pytest.raises(AssertionError, match="no single run"):
        for seed in range(400):
            faults.run_schedule(seed)


def replace_server(host, vendor):
    """Lose the server, and bring another vendor's back in its place."""
    machine = host.world.machines[-1]
    machine.kill()
    machine.device, machine.up = kernels.device(1e-7, vendor), True


def test_a_replay_repeats_no_output(pool):
    host = pool(analyst=False)
    a, b = host.create(KIB), host.create(KIB)
    host.launch("scale", b, a)
    host.world.finish(host.launch("speak", a, b))
    replace_server(host, 0)
    assert host.verify()
    assert host.world.printed == b"1\n"


def test_a_replay_that_contradicts_what_the_program_saw_is_an_error(pool):
    host = pool()
    out = host.create(KIB)
    host.launch("rounded", out, host.create(KIB))
    host.read(out, (0, 4))
    replace_server(host, 1)
    assert host.read(out, (4, KIB)).status == cl.OUT_OF_RESOURCES
    assert "different results" in host.world.said[-1]


def test_a_replay_may_differ_where_the_program_saw_nothing(pool):
    host = pool()
    out = host.create(KIB)
    host.launch("rounded", out, host.create(KIB))
    host.world.sleep(0)
    host.engine.directory.fetch(out, (0, 4))
    host.world.sleep(1)
    replace_server(host, 1)
    host.world.sleep(1)
    reading = host.read(out)
    assert (reading.status, reading.got) == (0, b"\1\0\0\0" * (KIB // 4))


@pytest.mark.parametrize("analysis_seconds", [0.003, 0.1])
def test_a_camera_pipeline_finishes_on_another_vendor(pool, analysis_seconds):
    host = pool(analysis_seconds=analysis_seconds)
    frame, middle, out = (host.create(SIZE) for _ in range(3))
    for number in range(12):
        host.write(frame, (0, SIZE), Random(number).randbytes(SIZE))
        host.launch("rounded", middle, frame)
        host.launch("scale", out, middle)
        if number == 8:
            replace_server(host, 1)
        assert host.read(out).status == 0


def test_a_kernel_that_always_crashes_fails_and_earlier_results_survive(pool):
    host = pool()
    kept, doomed, source = (host.create(KIB) for _ in range(3))
    host.world.finish(host.launch("scale", kept, source))
    host.world.finish(fatal := host.launch("fatal", doomed, source))
    assert fatal.status == cl.OUT_OF_RESOURCES
    assert host.read(doomed).status == cl.OUT_OF_RESOURCES
    reading = host.read(kept)
    assert (reading.status, reading.got) == (0, reading.expected)
    assert host.engine.members[0].sessions == 3


def test_a_program_that_always_crashes_the_compiler_fails_to_build(pool):
    def signatures(recipe):
        if recipe != kernels.RECIPE:
            raise Crash
        return tuple(kernels.SIGNATURES.values())

    host = pool(device=kernels.device()._replace(signatures=signatures))
    host.launch("scale", host.create(KIB), host.create(KIB))
    program = host.world.build(m.Recipe((m.Unit(b"poison", ""),)))
    assert program.built.status == cl.BUILD_PROGRAM_FAILURE
    assert "crashed" in program.built.log
    assert host.verify()


def test_a_server_that_stays_away_is_an_error_after_a_bounded_wait(pool):
    host = pool(patience=5)
    out = host.create(KIB)
    host.launch("scale", out, host.create(KIB))
    host.world.machines[0].kill()
    before = host.world.clock()
    assert host.read(out).status == cl.OUT_OF_RESOURCES
    assert host.world.clock() - before == pytest.approx(5, abs=0.1)
    assert len(host.world.said) == 1


def test_a_stream_keeps_its_lineage_short(pool):
    host = pool(lineage_bytes=32 * MIB)
    frame, total = host.create(SIZE), host.create(SIZE)
    heaviest = 0
    for number in range(600):
        host.write(frame, (0, SIZE), number.to_bytes(4, "little") * (SIZE // 4))
        host.world.finish(host.launch("accumulate", total, frame))
        host.world.sleep(0.02)
        heaviest = max(heaviest, host.engine.lineage.weight)
    assert heaviest < 32 * MIB
    replace_server(host, 0)
    assert host.verify()


def test_a_large_result_that_is_read_again_and_again_is_held_once(pool):
    host = pool(lineage_bytes=4 * MIB)
    out = host.create(16 * MIB)
    for _ in range(3):
        host.launch("accumulate", out, out)
        reading = host.read(out, wait=False)
        assert host.world.arena.taken <= out.size + 4 * MIB
        host.world.finish(reading)
    replace_server(host, 0)
    assert host.verify()


@pytest.mark.parametrize(
    "lie", [m.Data(bytes(5)), m.Data(None), m.Done(99, []), m.Done(5, []), m.Macros({})]
)
def test_a_reply_that_does_not_fit_its_command_is_refused(pool, lie):
    host = pool(analyst=False)
    out = host.create(KIB)
    host.launch("scale", out, host.create(KIB))
    reading = host.read(out, (0, 4), wait=False)
    host.world.sleep(0)
    host.world.give(Received(0, [Frame(m.encode([lie]))]))
    host.world.finish(reading)
    assert host.engine.members[0].gone and "broke the protocol" in host.world.said[0]
    assert (reading.status, reading.got) == (cl.OUT_OF_RESOURCES, bytes(4))


def test_the_rows_of_a_rectangle_stay_few_entries_and_survive_a_loss(pool):
    host = pool(analyst=False)
    a, b = host.create(1 << 18), host.create(1 << 18)
    rows = region.from_box((8, 128, 0), (64, 2000, 1))
    host.write(a, (0, a.size), Random(0).randbytes(a.size))
    host.launch("accumulate", b, a)
    host.read(b, rows)
    host.write(b, rows[100:200], Random(1).randbytes(50 * 64))
    host.engine.executor.checkpoints.compact()
    assert len(host.engine.lineage.log) < 20
    host.launch("accumulate", a, b)
    host.world.machines[0].crash()
    assert host.verify()
