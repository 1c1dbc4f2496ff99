import struct

import pytest

from outboard.cl import constants as c
from outboard.protocol import messages as m
from outboard.protocol.steps import SLOTS
from tests.worker.peer import Peer, launch

ADD = "kernel void add(global int *a, int n) { *a += n; }"


def number(value):
    return struct.pack("i", value)


def test_a_repeat_takes_new_values_and_buffers_and_keeps_them(worker):
    built, (a, b, other) = worker.build(ADD), (worker.buffer(4) for _ in range(3))
    whole = (0, 0, 0)
    commands = (
        launch(built, "add", a, number(1)),
        m.Copy(a.buffer, b.buffer, whole, whole, (4, 1, 1)),
        launch(built, "add", b, number(10)),
    )
    assert worker.run(m.Step(3, commands), m.Repeat(3), count=6) == []
    assert (worker.read(a), worker.read(b)) == (number(2), number(12))
    assert worker.run(m.Repeat(3, {1: other.buffer}, {0: number(5)}), m.Repeat(3), count=6) == []
    assert [worker.read(each) for each in (a, b, other)] == [number(12), number(12), number(22)]


def test_a_repeat_never_uses_a_buffer_that_has_been_freed(worker):
    built, a = worker.build(ADD), worker.buffer(4)
    assert worker.run(m.Step(0, (launch(built, "add", a, number(1)),)), m.Repeat(0)) == []
    (failed,) = worker.run(m.Free(a.buffer), m.Repeat(0))
    assert failed.status == c.INVALID_MEM_OBJECT
    assert worker.run(m.Allocate(a.buffer, 8), m.Repeat(0)) == []
    assert worker.read(a) == number(1)


def times(worker, repeat):
    worker.send(repeat)
    replies = [reply for frame in worker.frames() for reply in m.decode_replies(frame.body)]
    return [time for reply in replies if isinstance(reply, m.Done) for time in reply.nanoseconds]


@pytest.mark.parametrize("timed", [False, True])
def test_a_quick_launch_that_turns_slow_is_timed_at_once_or_the_next_time(worker, timed):
    built = worker.build("kernel void spin(volatile global int *a, int n) { while (n--) ++*a; }")
    a = worker.buffer(4)
    assert worker.run(m.Step(5, (launch(built, "spin", a, number(1)),))) == []
    while times(worker, m.Repeat(5)) != times(worker, m.Repeat(5)):
        pass  # Until one has been given the last one's time.
    slow = m.Repeat(5, {}, {0: number(50_000_000)}, timed)
    (first,), (second,) = times(worker, slow), times(worker, slow)
    assert (first if timed else second) > 5_000_000


@pytest.mark.parametrize(
    "bad", [m.Repeat(1), m.Repeat(0, {0: 1}), m.Repeat(0, {}, {0: b"x"}), m.Step(SLOTS, ())]
)
def test_a_step_that_makes_no_sense_ends_the_session(bad):
    with Peer() as worker:
        (lost,) = worker.run(m.Step(0, ()), bad)
    assert lost.cause == "refused" and "slot" in lost.reason
