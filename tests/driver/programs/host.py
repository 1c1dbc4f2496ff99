"""A Python program that does awkward things around its OpenCL calls. Its argument says which."""

import _thread
import atexit
import ctypes
import gc
import os
import queue
import signal
import sys
import threading
import time

import numpy as np

from outboard.cl import constants as c
from tests.driver.opencl import ADD, EventCallback, OpenCL, fails


def adder(api):
    kernel, buffer = api.CreateKernel(api.program(ADD), "add"), api.buffer([0])
    api.set(kernel, buffer, np.int32(1))
    return kernel, buffer


def interrupted_while_waiting():
    api = OpenCL()
    gate, values = api.user_event(), np.int32([0])

    def interrupt():
        os.kill(os.getpid(), signal.SIGINT)
        threading.Timer(0.1, api.SetUserEventStatus, (gate, c.COMPLETE)).start()

    buffer = api.buffer([7])
    threading.Timer(0.1, interrupt).start()
    try:
        api.EnqueueReadBuffer(api.queue, buffer, True, 0, 4, values, [gate])
    except KeyboardInterrupt:
        print(values[0], *api.read(buffer))


def interrupted_at_any_moment():
    api = OpenCL()
    kernel, buffer = adder(api)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    api.launch(kernel, 1)
    api.read(buffer)
    for attempt in range(100):
        try:
            signal.setitimer(signal.ITIMER_REAL, (1 + attempt) * 1e-5)
            while True:
                api.launch(kernel, 1)
        except KeyboardInterrupt:
            pass
    (before,) = api.read(buffer)
    api.launch(kernel, 1)
    print(api.read(buffer)[0] - before)


def collected_during_calls():
    api = OpenCL(loader=ctypes.PyDLL)  # It calls with the GIL held.
    kernel, buffer = adder(api)

    class Garbage:
        def __init__(self):
            self.cycle, self.buffer = self, api.buffer([0])

        def __del__(self):
            api.ReleaseMemObject(self.buffer)

    gc.set_threshold(3, 1, 1)
    for _ in range(200):
        Garbage()
        api.launch(kernel, 1)
    print(*api.read(buffer))


def unwinding():
    import pyopencl

    context = pyopencl.create_some_context(interactive=False)
    try:
        [pyopencl.Buffer(context, 0, 4), 1 / 0]
    except ZeroDivisionError:
        print("kept")


def exiting():
    global survivors
    atexit.register(lambda: print(pyopencl.array.arange(queue, 3, dtype=np.int32).get()))
    import pyopencl.array

    queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
    buffer = pyopencl.Buffer(queue.context, 0, 4)
    unread = pyopencl.enqueue_copy(queue, np.int32([0]), buffer, is_blocking=False)
    survivors = unread, pyopencl.enqueue_map_buffer(queue, buffer, c.MAP_READ, 0, 1, np.int32)


def asking_in_teardown():
    import pyopencl

    class Asker:
        def __del__(self, write=os.write):
            write(1, b"%d\n" % self.buffer.size)

    sys.asker = Asker()  # `sys` is the last module to be emptied.
    sys.asker.buffer = pyopencl.Buffer(pyopencl.create_some_context(interactive=False), 0, 12)


def calling_back():
    global callback
    api = OpenCL()
    event = api.user_event()
    callback = EventCallback(lambda *_: time.sleep(0.05) or print(api.status(event)))
    api.SetEventCallback(event, c.COMPLETE, callback, None)
    api.SetUserEventStatus(event, c.COMPLETE)


def _as_exit_begins(function):
    def refuse(*_):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    def refuse_threads():  # As Python 3.12 does.
        for module in (_thread, sys.modules.get("outboard.driver.callbacks")):
            if module:
                module.start_new_thread = refuse

    atexit.register(function)
    atexit.register(refuse_threads)


def _call_back(api):
    called, event = threading.Event(), api.user_event()
    callback = EventCallback(lambda *_: called.set())
    api.SetEventCallback(event, c.COMPLETE, callback, None)
    api.SetUserEventStatus(event, c.COMPLETE)
    print(called.wait(30), *api.read(api.buffer([5])))


def first_context_at_exit():
    ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(1, bytes(8), None)
    _as_exit_begins(lambda: _call_back(OpenCL()))


def first_callback_at_exit():
    api = OpenCL()
    _as_exit_begins(lambda: _call_back(api))


def losing_the_pump():
    api = OpenCL()
    kernel, _ = adder(api)
    called = queue.SimpleQueue()
    callback = EventCallback(lambda event, status, data: called.put(status))
    event = api.launch(kernel, 1, [api.user_event()])
    api.SetEventCallback(event, c.COMPLETE, callback, None)
    sys.modules["outboard.driver.pool"].pool._pump._sleep = None
    api.launch(kernel, 1, queue=api.new_queue())
    print(called.get())
    with fails(c.OUT_OF_RESOURCES):
        api.Finish(api.queue)


def forking():
    api = OpenCL()
    kernel, buffer = adder(api)
    api.launch(kernel, 1)
    if not os.fork():
        api = OpenCL()
        sys.exit(api.read(api.buffer([5]))[0])
    print(os.waitstatus_to_exitcode(os.wait()[1]), *api.read(buffer))


globals()[sys.argv[1]]()
