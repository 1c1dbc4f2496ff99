"""The thread that runs the program's callbacks, in order, with no lock held."""

from _thread import allocate_lock, start_new_thread
from collections.abc import Callable
from queue import SimpleQueue

from outboard.driver import lock

_Call = Callable[[], None]

_EXIT_SECONDS = 1.0
"""How long an exit waits for callbacks, which may be waiting for the program."""

_due: SimpleQueue[tuple[_Call, _Call | None]] | None = None
_stopped = False


def start() -> None:
    """Ahead of need, since Python 3.12 starts no thread once its `atexit` functions are running."""
    global _due
    if _due is None:
        due: SimpleQueue[tuple[_Call, _Call | None]] = SimpleQueue()
        start_new_thread(_run, (due,))
        _due = due


def post(callback: _Call, then: _Call | None = None) -> None:
    """Runs `callback` soon, and after it `then`, under the lock."""
    assert _due is not None
    _due.put((callback, then))


def drain(*, last: bool) -> None:
    """At exit, lets those that are due run. Call it without the lock.

    After the `last`, no more begin: Python kills a thread that calls it while it finalizes, and
    from inside a C++ callback that aborts the program.
    """
    if _due is None:
        return
    drained = allocate_lock()
    drained.acquire()

    def mark() -> None:
        global _stopped
        _stopped = last
        drained.release()

    post(mark)
    drained.acquire(timeout=_EXIT_SECONDS)


def forget() -> None:
    global _due
    _due = None


def _run(due: SimpleQueue[tuple[_Call, _Call | None]]) -> None:
    while not _stopped:
        callback, then = due.get()
        callback()
        if then:
            lock.acquire()
            try:
                then()
            finally:
                lock.release()
