"""A pool in which `auto` has reason to use both members, on a machine where they are alike.

The link carries nothing until the local device has run a launch. From then on the local device is
a weak one: its worker is paused for most of the time, until the server has done its share.
"""

import contextlib
import ctypes
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.harness import Rig
from conformance.launches import Launches, launches

_RUNNING, _PAUSED = 0.001, 0.04
_LOOK_SECONDS = 0.1
_SET_CHILD_SUBREAPER = 36


@contextlib.contextmanager
def handicap(rig: Rig, journals: Path) -> Iterator[None]:
    """For the one run that writes its journal in `journals`."""
    # A local worker is started as an orphan. Adopting it tells it from any other program's.
    _adopt_orphans(True)
    ended = threading.Event()
    rig.link.stall()
    thread = threading.Thread(target=_follow, args=(rig, journals, ended))
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        rig.link.stall(0)
        _adopt_orphans(False)


def _adopt_orphans(adopting: bool) -> None:
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(adopting))


def _follow(rig: Rig, journals: Path, ended: threading.Event) -> None:
    seen = Launches()
    while not ended.is_set():
        if seen.local > seen.remote:
            rig.link.stall(0)
            _slow(_local_workers(rig), _LOOK_SECONDS)
        else:
            ended.wait(_LOOK_SECONDS)
        seen = launches(journals)


def _local_workers(rig: Rig) -> list[psutil.Process]:
    found = []
    for process in set(psutil.Process().children(recursive=True)) - set(rig.processes()):
        with contextlib.suppress(psutil.NoSuchProcess):
            if "outboard.worker.main" in " ".join(process.cmdline()):
                found.append(process)
    return found


def _slow(workers: list[psutil.Process], seconds: float) -> None:
    for _ in range(round(seconds / (_RUNNING + _PAUSED))):
        for act, lasting in ((psutil.Process.suspend, _PAUSED), (psutil.Process.resume, _RUNNING)):
            for worker in workers:
                with contextlib.suppress(psutil.NoSuchProcess):
                    act(worker)
            time.sleep(lasting)
