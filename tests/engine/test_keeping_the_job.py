"""State past the budget, full disks, long stalls, full devices, and memory after release."""

from random import Random

import pytest

from outboard.cl import constants as cl
from outboard.config.limits import KIB, MIB
from outboard.engine import events
from outboard.engine.events import Release
from outboard.engine.journal import Ran
from simulation import kernels

BUDGET = 3 * MIB


def noise(host, size):
    buffer = host.create(size)
    host.write(buffer, (0, size), Random(buffer.id).randbytes(size))
    return buffer


def simulate(host, size=4 * MIB):
    state = noise(host, size)
    for step in range(3):
        host.world.finish(host.launch("accumulate", state, state, step))
    return state


def restart(host):
    machine = host.world.machines[-1]
    machine.kill()
    machine.up = True


def ran_on(host):
    return [record.member for record in host.engine.output.journal if isinstance(record, Ran)]


def test_state_past_the_budget_goes_to_disk_and_survives(pool):
    host = pool(lineage_bytes=BUDGET)
    simulate(host, 8 * MIB)
    assert host.world.arena.taken <= BUDGET < host.world.disk.used
    restart(host)
    assert host.verify() and not host.world.said


def test_a_move_between_members_keeps_protection(pool):
    host = pool("split=0", lineage_bytes=BUDGET)
    state = simulate(host)
    host.engine.planner.share = 1
    host.world.finish(host.launch("accumulate", state, state))
    assert set(ran_on(host)) == {0, 1}
    restart(host)
    assert host.verify() and not host.world.said


def test_a_small_job_never_touches_the_disk(pool):
    host = pool()
    simulate(host)
    assert host.verify() and not host.world.disk.written


def test_a_released_buffer_leaves_nothing_behind_and_ends_no_protection(pool):
    host = pool(lineage_bytes=BUDGET)
    large, small = noise(host, 12 * MIB), host.create(256 * KIB)
    host.world.finish(host.launch("scale", small, large))
    host.release(large)
    host.world.sleep(1)
    assert host.world.arena.taken + host.world.disk.used < MIB
    assert host.world.machines[0].session.worker.wanted == small.size
    host.launch("accumulate", small, small)
    restart(host)
    assert host.verify() and not host.world.said


def test_releasing_buffers_that_were_barely_touched_slices_no_log(pool, monkeypatch):
    """hashcat measures a GPU's free memory with thousands of them."""
    host, slices = pool(), []
    monkeypatch.setattr(host.engine.lineage, "compact", slices.append)
    buffers = [host.world.create(64 * MIB) for _ in range(100)]
    for buffer in buffers:
        host.world.write(buffer, (0, 8), b"eight by")
    for buffer in buffers:
        host.world.give(Release(buffer))
    assert not slices


def test_a_full_disk_is_one_line_and_a_loss_then_an_error(pool):
    host = pool(lineage_bytes=BUDGET)
    host.world.disk.size = 0
    state, other = simulate(host), simulate(host)
    (line,) = host.world.said
    assert "the disk has no room" in line
    assert host.world.arena.taken <= BUDGET + other.size
    restart(host)
    assert host.read(state).status == cl.OUT_OF_RESOURCES
    host.verify(errors_allowed=True)


@pytest.mark.parametrize("relief", ["room on the disk", "a release"])
def test_protection_returns(pool, relief):
    host = pool(lineage_bytes=BUDGET)
    host.world.disk.size = 0
    large = [simulate(host), simulate(host)]
    simulate(host, 64 * KIB)
    assert not host.engine.lineage.protected
    if relief == "a release":
        for buffer in large:
            host.release(buffer)
    else:
        host.world.disk.size = 64 * MIB
    host.world.sleep(3)
    restart(host)
    assert host.verify() and len(host.world.said) == 1


def test_protection_returns_when_a_program_with_variables_is_released(pool):
    host = pool()
    plain, state = host.program, noise(host, KIB)
    host.build()
    host.program.built = type(plain.built)(0, 0, "", stateful=True)
    host.world.finish(host.launch("accumulate", state, state))
    assert not host.engine.lineage.protected
    host.world.give(events.Forget(host.program))
    host.program = plain
    host.launch("accumulate", state, state)
    host.world.sleep(0.1)
    restart(host)
    assert host.verify()


