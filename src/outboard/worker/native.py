"""pyopencl's compiled layer.

Its Python layer adds a second compiler cache, generated argument setters and numpy to each call,
and a worker wants none of them.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from pyopencl import _cl

from outboard.cl.errors import CLError, error_name
from outboard.protocol.messages import Range

Native = Any
"""An object of the real driver: a device, queue, buffer, program, kernel or event."""

native: Any = _cl


class Refusal(CLError):
    """A command fails, for a reason that the worker itself found."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(code)
        self.reason = reason


def link(context: Native, programs: list[Native], options: bytes) -> tuple[Native, int]:
    """clLinkProgram's program and status. pyopencl's own releases a failed program twice."""
    function = _entry_point("clLinkProgram")
    function.restype = pointer = ctypes.c_void_p
    inputs = (pointer * len(programs))(*(program.int_ptr for program in programs))
    status = ctypes.c_int()
    handle = function(
        pointer(context.int_ptr),
        *(0, None, options, len(programs), inputs, None, None),
        ctypes.byref(status),
    )
    return handle and native._Program.from_int_ptr(handle, False), status.value


def bare_launch(
    queue: Native, kernel: Native, offset: Range | None, size: Range, group: Range | None
) -> Callable[[], int]:
    """What enqueues a launch with no event, and gives its status. pyopencl always asks for one."""
    ranges = [each and (ctypes.c_size_t * len(size))(*each) for each in (offset, size, group)]
    handles = ctypes.c_void_p(queue.int_ptr), ctypes.c_void_p(kernel.int_ptr)
    function = _entry_point("clEnqueueNDRangeKernel")
    return partial(function, *handles, len(size), *ranges, 0, None, None)


def bare_read(queue: Native, buffer: Native, start: int, size: int, address: int) -> None:
    """Enqueue a read with no event."""
    pointer, count = ctypes.c_void_p, ctypes.c_size_t
    what = pointer(queue.int_ptr), pointer(buffer.int_ptr), 0, count(start), count(size)
    if status := _entry_point("clEnqueueReadBuffer")(*what, pointer(address), 0, None, None):
        raise Refusal(status, f"clEnqueueReadBuffer failed: {error_name(status)}")


def ask(
    function: str, handles: tuple[int, ...], query: int, *given: object, size: int = 0
) -> bytes | None:
    """The answer to a query that pyopencl does not know, or None if the driver refuses it."""
    arguments = (*map(ctypes.c_void_p, handles), query, *given)
    length = ctypes.c_size_t(size)
    if not size and _entry_point(function)(*arguments, length, None, ctypes.byref(length)):
        return None
    answer = ctypes.create_string_buffer(length.value)
    return None if _entry_point(function)(*arguments, length, answer, None) else answer.raw


@cache
def _entry_point(name: str) -> Any:
    """The same search as pyopencl's symbols had: a vendor's libOpenCL.so, then its own loader."""
    return getattr(ctypes.CDLL(None), name, None) or getattr(ctypes.CDLL(_cl.__file__), name)
