"""A pool in which `auto` has reason to use both members, on a machine where they are alike.

One member's worker is paused until the other, the leader, has run a launch. From then on the leader
is a weak device: it is paused for most of the time, whenever it has run more launches.
"""

import contextlib
import ctypes
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from benchmarks.harness import Rig
from conformance.launches import launches

_RUNNING, _PAUSED = 0.001, 0.04
_LOOK_SECONDS = 0.1
_SET_CHILD_SUBREAPER = 36


@contextlib.contextmanager
def handicap(rig: Rig, journals: Path, *, server_leads: bool) -> Iterator[None]:
    """For the one run that writes its journal in `journals`."""
    # A local worker is started as an orphan. Adopting it tells it from any other program's.
    _adopt_orphans(True)
    ended = threading.Event()
    thread = threading.Thread(target=_follow, args=(rig, journals, server_leads, ended))
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        _adopt_orphans(False)


def _adopt_orphans(adopting: bool) -> None:
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(adopting))


def _follow(rig: Rig, journals: Path, server_leads: bool, ended: threading.Event) -> None:
    def lead() -> int:
        ran = launches(journals)
        return ran.remote - ran.local if server_leads else ran.local - ran.remote

    leader, other = (_server_workers, _local_workers)[:: 1 if server_leads else -1]
    while not (lead() > 0 or ended.is_set()):
        _each(psutil.Process.suspend, other(rig))
        ended.wait(_PAUSED)
    _each(psutil.Process.resume, other(rig))
    while not ended.is_set():
        if lead() > 0:
            _slow(leader(rig), _LOOK_SECONDS)
        else:
            ended.wait(_LOOK_SECONDS)


def _server_workers(rig: Rig) -> list[psutil.Process]:
    return rig.processes()[1:]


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
            _each(act, workers)
            time.sleep(lasting)


def _each(act: Callable[[psutil.Process], None], processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            act(process)
