"""A step that repeats reuses what was worked out for it, and gives the same bytes."""

from random import Random

import pytest

from outboard.cl import constants as cl
from outboard.config.limits import KIB
from outboard.engine.states import TRANSITIONS, Cause, State
from outboard.engine.task import Task
from outboard.protocol import messages as m
from outboard.protocol.steps import SLOTS
from simulation import kernels

NAMES = ["scale", "accumulate", "blur", "masked"] * 5


def requests_of(host):
    """A list that gathers what the last member is sent from now on."""
    session, seen = host.world.machines[-1].session, []
    take = session.take
    session.take = lambda frame: (seen.extend(m.decode_commands(frame.body)), take(frame))
    return seen


def step(host, a, b, counter):
    for index, name in enumerate(NAMES):
        host.launch(name, *((a, b) if index % 2 else (b, a)), counter if index == 7 else index)
    host.read(a, (0, 4))


@pytest.mark.parametrize("size", [KIB, 128 * KIB])
def test_a_repeat_is_its_slot_and_the_value_that_changed(pool, size):
    host = pool()
    a, b = host.create(size), host.create(size)
    for counter in range(3):
        step(host, a, b, counter)
    seen, records = requests_of(host), len(host.engine.lineage.log)
    step(host, a, b, 99)
    assert seen == [m.Repeat(0, {}, {7: (99).to_bytes(4, "little")}), m.Read(a.id, (0, 4))]
    assert [type(each) for each in host.engine.lineage.log[records:]].count(Task) == 1
    assert host.verify()


def test_buffers_that_swap_or_are_made_anew_match_by_their_role(pool):
    host = pool()
    a, b = host.create(KIB), host.create(KIB)
    for _ in range(2):
        step(host, a, b, 0)
    seen = requests_of(host)
    for counter in range(4):
        host.release(b)
        a, b = host.create(KIB), a
        step(host, a, b, counter)
    assert [type(each) for each in seen] == [m.Free, m.Allocate, m.Repeat, m.Read] * 4
    assert host.verify()


def test_one_buffer_in_two_roles_is_another_step(pool):
    host = pool()
    a, b = host.create(KIB), host.create(KIB)
    for out, source in [(a, b), (a, b), (a, a), (a, a), (b, a), (b, b)]:
        host.launch("accumulate", out, source)
        host.launch("scale", source, out)
        host.read(source)
    assert host.verify()


def test_a_loop_that_never_waits_repeats_too(pool):
    host = pool()
    a, b = host.create(KIB), host.create(KIB)
    seen = requests_of(host)
    for _ in range(200):
        for name in ("total", "scale", "blur", "blur", "blur", "masked", "accumulate"):
            host.launch(name, a, b)
    host.world.sleep(0)
    assert sum(isinstance(each, m.Step) for each in seen) == 1
    assert sum(isinstance(each, m.Repeat) for each in seen) == 38
    assert host.verify()


def test_a_write_ends_a_step_only_if_the_step_uses_that_buffer(pool):
    host = pool()
    a, b, other = (host.create(KIB) for _ in range(3))
    host.launch("scale", a, b)
    host.write(other, (0, 4), b"abcd")
    assert len(host.engine.step.commands) == 1
    host.launch("accumulate", a, other)
    host.write(other, (0, 4), b"efgh")
    assert not host.engine.step.commands
    host.launch("accumulate", a, other)
    assert host.verify()


def test_more_steps_than_slots_take_turns(pool):
    host = pool(analyst=False, checked=False)
    buffers = [host.create(64 * n) for n in range(1, SLOTS + 9)]
    chance = Random(0)
    for counter in range(4):
        for buffer in chance.sample(buffers, len(buffers)):
            host.launch("accumulate", buffer, buffer, counter)
            host.read(buffer, (0, 4), wait=False)
    assert host.verify()


def test_a_steps_commands_finish_one_by_one(pool):
    host = pool(device=kernels.device(1e-3))
    a, b = host.create(KIB), host.create(KIB)
    first, second, third = (host.launch("accumulate", a, b) for _ in range(3))
    host.world.finish(second)
    assert (first.status, third.status) == (0, None)
    host.world.machines[0].crash()
    assert host.verify()


def test_a_lost_input_fails_only_the_commands_that_need_it(pool):
    host = pool()
    lost, source, doomed, sound = (host.create(KIB) for _ in range(4))
    host.world.finish(host.launch("fatal", lost, lost))
    tickets = [host.launch("scale", doomed, lost), host.launch("scale", sound, source)]
    reading = host.read(sound)
    assert [ticket.status for ticket in tickets] == [cl.OUT_OF_RESOURCES, 0]
    assert (reading.status, reading.got) == (0, reading.expected)


def test_check_notices_bytes_that_nobody_holds(pool):
    host = pool()
    a = host.create(KIB)
    host.world.finish(host.launch("accumulate", a, a))
    a.disown(1)
    with pytest.raises(AssertionError, match="nobody holds"):
        host.engine.check()


def test_every_state_can_be_reached_and_only_refusal_is_final():
    reached = {State.STARTING} | {state for row in TRANSITIONS.values() for state in row.values()}
    assert reached == set(State) == set(TRANSITIONS)
    assert [state for state, row in TRANSITIONS.items() if Cause.REFUSED not in row] == [
        State.REFUSED
    ]
