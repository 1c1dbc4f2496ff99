"""The one lock over the driver's objects and the engine.

The garbage collector is off while it is held. Otherwise a collection in the middle of a call could
run one of the program's destructors, which would call back into a driver that is half-way through
a change.
"""

import gc
from _thread import allocate_lock
from collections.abc import Callable

_lock = allocate_lock()
_collecting = False


def acquire() -> None:
    global _collecting
    _lock.acquire()
    _collecting = gc.isenabled()
    gc.disable()


def release() -> None:
    if _collecting:
        gc.enable()
    _lock.release()


def locked(function: Callable[..., object]) -> Callable[..., object]:
    """`function` between `acquire` and `release`, written out because every call passes here."""

    def call(*arguments: object) -> object:
        global _collecting
        _lock.acquire()
        if _collecting := gc.isenabled():
            gc.disable()
        try:
            return function(*arguments)
        finally:
            if _collecting:
                gc.enable()
            _lock.release()

    return call
