"""No exception may cross the API, or leave a command unfinished: each becomes an error code."""

import errno
from functools import cache

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.config.say import say

_IMPOSSIBLE = {
    errno.EBADF: "the program closed the driver's descriptors, so OpenCL calls fail from now on.",
    errno.EMFILE: "the driver needs more descriptors than `ulimit -n` allows. Raise that limit.",
    errno.EFBIG: "the driver needs more shared memory than `ulimit -f` allows. Raise that limit.",
}

say_once = cache(say)


def error_code(error: Exception) -> int:
    if isinstance(error, CLError):
        return error.code
    if isinstance(error, MemoryError | OverflowError):
        return cl.OUT_OF_HOST_MEMORY
    if isinstance(error, OSError) and error.errno in _IMPOSSIBLE:
        say_once(_IMPOSSIBLE[error.errno])
        return cl.OUT_OF_RESOURCES
    place, trace = "", error.__traceback__
    while trace:
        place = f" at {trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}"
        trace = trace.tb_next
    say(f"a call failed through a fault in Outboard: {error!r}{place}. Please report it.")
    return cl.OUT_OF_RESOURCES
