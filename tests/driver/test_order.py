"""When commands run, when they complete, and who is told."""

import threading
from queue import SimpleQueue

import numpy as np
import pytest

from outboard.cl import constants as c
from outboard.config.limits import CHUNK_BYTES
from outboard.driver.pool import pool
from tests.driver.opencl import Callback, EventCallback, fails
from tests.machines import until

pytestmark = pytest.mark.both_fronts

FAILED_DEPENDENCY = c.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST


def test_a_blocking_write_waits_for_what_it_depends_on(api):
    gate, buffer = api.user_event(), api.buffer([0])
    marker = api.EnqueueMarkerWithWaitList(api.queue, [gate])
    threading.Timer(0.05, api.SetUserEventStatus, (gate, c.COMPLETE)).start()
    api.EnqueueWriteBuffer(api.queue, buffer, True, 0, 4, np.int32([7]))
    assert api.status(marker) == c.COMPLETE


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_waiting_threads_each_return_when_their_own_event_ends(api, add, order):
    gates, returned = [api.user_event() for _ in order], SimpleQueue()

    def wait(index, event):
        api.WaitForEvents([event])
        returned.put(index)

    for index, gate in enumerate(gates):
        event = add(api.buffer([0]), 1, waits=[gate], queue=api.new_queue())
        threading.Thread(target=wait, args=(index, event), daemon=True).start()
    for index in order:
        assert returned.empty()
        api.SetUserEventStatus(gates[index], c.COMPLETE)
        assert returned.get(timeout=20) == index


def test_a_write_takes_its_bytes_when_its_turn_comes_and_never_after(api):
    gate, buffer, values = api.user_event(), api.buffer([0]), np.int32([1])
    write = api.EnqueueWriteBuffer(api.queue, buffer, False, 0, 4, values, [gate])
    values[0] = 2
    api.SetUserEventStatus(gate, c.COMPLETE)
    api.WaitForEvents([write])
    values[0] = 3
    assert api.read(buffer) == [2]


def test_a_write_sends_what_an_earlier_read_brings(api, add):
    first, second, staging = api.buffer([1]), api.buffer([0]), np.int32([0])
    for _ in range(5):
        add(first, 1)
        api.EnqueueReadBuffer(api.queue, first, False, 0, 4, staging)
        api.EnqueueWriteBuffer(api.queue, second, False, 0, 4, staging)
        add(second, 100)
    assert api.read(second) == [106]


@pytest.mark.parametrize("count", [1, CHUNK_BYTES])
def test_the_later_of_two_reads_into_one_place_wins(api, add, count):
    far, near, values = api.buffer([0] * count), api.buffer([9] * count), np.empty(count, np.int32)
    add(far, 1)
    api.EnqueueReadBuffer(api.queue, far, False, 0, values.nbytes, values)
    api.EnqueueReadBuffer(api.queue, near, True, 0, values.nbytes, values)
    assert (values == 9).all()


def test_polling_makes_progress_and_a_status_only_goes_down(api, add):
    event = add(api.buffer([0]), 1)
    seen = [api.status(event)]
    while seen[-1] != c.COMPLETE:
        seen.append(api.status(event))
    assert seen == sorted(seen, reverse=True)


def test_a_released_queue_still_runs_its_commands(api, add):
    queue, buffer = api.new_queue(), api.buffer([0])
    event = add(buffer, 5, queue=queue)
    api.ReleaseCommandQueue(queue)
    api.WaitForEvents([event])
    assert api.read(buffer) == [5]