@pytest.mark.parametrize("policy", ["remote", "split=1"])
def test_a_stall_is_waited_out_while_the_job_is_unprotected(pool, policy):
    host = pool(policy, lineage_bytes=0)
    state = simulate(host, KIB)
    host.world.machines[-1].stall(600)
    host.launch("accumulate", state, state)
    assert host.verify()
    (line,) = host.world.said
    assert "Waiting up to 60 minutes" in line


def test_but_no_longer_than_a_server_keeps_its_session(pool):
    host = pool(lineage_bytes=0)
    state = simulate(host, KIB)
    host.world.machines[0].stall(5000)
    reading = host.read(state, wait=False)
    host.world.sleep(3500)
    assert reading.status is None
    host.world.sleep(110)
    assert reading.status == cl.OUT_OF_RESOURCES


def test_a_stall_is_waited_out_if_no_other_member_has_room(pool):
    host = pool("auto", local=kernels.device(memory=KIB))
    state = simulate(host, 64 * KIB)
    host.world.machines[-1].stall(60)
    host.launch("accumulate", state, state)
    assert host.verify()


@pytest.mark.parametrize(("away", "status"), [(8, 0), (12, cl.OUT_OF_RESOURCES)])
def test_what_only_a_lost_server_can_run_waits_a_while_for_it(pool, away, status):
    host = pool("auto", local=kernels.device(memory=KIB))
    state, server = simulate(host, 64 * KIB), host.world.machines[-1]
    server.kill()
    host.world.clock.after(away, lambda: setattr(server, "up", True))
    host.world.finish(launch := host.launch("accumulate", state, state))
    assert launch.status == status
    host.verify(errors_allowed=bool(status))


def test_a_refused_launch_runs_elsewhere_and_that_is_remembered(pool):
    host = pool("auto", device=kernels.device(1e-8, free=MIB), local=kernels.device(1e-5))
    small = simulate(host, 256 * KIB)
    assert 1 in ran_on(host)
    out = host.create(2 * MIB)
    for step in range(20):
        host.world.finish(host.launch("accumulate", out, small, step))
    assert host.verify()
    (line,) = host.world.said
    assert "has no room" in line and host.engine.members[1].sessions == 2


def test_a_refusal_is_forgotten_in_time(pool):
    host = pool("split=1", device=kernels.device(1e-8, free=MIB), local=kernels.device())
    state = simulate(host, 2 * MIB)
    assert set(ran_on(host)) == {0}
    host.world.sleep(61)
    host.world.machines[1].session.worker.device = kernels.device(1e-8)
    host.launch("accumulate", state, state)
    assert host.verify() and ran_on(host)[-1] == 1


def test_it_is_an_error_only_for_the_launch_that_fits_nowhere(pool):
    host = pool("auto", device=kernels.device(1e-8, free=MIB), local=kernels.device(free=MIB))
    small, large = simulate(host, 64 * KIB), host.create(2 * MIB)
    host.world.finish(refused := host.launch("accumulate", large, large))
    assert refused.status == cl.OUT_OF_RESOURCES and "room for its buffers" in host.world.said[-1]
    host.release(large)
    host.launch("accumulate", small, small)
    assert host.read(small).status == 0
    host.verify(errors_allowed=True)


@pytest.fixture
def pinned(pool):
    """A program with an #ifdef that the members settle differently, at work on the server."""
    host = pool("auto", device=kernels.device(1e-8, name="another"))
    host.program.pinned, host.program.last = True, 1
    host.program.usage.may_differ = True
    return host, simulate(host, 64 * KIB)


@pytest.mark.parametrize("read", [True, False])
def test_a_pinned_program_moves_when_its_server_is_lost(pinned, read):
    host, state = pinned
    if read:
        host.read(state)
    host.world.machines[1].kill()
    host.launch("accumulate", state, state)
    assert host.verify() and ran_on(host)[-1] == 0


def test_but_not_with_private_data_that_its_other_form_made(pinned):
    host, state = pinned
    host.engine.directory.fetch(state, (0, state.size))
    host.world.sleep(1)
    host.world.machines[1].kill()
    host.world.finish(launch := host.launch("accumulate", state, state))
    assert launch.status == cl.OUT_OF_RESOURCES
    assert any("cannot move" in line for line in host.world.said)


def test_a_local_driver_that_hangs_is_given_up_for_the_server(pool):
    host = pool("auto", local=kernels.device(start_seconds=1e9))
    simulate(host, KIB)
    host.world.sleep(10)
    assert host.verify() and host.engine.members[0].gone
