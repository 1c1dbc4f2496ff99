"""A process that has loaded all that a host, a worker and a courier need, and forks them.

It never serves a program itself, so each program has a pool of its own, as new as any.
"""

import gc
import os
import select
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from outboard.config import settings
from outboard.config.say import UserError
from outboard.driver import prespawn
from outboard.driver.hosting import session
from outboard.driver.hosting.main import raise_limits
from outboard.transport import spawn
from outboard.transport.preloading import preload_codecs
from outboard.worker import icd_scan

_REST_SECONDS = 0.1
"""The next worker waits this long, so as not to slow the program that has just come."""

_PLANNING = ("outboard.driver.costs", "outboard.transport.client_session", prespawn.COURIER)
_WORKING = ("outboard.worker.drivers", "outboard.worker.pinning", "outboard.worker.session")


def serve(
    listener: socket.socket,
    admit: Callable[[socket.socket], bool],
    patience: float | None,
    retire: Callable[[], None] | None = None,
) -> None:
    """Forks a host for each program that is admitted, until none has come for `patience`.

    With `retire`, the programs are this user's, and a host calls it if its own turns out long.
    """
    raise_limits()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    rest = 0.0
    while True:
        if not select.select([listener], [], [], rest)[0]:
            _start_worker()
        connection = _accept(listener, admit, patience)
        if connection is None:
            return
        with connection, suppress(OSError):
            if not os.fork():
                listener.close()
                _host(connection, retire)
        prespawn.abandon()
        rest = _REST_SECONDS


def _accept(
    listener: socket.socket, admit: Callable[[socket.socket], bool], patience: float | None
) -> socket.socket | None:
    while select.select([listener], [], [], patience)[0]:
        with suppress(OSError), listener.accept()[0] as connection:
            if admit(connection):
                return connection.dup()
    return None


def _host(connection: socket.socket, retire: Callable[[], None] | None) -> NoReturn:
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        _start_worker()
        session.serve(connection, own=bool(retire), greeted=_start_courier, long=retire)
    finally:
        os._exit(0)


def load() -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # A process with threads cannot safely fork.
    for name in (*_PLANNING, prespawn.WORKER):
        import_module(name)
    preload_codecs()
    # A vendor's own libOpenCL.so must be loaded before pyopencl, and only in a worker.
    device = settings.load().device
    if icd_scan.fingerprint(device) and icd_scan.registered() and not icd_scan.is_path(device):
        for name in _WORKING:
            with suppress(ImportError):  # A worker will say so.
                import_module(name)
    gc.freeze()


def _start_worker() -> None:
    with suppress(UserError, OSError):
        chosen = settings.load()
        if chosen.policy != "remote" and icd_scan.fingerprint(chosen.device):
            prespawn.fork(prespawn.WORKER, *prespawn.choosing(chosen.device))


def _start_courier() -> None:
    """It dials only once the program has a pool, so a warm host costs a server nothing."""
    with suppress(UserError):
        if settings.load().policy != "local":
            prespawn.fork(prespawn.COURIER, spawn.AHEAD)