def test_a_marker_waits_for_earlier_commands_and_only_a_barrier_holds_later_ones(api, add):
    queue = api.new_queue(c.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
    gate, held, free = api.user_event(), api.buffer([0]), api.buffer([0])
    add(held, 1, waits=[gate], queue=queue)
    marker = api.EnqueueMarkerWithWaitList(queue, [])
    api.WaitForEvents([add(free, 1, queue=queue)])
    api.EnqueueBarrier(queue)
    last = add(free, 10, queue=queue)
    assert api.read(free) == [1]
    assert api.status(marker) == api.status(last) == c.QUEUED

    api.SetUserEventStatus(gate, c.COMPLETE)
    api.Finish(queue)
    assert (api.read(held), api.read(free), api.status(marker)) == ([1], [11], c.COMPLETE)


def test_a_long_chain_behind_a_user_event_runs(api, add):
    gate, buffer = api.user_event(), api.buffer([0])
    add(buffer, 1, waits=[gate])
    for _ in range(3000):
        api.EnqueueNDRangeKernel(api.queue, add.kernel, 1, None, [1], None)
    api.SetUserEventStatus(gate, c.COMPLETE)
    assert api.read(buffer) == [3001]


def test_a_failed_user_event_fails_its_waiters_and_no_others(api, add):
    gate, buffer = api.user_event(), api.buffer([0])
    waiter = add(buffer, 1, waits=[gate])
    api.SetUserEventStatus(gate, -77)
    with fails(c.INVALID_OPERATION):
        api.SetUserEventStatus(gate, c.COMPLETE)
    with fails(FAILED_DEPENDENCY):
        api.WaitForEvents([waiter])
    with fails(FAILED_DEPENDENCY):
        api.EnqueueWriteBuffer(api.queue, buffer, True, 0, 4, np.int32([9]), [gate])
    assert (api.status(gate), api.status(waiter)) == (-77, FAILED_DEPENDENCY)
    assert api.read(buffer) == [0]


@pytest.mark.parametrize(("outcome", "told"), [(c.COMPLETE, c.COMPLETE), (-1, FAILED_DEPENDENCY)])
def test_a_callback_has_its_own_thread_a_live_event_and_the_whole_api(api, add, outcome, told):
    gate, buffer, calls = api.user_event(), api.buffer([0]), SimpleQueue()

    @EventCallback
    def callback(event, status, data):
        add(buffer, 10)
        api.Flush(api.queue)
        calls.put((status, api.status(event), data, threading.get_ident()))

    event = api.EnqueueMarkerWithWaitList(api.queue, [gate])
    api.SetEventCallback(event, c.COMPLETE, callback, 42)
    api.ReleaseEvent(event)
    api.SetUserEventStatus(gate, outcome)
    *seen, thread = calls.get(timeout=20)
    assert seen == [told, told, 42]
    assert thread != threading.get_ident()
    assert api.read(buffer) == [10]


def test_profiling_stamps_are_in_order(api, add):
    queue, buffer = api.new_queue(c.QUEUE_PROFILING_ENABLE), api.buffer([0] * 4096)
    events = [add(buffer, 1, 4096, queue=queue) for _ in range(3)]
    events.append(api.EnqueueReadBuffer(queue, buffer, True, 0, 4, np.int32([0]), []))
    names = range(c.PROFILING_COMMAND_QUEUED, c.PROFILING_COMMAND_COMPLETE + 1)
    stamps = [[api.number("EventProfiling", event, name) for name in names] for event in events]
    assert all(own == sorted(own) for own in stamps)
    assert all(own[3] > own[2] for own in stamps[:3])
    running = [stamp for own in stamps for stamp in own[2:4]]
    assert running == sorted(running)


def test_only_a_finished_profiled_command_has_stamps(api, add):
    gate = api.user_event()
    unfinished = api.EnqueueMarkerWithWaitList(api.new_queue(c.QUEUE_PROFILING_ENABLE), [gate])
    for event in (unfinished, gate, api.EnqueueMarkerWithWaitList(api.queue, [])):
        with fails(c.PROFILING_INFO_NOT_AVAILABLE):
            api.GetEventProfilingInfo(event, c.PROFILING_COMMAND_END)
    api.SetUserEventStatus(gate, c.COMPLETE)


def test_printf_is_out_when_its_event_completes(api, capfd):
    kernel = api.CreateKernel(api.program('kernel void k() { printf("%d apples\\n", 3); }'), "k")
    api.WaitForEvents([api.launch(kernel, 1)])
    assert capfd.readouterr().out == "3 apples\n"


def test_a_null_global_size_succeeds_after_its_dependencies(api, add):
    buffer, gate = api.buffer([1]), api.user_event()
    api.set(add.kernel, buffer, np.int32(5))
    event = api.EnqueueNDRangeKernel(api.queue, add.kernel, 2, None, None, None, [gate])
    assert api.status(event) > c.COMPLETE
    api.SetUserEventStatus(gate, c.COMPLETE)
    api.WaitForEvents([event])
    assert api.read(buffer) == [1]


def test_launches_with_no_event_hold_their_buffers_and_keep_their_order(api, add):
    buffers, calls = [api.buffer([n]) for n in range(3)], SimpleQueue()
    destructor = Callback(lambda _, data: calls.put(data))
    api.SetMemObjectDestructorCallback(buffers[2], destructor, 7)
    for turn in range(300):
        api.set(add.kernel, buffers[turn % 3], np.int32(turn))
        api.EnqueueNDRangeKernel(api.queue, add.kernel, 1, None, [1], None)
    api.EnqueueCopyBuffer(api.queue, buffers[2], buffers[1], 0, 0, 4)
    api.ReleaseMemObject(buffers[2])
    expected = [[sum(range(0, 300, 3))], [2 + sum(range(2, 300, 3))]]
    assert [api.read(buffer) for buffer in buffers[:2]] == expected
    assert calls.get(timeout=20) == 7


@pytest.mark.embedded
def test_releasing_a_queue_that_is_still_held_sends_nothing(api, add, monkeypatch):
    flushes = []
    monkeypatch.setattr(pool, "flush", lambda: flushes.append(True))
    api.RetainCommandQueue(api.queue)
    event = add(api.buffer([1]), 1)
    api.ReleaseCommandQueue(api.queue)
    assert not flushes
    until(lambda: api.status(event) == c.COMPLETE)  # The pump sends it all the same.
    flushes.clear()
    api.ReleaseCommandQueue(api.queue)
    assert flushes
