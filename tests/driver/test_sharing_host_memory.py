"""Shown a CPU, a program may use `CL_MEM_USE_HOST_PTR` memory with no map, read or write."""

import mmap
from queue import SimpleQueue

import numpy as np
import pytest

from outboard.cl import constants as c
from tests.driver.opencl import Callback, EventCallback
from tests.driver.test_memory import image, sub_buffer

pytestmark = pytest.mark.both_fronts


def finishing(api, event):
    api.Finish(api.queue)


def waiting(api, event):
    api.WaitForEvents([event])


def polling(api, event):
    while api.status(event) > c.COMPLETE:
        pass


def reading_another(api, event):
    api.read(api.buffer([0]))


def being_called_back(api, event):
    calls = SimpleQueue()
    callback = EventCallback(lambda *_: calls.put(None))
    api.SetEventCallback(event, c.COMPLETE, callback, None)
    calls.get(timeout=20)


@pytest.mark.parametrize("size", [4, 1 << 20])
@pytest.mark.parametrize("wait", [finishing, waiting, polling, reading_another, being_called_back])
def test_each_side_sees_the_others_writes_after_any_wait(api, add, wait, size):
    values = np.zeros(size, np.int32)
    buffer = api.buffer(values, c.MEM_USE_HOST_PTR)
    for first in (1, 20):
        values[:] = first + np.arange(size)
        add(buffer, 3, size)
        wait(api, add(buffer, 4, size))
        assert np.array_equal(values, first + 7 + np.arange(size))


def test_a_command_takes_the_bytes_that_are_there_when_it_starts(api, add):
    values, gate = np.int32([1]), api.user_event()
    add(api.buffer(values, c.MEM_USE_HOST_PTR), 10, waits=[gate])
    values[0] = 2
    api.SetUserEventStatus(gate, c.COMPLETE)
    api.Finish(api.queue)
    assert values[0] == 12


def test_results_outlive_the_buffer_and_come_before_its_destructor(api, add):
    values, seen = np.int32([1]), SimpleQueue()
    buffer = api.buffer(values, c.MEM_USE_HOST_PTR)
    destructor = Callback(lambda *_: seen.put(int(values[0])))
    api.SetMemObjectDestructorCallback(buffer, destructor, None)
    add(buffer, 10)
    api.ReleaseMemObject(buffer)
    assert seen.get(timeout=20) == 11


def test_a_wait_leaves_mapped_bytes_alone(api, add):
    values = np.zeros(2048, np.int32)
    buffer = api.buffer(values, c.MEM_USE_HOST_PTR)
    low, high = (sub_buffer(api, buffer, origin, 4096) for origin in (0, 4096))
    address = api.EnqueueMapBuffer(api.queue, low, True, c.MAP_WRITE, 0, 4)
    add(high, 10)
    values[0] = 5
    api.Finish(api.queue)
    api.EnqueueUnmapMemObject(api.queue, low, address)
    assert api.read(buffer)[::1024] == [5, 10]


def test_memory_that_cannot_be_written_is_not(api, tmp_path):
    np.int32([7]).tofile(tmp_path / "constants")
    with (tmp_path / "constants").open("rb") as file:
        values = np.frombuffer(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ), np.int32)
    source, target = api.buffer(values, c.MEM_USE_HOST_PTR), api.buffer([0])
    api.EnqueueCopyBuffer(api.queue, source, target, 0, 0, 4)
    assert api.read(target) == [7]


def test_an_input_that_was_released_is_left_alone(api):
    values, target = np.int32([7]), api.buffer([0])
    source = api.buffer(values, c.MEM_USE_HOST_PTR)
    api.EnqueueCopyBuffer(api.queue, source, target, 0, 0, 4)
    api.ReleaseMemObject(source)
    values[0] = 8
    assert [*api.read(target), *values] == [7, 8]


def test_an_image_is_shared_row_by_row(api):
    pixels = np.int32([[1, -1], [2, -1]])
    flags = c.MEM_USE_HOST_PTR
    picture = image(api, c.MEM_OBJECT_IMAGE2D, 1, 2, flags=flags, pixels=pixels, pitches=(8, 0))
    pixels[0, 0] = 3
    api.EnqueueCopyImage(api.queue, picture, picture, [0, 0, 0], [0, 1, 0], [1, 1, 1])
    api.Finish(api.queue)
    assert pixels.tolist() == [[3, -1], [3, -1]]
