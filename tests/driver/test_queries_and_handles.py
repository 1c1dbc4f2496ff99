"""Queries, absent features, bad handles, and what is left after release."""

import ctypes
import itertools

import numpy as np
import pytest

from outboard.cl import constants as c
from outboard.cl import signatures
from outboard.cl.errors import CLError
from outboard.driver import api as handlers
from outboard.driver import description
from outboard.driver.objects import base
from outboard.driver.pool import pool
from outboard.protocol.messages import Description
from tests.driver.opencl import fails, words

pytestmark = pytest.mark.both_fronts

HANDLED = [(name[2:], kinds) for name, kinds, fixed in signatures.rows() if kinds and not fixed]
ZEROS = {"list": [], "triple": None, "range": None, "string": None}


def test_every_row_has_its_handler():
    assert set(handlers.handlers) == {f"cl{name}" for name, _ in HANDLED}


def test_a_query_gives_its_true_size_and_refuses_a_short_buffer(api):
    def ask(room, value):
        size = ctypes.c_size_t()
        device, room = ctypes.c_void_p(api.device), ctypes.c_size_t(room)
        code = api.library.clGetDeviceInfo(device, c.DEVICE_NAME, room, value, ctypes.byref(size))
        return code, size.value

    name = ctypes.create_string_buffer(b"-" * 12)
    assert ask(1, None) == (0, 9)
    assert (ask(8, name)[0], name.raw) == (c.INVALID_VALUE, b"-" * 12 + b"\0")
    assert (ask(12, name), name.raw) == ((0, 9), b"Outboard\0---\0")


def test_the_one_device_has_its_members_type_and_is_the_default(api):
    for kind in (c.DEVICE_TYPE_CPU, c.DEVICE_TYPE_DEFAULT):
        found = words(0, 0)
        api.GetDeviceIDs(api.platform, kind, 2, found, None)
        assert list(found) == [api.device, 0]
    with fails(c.DEVICE_NOT_FOUND):
        api.GetDeviceIDs(api.platform, c.DEVICE_TYPE_GPU, 2, found, None)


def test_an_absent_feature_answers_its_queries_and_refuses_its_calls(api):
    for question in (c.DEVICE_SVM_CAPABILITIES, c.DEVICE_PIPE_SUPPORT, c.DEVICE_IL_VERSION):
        assert set(api.GetDeviceInfo(api.device, question)) == {0}
    with fails(c.INVALID_OPERATION):
        api.CreatePipe(api.context, 0, 4, 4, None)
    with fails(c.INVALID_OPERATION):
        api.CreateProgramWithIL(api.context, b"spirv", 5)
    with fails(c.INVALID_QUEUE_PROPERTIES):
        on_device = np.uint64([c.QUEUE_PROPERTIES, c.QUEUE_ON_DEVICE | 1, 0])
        api.CreateCommandQueueWithProperties(api.context, api.device, on_device)


def test_a_wild_or_stale_handle_is_an_error_in_every_call(api, capfd):
    stale = api.buffer([0])
    api.ReleaseMemObject(stale)
    for (name, kinds), handle in itertools.product(HANDLED, (0xDEAD0, stale)):
        inputs = [kind for kind in kinds[1:] if not kind.startswith(("status", "answer"))]
        rest = [ZEROS.get(kind, 0) for kind in inputs]
        if name.startswith("CreateContext"):
            arguments = [words(c.CONTEXT_PLATFORM, handle, 0), *rest]
        else:
            arguments = [[handle] if kinds[0] == "list" else handle, *rest]
        nouns = "PLATFORM|DEVICE|CONTEXT|COMMAND_QUEUE|MEM_OBJECT|SAMPLER|PROGRAM|KERNEL|EVENT"
        with pytest.raises(CLError, match=f"CL_INVALID_({nouns})$"):
            getattr(api, name)(*arguments)
    assert capfd.readouterr().err == ""


def test_objects_of_two_contexts_do_not_mix(api):
    other = api.CreateContext(None, [api.device], None, None)
    with fails(c.INVALID_CONTEXT):
        api.read(api.CreateBuffer(other, 0, 4, None))
    with fails(c.INVALID_CONTEXT):
        api.EnqueueMarkerWithWaitList(api.queue, [api.CreateUserEvent(other)])


@pytest.mark.parametrize(("offset", "size"), [(0, 9), (8, 1), (-1, 2), (1, -1)])
def test_a_transfer_must_lie_in_its_buffer(api, offset, size):
    with fails(c.INVALID_VALUE):
        api.EnqueueReadBuffer(api.queue, api.buffer([0, 0]), True, offset, size, np.empty(4))


@pytest.mark.parametrize("size", [0, -1])
def test_a_buffer_must_have_a_possible_size(api, size):
    with fails(c.INVALID_BUFFER_SIZE):
        api.CreateBuffer(api.context, 0, size, None)


@pytest.mark.embedded
def test_released_objects_leave_nothing_behind(api):
    def counts():
        return [*map(len, base._tables), len(pool.engine.directory.buffers)]

    before = counts()
    for _ in range(300):
        queue, kernel = api.new_queue(), api.CreateKernel(api.add_program, "add")
        buffer = api.buffer([0] * 8)
        api.set(kernel, buffer, np.int32(1))
        event = api.launch(kernel, 8, queue=queue)
        api.ReleaseMemObject(buffer)
        api.ReleaseKernel(kernel)
        api.ReleaseCommandQueue(queue)
        api.WaitForEvents([event])
        api.ReleaseEvent(event)
    assert counts() == before


@pytest.mark.embedded
def test_a_pool_promises_the_least_limits_and_the_best_memory(api):
    (real,) = pool.descriptions
    phone = {"GLOBAL_MEM_SIZE": 1 << 20, "MAX_WORK_GROUP_SIZE": 64, "NAME": "phone"}
    phone |= {"EXTENSIONS": "cl_khr_byte_addressable_store cl_khr_gl_sharing"}
    members = [Description(real.info | phone, real.formats[:1]), real]
    merged = description.merge_info(members, sole_server=False)
    assert (merged["NAME"], merged["MAX_WORK_GROUP_SIZE"]) == ("Outboard", 64)
    assert merged["GLOBAL_MEM_SIZE"] == real.info["GLOBAL_MEM_SIZE"]
    assert merged["EXTENSIONS"] == "cl_khr_byte_addressable_store cl_khr_fp64"
    assert list(description.merge_formats(members).values()) == [[real.formats[0][2:]]]
    assert description.merge_info(members[:1], sole_server=True)["NAME"] == "phone"
