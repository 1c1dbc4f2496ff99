"""The thread that runs the program's callbacks, in order, with no lock held."""

from _thread import start_new_thread
from collections.abc import Callable
from queue import SimpleQueue

from outboard.driver import lock

_Call = Callable[[], None]

_due: SimpleQueue[tuple[_Call, _Call | None]] | None = None
_stopped = False


def post(callback: _Call, then: _Call | None = None) -> None:
    """Runs `callback` soon, and after it `then`, under the lock."""
    global _due
    if _due is None:
        _due = SimpleQueue()
        start_new_thread(_run, (_due,))
    _due.put((callback, then))


def stop() -> None:
    """The program is exiting, and what its callbacks use may be gone."""
    global _stopped
    _stopped = True


def forget() -> None:
    global _due
    _due = None


def _run(due: SimpleQueue[tuple[_Call, _Call | None]]) -> None:
    while True:
        callback, then = due.get()
        if _stopped:
            return
        callback()
        if then:
            lock.acquire()
            try:
                if not _stopped:
                    then()
            finally:
                lock.release()
