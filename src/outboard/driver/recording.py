"""Recording a process's journal, for `outboard run` or for the folder that OUTBOARD_JOURNAL names.

The program's threads only append records to a list. A thread of its own empties that list, so
memory stays bounded, and a program that is killed loses no more than its last moment.
"""

import _thread
import contextlib
import os
import struct
import time
from collections.abc import Callable

from outboard.config.say import say
from outboard.driver import lock
from outboard.driver.progress import Progress
from outboard.engine.engine import Engine
from outboard.engine.journal import Began, Ended, Journal, Record, Waited
from outboard.protocol.messages import encode
from outboard.transport import telemetry

Wait = Callable[[Callable[[], bool]], None]

_PERIOD = 0.1
_LAST_SECONDS = 2.0
_ARRAY = struct.Struct(">BI")
_ARRAY_32 = 0xDD


class _File:
    """A `Journal` that grows in place, and is whole after each write."""

    def __init__(self, path: str, members: list[str]) -> None:
        self._file = open(path, "wb", buffering=0)  # noqa: SIM115
        self._count = 0
        self._count_at = self._file.write(encode(Journal(members, []))[:-1])
        self._file.write(_ARRAY.pack(_ARRAY_32, 0))

    def write(self, records: list[Record]) -> None:
        with contextlib.suppress(OSError):
            self._file.write(b"".join(map(encode, records)))
            self._count += len(records)
            os.pwrite(self._file.fileno(), _ARRAY.pack(_ARRAY_32, self._count), self._count_at)

    def drain(self, seconds: float) -> None:
        pass

    def close(self) -> None:
        self._file.close()


class Recording:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._servers = [member for member in engine.members if member.remote]
        self._sinks = _sinks([member.name for member in engine.members])
        self._writing = _thread.allocate_lock()
        self._progress = Progress()
        self._blocked = False
        self._records: list[Record] = [Began(engine.now(), [m.remote for m in engine.members])]
        engine.output.journal = self._records
        _thread.start_new_thread(self._tend, ())

    def timed(self, wait: Wait) -> Callable[[Callable[[], bool], int], None]:
        """`wait`, leaving a record each time."""
        note, now, servers = self._records.append, self._engine.now, self._servers
        progress, step = self._progress, self._engine.step

        def timed_wait(done: Callable[[], bool], command: int = 0) -> None:
            distant = False
            for server in servers:
                if not server.idle or step.commands:
                    distant = True
            began = now()
            self._blocked = True
            wait(done)
            self._blocked = False
            if progress.shown:
                progress.show("")
            note(Waited(began, now(), command, distant))

        return timed_wait

    def close(self) -> None:
        self._records.append(Ended(self._engine.now()))
        self._write(_LAST_SECONDS)

    def forget(self) -> None:
        for sink in self._sinks:
            sink.close()

    def _tend(self) -> None:
        on_terminal = "OUTBOARD_TAP" in os.environ and os.isatty(2)
        while True:
            time.sleep(_PERIOD)
            if on_terminal and self._blocked:
                self._show_progress()
            else:
                self._progress.follow(0, 0, 0)
            self._write(_PERIOD)

    def _show_progress(self) -> None:
        servers = self._servers
        lock.acquire()
        try:
            done = sum(each.uploaded + each.downloaded - each.in_flight for each in servers)
            left = sum(each.in_flight + each.queued for each in servers if each.in_flight)
            text = self._progress.follow(self._engine.now(), done, left)
            self._progress.show(text if self._blocked else "")
        finally:
            lock.release()

    def _write(self, patience: float) -> None:
        with self._writing:
            batch = self._records[:]
            del self._records[: len(batch)]  # Other threads only ever append.
            for sink in self._sinks:
                if batch:
                    sink.write(batch)
                sink.drain(patience)


def _sinks(members: list[str]) -> list[telemetry.Telemetry | _File]:
    sinks: list[telemetry.Telemetry | _File] = []
    if listener := telemetry.connect(members):
        sinks.append(listener)
    if folder := os.environ.get("OUTBOARD_JOURNAL"):
        try:
            sinks.append(_File(os.path.join(folder, f"{os.getpid()}.journal"), members))
        except OSError as error:
            say(f"cannot keep a journal in {folder}: {error.strerror}. Check OUTBOARD_JOURNAL.")
    return sinks
