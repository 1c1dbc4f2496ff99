"""No exception may cross the API, or leave a command unfinished: each becomes an error code."""

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.config.say import say


def error_code(error: Exception) -> int:
    if isinstance(error, CLError):
        return error.code
    if isinstance(error, MemoryError | OverflowError):
        return cl.OUT_OF_HOST_MEMORY
    place, trace = "", error.__traceback__
    while trace:
        place = f" at {trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}"
        trace = trace.tb_next
    say(f"a call failed through a fault in Outboard: {error!r}{place}. Please report it.")
    return cl.OUT_OF_RESOURCES
