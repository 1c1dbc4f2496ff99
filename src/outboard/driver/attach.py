"""Where the shim meets Python: the handlers, and what a fork and an exit do to the driver."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from types import TracebackType

from outboard.cl import signatures
from outboard.driver import api, callbacks, lock
from outboard.driver.faults import error_code
from outboard.driver.objects import base, device, sharing, transfer
from outboard.driver.objects.context import contexts
from outboard.driver.pool import pool
from outboard.driver.warming import Warming
from outboard.protocol.shim import PROTOCOL, TO_HOST

_ANSWERING = ("outboard.driver", "outboard.cl.")

_warming: Warming | None = None


def attach(platform: int, protocol: int, embedded: bool, name: str) -> tuple[object, ...]:
    """The handlers by slot, what makes an exception a code, and `leave`.

    Threads that race to start the driver may each call this.
    """
    global _warming
    if protocol != PROTOCOL:
        raise ImportError("its Outboard is not the version that registered the driver")
    lock.acquire()
    try:
        if not device.device.handle:
            device.device.join(platform)
            _warming = Warming(name)
            os.register_at_fork(
                before=lock.acquire, after_in_parent=lock.release, after_in_child=_forget
            )
            if embedded:
                # This interpreter is ours, and the driver makes next to no cycles.
                gc.freeze()
                gc.set_threshold(100_000)
            else:
                atexit.register(_LastAtExit().arm)
    finally:
        lock.release()
    return tuple(api.handlers.get(name) for name, _, _ in signatures.rows()), _explain, leave


def _explain(error: Exception, trace: TracebackType | None) -> int:
    global _warming
    # As when it has closed the driver's descriptors, or Python will start no more threads.
    if isinstance(error, OSError | RuntimeError) and not contexts:
        _warming = None
        return TO_HOST
    return error_code(error.with_traceback(trace))


def leave(last: int) -> None:
    """A C program calls this as its exit begins, and again `last`, after its own exit handlers."""
    callbacks.drain(last=bool(last))
    if not last:
        return
    lock.acquire()
    try:
        device.device.close()
        with suppress(OSError):  # The program may have closed the driver's descriptors.
            pool.close()
        if _warming and pool.descriptions:
            _warming.leave()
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
            leave(True)
            # Python empties the modules that it lists, and destructors have yet to make queries.
            for name in [name for name in sys.modules if name.startswith(_ANSWERING)]:
                del sys.modules[name]


def _forget() -> None:
    """In a forked child the sessions are still the parent's, so every old object is void."""
    base.forget()
    transfer.forget()
    sharing.forget()
    callbacks.forget()
    pool.forget()
    lock.release()
