"""Where the shim meets Python: the handlers, and what a fork and an exit do to the driver."""

import atexit
import gc
import os
from types import TracebackType

from outboard.cl import constants as cl
from outboard.cl import signatures
from outboard.cl.errors import CLError
from outboard.config.say import say
from outboard.driver import api, callbacks, lock
from outboard.driver.objects import base, device, transfer
from outboard.driver.pool import pool


def attach(platform: int, table: str, embedded: bool) -> tuple[object, ...]:
    """The handlers by slot, `explain` and `leave`. Racing threads may each call this."""
    if table != signatures.TABLE:
        raise ImportError("its Outboard is not the version that registered the driver")
    lock.acquire()
    try:
        if not device.device.handle:
            device.device.join(platform)
            os.register_at_fork(
                before=lock.acquire, after_in_parent=lock.release, after_in_child=_forget
            )
            if embedded:
                gc.freeze()
            else:
                atexit.register(_LastAtExit().arm)
    finally:
        lock.release()
    return tuple(api.handlers.get(name) for name, _, _ in signatures.rows()), explain, leave


def explain(call: str, error: Exception, trace: TracebackType | None) -> int:
    """The error code for an exception that reached the API's edge."""
    if isinstance(error, CLError):
        return error.code
    if isinstance(error, MemoryError | OverflowError):
        return cl.OUT_OF_HOST_MEMORY
    place = call
    while trace:
        place = f"{trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}"
        trace = trace.tb_next
    say(f"{call} met a fault in Outboard: {error!r} at {place}. Please report it.")
    return cl.OUT_OF_RESOURCES


def leave() -> None:
    lock.acquire()
    try:
        callbacks.stop()
        pool.close()
    finally:
        lock.release()


class _LastAtExit:
    """Leaves after all of the program's `atexit` functions, which may still use OpenCL.

    `atexit` lets go of its functions only once they have all run.
    """

    armed = False

    def arm(self) -> None:
        self.armed = True

    def __del__(self) -> None:
        if self.armed:
            leave()


def _forget() -> None:
    """In a forked child the sessions are still the parent's, so every old object is void."""
    base.forget()
    transfer.forget()
    callbacks.forget()
    pool.forget()
    lock.release()
