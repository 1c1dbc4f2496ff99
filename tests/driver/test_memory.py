"""Buffers, sub-buffers, rectangles, maps and images."""

import ctypes
import struct
from queue import SimpleQueue

import numpy as np
import pytest

from outboard.cl import constants as c
from tests.driver.opencl import Callback, fails, words

pytestmark = pytest.mark.both_fronts


def ints_at(address, count):
    return np.ctypeslib.as_array((ctypes.c_int32 * count).from_address(address))


def sub_buffer(api, parent, origin, size, flags=0):
    return api.CreateSubBuffer(parent, flags, c.BUFFER_CREATE_TYPE_REGION, words(origin, size))


def image(api, kind, width, height=0, layers=0, flags=0, pixels=None, pitches=(0, 0), buffer=0):
    descriptor = struct.pack(
        "INNNNNNIIP", kind, width, height, layers, layers, *pitches, 0, 0, buffer
    )
    image_format = struct.pack("II", c.RGBA, c.UNSIGNED_INT8)
    return api.CreateImage(api.context, flags, image_format, descriptor, pixels)


@pytest.fixture
def alignment(api):
    return api.number("Device", api.device, c.DEVICE_MEM_BASE_ADDR_ALIGN) // 8


def test_a_buffer_outlives_its_release_and_destructors_run_newest_first(api, add):
    parent, gate, calls = api.buffer([1, 2]), api.user_event(), SimpleQueue()
    destructor = Callback(lambda _, data: calls.put(data))
    for data in (1, 2):
        api.SetMemObjectDestructorCallback(parent, destructor, data)
    child, values = sub_buffer(api, parent, 0, 4), np.int32([0])
    api.ReleaseMemObject(parent)
    add(child, 10, waits=[gate])
    api.EnqueueReadBuffer(api.queue, child, False, 0, 4, values)
    api.ReleaseMemObject(child)
    assert api.number("MemObject", parent, c.MEM_SIZE) == 8
    assert calls.empty()

    api.SetUserEventStatus(gate, c.COMPLETE)
    assert [calls.get(timeout=20), calls.get(timeout=20), values[0]] == [2, 1, 11]
    with fails(c.INVALID_MEM_OBJECT):
        api.RetainMemObject(parent)


def test_copy_host_ptr_copies_before_it_returns(api):
    values = np.int32([1, 2])
    buffer = api.buffer(values)
    values[:] = 0
    assert api.read(buffer) == [1, 2]


def test_a_map_of_use_host_ptr_is_that_memory_up_to_date(api, add):
    values = np.int32([1, 2])
    buffer = api.buffer(values, c.MEM_USE_HOST_PTR)
    add(buffer, 10, 2)
    address = api.EnqueueMapBuffer(api.queue, buffer, True, c.MAP_READ, 4, 4)
    assert (address, values[1]) == (values.ctypes.data + 4, 12)


@pytest.mark.parametrize(
    ("flags", "written", "expected"),
    [(c.MAP_WRITE, [7], [7, 12, 13]), (c.MAP_WRITE_INVALIDATE_REGION, [7, 8], [7, 8, 13])],
)
def test_unmapping_keeps_what_the_program_did_not_write(api, add, flags, written, expected):
    buffer = api.buffer([1, 2, 3])
    add(buffer, 10, 3)
    address = api.EnqueueMapBuffer(api.queue, buffer, True, flags, 0, 8)
    ints_at(address, len(written))[:] = written
    api.EnqueueUnmapMemObject(api.queue, buffer, address)
    assert api.read(buffer) == expected
    with fails(c.INVALID_VALUE):
        api.EnqueueUnmapMemObject(api.queue, buffer, address)


def test_unmapping_a_map_that_failed_loses_nothing(api):
    buffer, gate = api.buffer([5]), api.user_event()
    address, _ = api.EnqueueMapBuffer(api.queue, buffer, False, c.MAP_WRITE, 0, 4, [gate])
    api.SetUserEventStatus(gate, -1)
    api.EnqueueUnmapMemObject(api.queue, buffer, address)
    assert api.read(buffer) == [5]


