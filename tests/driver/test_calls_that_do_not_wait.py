"""Through a host, a call whose shape has succeeded returns at once. No program may be the worse."""

import os
import signal
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

from outboard.cl import constants as c
from tests.driver.opencl import fails


@pytest.fixture
def front():
    return "host"


@contextmanager
def stopped(api):
    """A call that waited for the host would now hang."""
    (host,) = [
        each
        for each in psutil.process_iter(["cmdline", "environ"])
        if "outboard.driver.hosting.main" in (each.info["cmdline"] or ())
        and each.info["environ"]["OUTBOARD_HOME"] == api.home
    ]
    os.kill(host.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(host.pid, signal.SIGCONT)


def test_a_step_that_has_run_before_waits_for_nothing(api, add):
    result = np.int32([0])

    def step(buffer, scratch, n):
        api.EnqueueWriteBuffer(api.queue, scratch, False, 0, 4, np.int32([n]))
        first = add(buffer, n)
        second = add(scratch, n, waits=[first])
        api.EnqueueReadBuffer(api.queue, scratch, False, 0, 4, result)
        api.RetainCommandQueue(api.queue)
        api.ReleaseCommandQueue(api.queue)
        api.ReleaseEvent(first)
        api.Flush(api.queue)
        assert api.number("MemObject", scratch, c.MEM_SIZE) == 4
        return second

    scratch, new = api.buffer([0]), api.buffer([100])
    step(api.buffer([0]), scratch, 1)
    with stopped(api):
        events = [step(new, scratch, n) for n in range(10)]
    api.WaitForEvents(events)
    assert api.read(new) == [145] and result == 18
    assert {api.status(event) for event in events} == {c.COMPLETE}


def test_a_write_takes_what_an_earlier_read_has_yet_to_deliver(api):
    source, target, passing = api.buffer([1]), api.buffer([0]), np.int32([0])

    def relay():
        api.EnqueueReadBuffer(api.queue, source, False, 0, 4, passing)
        api.EnqueueWriteBuffer(api.queue, target, False, 0, 4, passing)

    relay()
    api.EnqueueWriteBuffer(api.queue, source, True, 0, 4, np.int32([7]))
    with stopped(api):
        relay()
    assert api.read(target) == [7]


def test_a_shape_ends_with_its_objects(api, add):
    buffer = api.buffer([0])
    for _ in range(2):
        event = add(buffer, 1)
        api.ReleaseEvent(api.EnqueueMarkerWithWaitList(api.queue, [event]))
        api.EnqueueCopyBuffer(api.queue, buffer, other := api.buffer([0]), 0, 0, 4)
    api.Finish(api.queue)
    api.ReleaseEvent(event)
    api.ReleaseMemObject(other)
    with fails(c.INVALID_EVENT_WAIT_LIST):
        api.EnqueueMarkerWithWaitList(api.queue, [event])
    with fails(c.INVALID_EVENT_WAIT_LIST):
        api.EnqueueMarkerWithWaitList(api.queue, [api.queue])
    with fails(c.INVALID_MEM_OBJECT):
        api.EnqueueCopyBuffer(api.queue, buffer, other, 0, 0, 4)
    with fails(c.INVALID_MEM_OBJECT):
        api.set(add.kernel, other)


def test_a_launch_that_fails_even_so_is_a_command_that_has_failed(api, add):
    buffer = api.buffer([0])
    add(buffer, 1)
    api.Finish(api.queue)
    api.ReleaseMemObject(buffer)
    event = api.launch(add.kernel, 1)
    with fails(c.INVALID_KERNEL_ARGS):
        api.Finish(api.queue)
    assert api.status(event) == c.INVALID_KERNEL_ARGS


def test_counts_are_exact_when_asked_for(api):
    buffer = api.buffer([0])
    for count in (2, 3):
        api.RetainMemObject(buffer)
        assert api.number("MemObject", buffer, c.MEM_REFERENCE_COUNT) == count
    api.RetainMemObject(buffer)
    for _ in range(3):
        api.ReleaseMemObject(buffer)
    assert api.number("MemObject", buffer, c.MEM_REFERENCE_COUNT) == 1


def test_more_objects_than_the_shim_can_know(api):
    events = [api.EnqueueMarkerWithWaitList(api.queue, []) for _ in range(100)]
    for event in events:
        api.RetainEvent(event)
    later = [api.EnqueueMarkerWithWaitList(api.queue, []) for _ in range(20_000)]
    assert len({*events, *later}) == 20_100
    assert {api.number("Event", event, c.EVENT_REFERENCE_COUNT) for event in events} == {2}
