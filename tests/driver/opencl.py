"""OpenCL's C API through ctypes, with nothing in between to check or mend a call."""

import ctypes
import struct
from contextlib import contextmanager
from ctypes import byref, c_int32, c_size_t, c_uint32, c_uint64, c_void_p

import numpy as np
import pytest

from outboard.cl import constants as c
from outboard.cl import signatures
from outboard.cl.errors import CLError

EventCallback = ctypes.CFUNCTYPE(None, c_void_p, c_int32, c_void_p)
Callback = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)

KINDS = {name[2:]: kinds for name, kinds, _ in signatures.rows()}
SCALARS = {"uint": c_uint32, "int": c_int32, "bits": c_uint64, "size": c_size_t}
ADD = "kernel void add(global int *a, int n) { a[get_global_id(0)] += n; }"


@contextmanager
def fails(code):
    with pytest.raises(CLError) as caught:
        yield
    assert str(caught.value) == str(CLError(code))


def words(*values):
    return (c_size_t * len(values))(*values)


def _pointer(value):
    if isinstance(value, np.ndarray):
        return c_void_p(value.ctypes.data)
    return c_void_p(value) if isinstance(value, int) else value


class OpenCL:
    """`api.Finish(queue)` calls clFinish, and raises CLError if that fails.

    A call returns its handle or its answer. A command whose wait list and event are left out has
    none; with only the event left out, the call returns one.
    """

    def __init__(self, library="libOpenCL.so.1", loader=ctypes.CDLL):
        self.library = loader(str(library))
        platform, device = words(0), words(0)
        self.GetPlatformIDs(1, platform, None)
        self.GetDeviceIDs(platform[0], c.DEVICE_TYPE_ALL, 1, device, None)
        self.platform, self.device = platform[0], device[0]
        self.context = self.CreateContext(None, [self.device], None, None)
        self.queue = self.new_queue()

    def __getattr__(self, name):
        return lambda *arguments: self._call(name, list(arguments))

    def _call(self, name, arguments):
        kinds = KINDS[name]
        inputs = [kind for kind in kinds if not kind.startswith(("status", "answer"))]
        event = words(0)
        arguments += {0: [], 1: [event], 2: [[], None]}[len(inputs) - len(arguments)]
        passed = []
        for kind, value in zip(inputs, arguments, strict=True):
            if kind in SCALARS:
                passed.append(SCALARS[kind](value))
            elif kind == "list":
                passed += [len(value), words(*value) if value else None]
            elif kind in ("triple", "range"):
                passed.append(value and words(*value))
            elif kind == "value":
                null = isinstance(value, int)
                passed += [c_size_t(value), None] if null else [c_size_t(len(value)), value]
            else:
                passed.append(value.encode() if isinstance(value, str) else _pointer(value))
        function = getattr(self.library, f"cl{name}")
        status, result = c_int32(), None
        if kinds[-1].startswith("status"):
            function.restype = c_void_p
            result = function(*passed, byref(status))
        elif kinds[-1].startswith("answer"):
            size, answer = c_size_t(), ctypes.create_string_buffer(1 << 16)
            status.value = function(*passed, c_size_t(len(answer)), answer, byref(size))
            result = answer.raw[: size.value]
        else:
            status.value = function(*passed)
        if status.value:
            error = CLError(status.value)
            error.handle = result
            raise error
        return (result, event[0]) if result and event[0] else result or event[0] or result

    def number(self, noun, *arguments):
        return int.from_bytes(self._call(f"Get{noun}Info", list(arguments)), "little", signed=True)

    def status(self, event):
        return self.number("Event", event, c.EVENT_COMMAND_EXECUTION_STATUS)

    def new_queue(self, flags=0):
        return self.CreateCommandQueue(self.context, self.device, flags)

    def user_event(self):
        return self.CreateUserEvent(self.context)

    def buffer(self, values, flags=c.MEM_COPY_HOST_PTR):
        values = np.asarray(values, np.int32)
        return self.CreateBuffer(self.context, flags, values.nbytes, values)

    def read(self, buffer, queue=None):
        values = np.empty(self.number("MemObject", buffer, c.MEM_SIZE) // 4, np.int32)
        self.EnqueueReadBuffer(queue or self.queue, buffer, True, 0, values.nbytes, values)
        return values.tolist()

    def source(self, text):
        held = ctypes.create_string_buffer(text.encode())
        return self.CreateProgramWithSource(self.context, [ctypes.addressof(held)], None)

    def program(self, text, options=None):
        program = self.source(text)
        self.BuildProgram(program, [], options, None, None)
        return program

    def set(self, kernel, *arguments):
        """A Python int is a handle; numpy's scalars are values."""
        for index, value in enumerate(arguments):
            packed = struct.pack("P", value) if isinstance(value, int) else value.tobytes()
            self.SetKernelArg(kernel, index, packed)

    def launch(self, kernel, size, waits=(), queue=None):
        return self.EnqueueNDRangeKernel(queue or self.queue, kernel, 1, None, [size], None, waits)

    def result(self, program, name="k"):
        """The one int that a kernel stores."""
        kernel, out = self.CreateKernel(program, name), self.buffer([0])
        self.set(kernel, out)
        self.launch(kernel, 1)
        return self.read(out)[0]