def test_sub_buffers_share_their_parents_bytes_and_do_not_nest(api, add, alignment):
    parent = api.buffer([0] * (alignment // 2))
    child = sub_buffer(api, parent, alignment, 8)
    add(child, 3, 2)
    assert np.flatnonzero(api.read(parent)).tolist() == [alignment // 4, alignment // 4 + 1]
    with fails(c.INVALID_MEM_OBJECT):
        sub_buffer(api, child, 0, 4)
    with fails(c.MISALIGNED_SUB_BUFFER_OFFSET):
        sub_buffer(api, parent, alignment // 2, 4)
    with fails(c.MEM_COPY_OVERLAP):
        api.EnqueueCopyBuffer(api.queue, parent, child, alignment + 4, 0, 8)


def test_a_sub_buffer_cannot_widen_its_parents_access(api):
    parent = api.buffer([0], c.MEM_COPY_HOST_PTR | c.MEM_READ_ONLY | c.MEM_HOST_READ_ONLY)
    for flags in (c.MEM_READ_WRITE, c.MEM_WRITE_ONLY, c.MEM_HOST_WRITE_ONLY):
        with fails(c.INVALID_VALUE):
            sub_buffer(api, parent, 0, 4, flags)
    with fails(c.INVALID_OPERATION):
        api.EnqueueWriteBuffer(api.queue, sub_buffer(api, parent, 0, 4), True, 0, 4, np.int32([1]))


def test_rectangles_move_their_own_bytes_and_no_others(api):
    grid = np.arange(3 * 4 * 5, dtype=np.int32).reshape(3, 4, 5)
    first, second, seen = (
        api.buffer(grid * 0),
        api.buffer(grid * 0),
        np.full((2, 3, 4), -1, np.int32),
    )
    region, pitches = (8, 2, 2), (20, 80)
    write = (first, False, (4, 0, 0), (12, 1, 1), region, *pitches, *pitches, grid)
    api.EnqueueWriteBufferRect(api.queue, *write)
    api.EnqueueCopyBufferRect(api.queue, first, second, (4, 0, 0), (0, 2, 1), region, *pitches * 2)
    read = (second, True, (0, 2, 1), (4, 1, 0), region, *pitches, 16, 48, seen)
    api.EnqueueReadBufferRect(api.queue, *read)
    expected = np.full_like(seen, -1)
    expected[:, 1:, 1:3] = grid[1:, 1:3, 3:]
    assert (seen == expected).all()
    assert np.count_nonzero(api.read(second)) == 8


def test_a_kernel_sees_an_image_that_was_padded_filled_and_mapped(api):
    padded = np.arange(3 * 6, dtype=np.int32).reshape(3, 6)
    picture = image(api, c.MEM_OBJECT_IMAGE2D, 4, 3, 0, c.MEM_COPY_HOST_PTR, padded, (24, 0))
    api.EnqueueFillImage(api.queue, picture, np.uint32([999, 0, 0, 0]), (1, 1, 0), (2, 2, 1))
    pitch = words(0)
    place = (0, 1, 0), (1, 2, 1)
    address = api.EnqueueMapImage(api.queue, picture, True, c.MAP_WRITE, *place, pitch, None)
    ints_at(address + pitch[0], 1)[0] += 100
    api.EnqueueUnmapMemObject(api.queue, picture, address)

    program = api.program("""kernel void k(read_only image2d_t in, sampler_t s, global int *out) {
        int i = get_global_id(0); out[i] = read_imageui(in, s, (int2)(i % 4, i / 4)).x; }""")
    kernel, out = api.CreateKernel(program, "k"), api.buffer([0] * 12)
    sampler = api.CreateSampler(api.context, False, c.ADDRESS_CLAMP, c.FILTER_NEAREST)
    api.set(kernel, picture, sampler, out)
    api.launch(kernel, 12)
    assert api.read(out) == [0, 1, 2, 3, 6, 255, 255, 9, 112, 255, 255, 15]


def test_the_slice_pitch_separates_the_layers_of_a_1d_array(api):
    layers = image(api, c.MEM_OBJECT_IMAGE1D_ARRAY, 2, layers=2)
    whole, out = ((0, 0, 0), (2, 2, 1)), api.buffer([0] * 4)
    api.EnqueueWriteImage(api.queue, layers, True, *whole, 0, 12, np.int32([1, 2, -1, 3, 4]))
    api.EnqueueCopyImageToBuffer(api.queue, layers, out, *whole, 0)
    assert api.read(out) == [1, 2, 3, 4]


def test_an_image_over_a_buffer_shares_its_bytes(api):
    buffer = api.buffer([1, 2, 3])
    line = image(api, c.MEM_OBJECT_IMAGE1D_BUFFER, 3, buffer=buffer)
    api.EnqueueFillImage(api.queue, line, np.uint32([9, 0, 0, 0]), (1, 0, 0), (1, 1, 1))
    assert api.read(buffer) == [1, 9, 3]


@pytest.mark.parametrize(
    ("origin", "region"), [((0, 0, 0), (5, 1, 1)), ((0, 0, 1), (1, 1, 1)), ((0, 0, 0), (1, 0, 1))]
)
def test_a_region_must_lie_in_its_image(api, origin, region):
    picture = image(api, c.MEM_OBJECT_IMAGE2D, 4, 3)
    with fails(c.INVALID_VALUE):
        api.EnqueueReadImage(api.queue, picture, True, origin, region, 0, 0, np.empty(64))


@pytest.mark.parametrize("flags", [c.MEM_READ_ONLY, c.MEM_READ_ONLY | c.MEM_HOST_READ_ONLY])
def test_a_kernels_writes_to_a_read_only_buffer_are_kept(api, add, flags):
    buffer = api.buffer([1, 2, 3], flags | c.MEM_COPY_HOST_PTR)
    add(buffer, 10, size=2)
    add(sub_buffer(api, buffer, 0, 4), 100)
    assert api.read(buffer) == [111, 12, 3]
