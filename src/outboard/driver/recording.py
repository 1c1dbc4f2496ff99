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

from outboard.config.debug import debug, debugging
from outboard.config.say import say
from outboard.driver import lock
from outboard.driver.progress import Progress
from outboard.engine.engine import Engine
from outboard.engine.journal import ROOM, START, Began, Blocked, Ended, Journal, Record, Waited
from outboard.engine.member import Member
from outboard.protocol.messages import encode
from outboard.transport import telemetry
from outboard.transport.files import aside

Wait = Callable[[Callable[[], bool]], None]

_ANEW = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_PERIOD = 0.1
_LAST_SECONDS = 2.0
_ARRAY = struct.Struct(">BI")
_ARRAY_32 = 0xDD


class _File:
    """A `Journal` that grows in place, and is whole after each write."""

    def __init__(self, path: str, members: list[str]) -> None:
        self._file = open(aside(os.open(path, _ANEW, 0o666)), "wb", buffering=0)  # noqa: SIM115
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


class _Log:
    """The debug log's share of the journal."""

    def __init__(self, members: list[str]) -> None:
        debug("driver", f"members: {dict(enumerate(members))}")

    def write(self, records: list[Record]) -> None:
        for record in records:
            debug("driver", repr(record))

    def drain(self, seconds: float) -> None:
        pass

    def close(self) -> None:
        pass


class Recording:
    @staticmethod
    def is_wanted() -> bool:
        return debugging() or any(map(os.environ.get, ("OUTBOARD_TELEMETRY", "OUTBOARD_JOURNAL")))

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._servers = [member for member in engine.members if member.remote]
        self._sinks = _sinks([member.name for member in engine.members])
        self._writing = _thread.allocate_lock()
        self._progress = Progress()
        self._blocked = 0
        """How many threads are waiting."""
        self._since = 0.0
        """When the part of their waiting that has no record yet began."""
        self._distant = False
        self._records: list[Record] = [Began(engine.now(), [m.remote for m in engine.members])]
        engine.output.journal = self._records
        _thread.start_new_thread(self._run_in_background, ())

    def timed(self, wait: Wait) -> Callable[[Callable[[], bool], int], None]:
        """`wait`, leaving a record each time."""
        note, now, servers = self._records.append, self._engine.now, self._servers
        progress = self._progress

        def timed_wait(done: Callable[[], bool], call: int = START) -> None:
            def watching() -> bool:
                if done():
                    return True
                for server in servers:
                    if server.running or server.downloads or (call == ROOM and server.outbox):
                        self._distant = True
                return False

            if not self._blocked:
                self._since = now()
            self._blocked += 1
            try:
                wait(watching)
            finally:
                self._blocked -= 1
                if progress.shown:
                    progress.show("")
                began, self._since = self._since, now()
                note(Waited(began, self._since, call, self._distant))
                self._distant = False

        return timed_wait

    def close(self) -> None:
        self._records.append(Ended(self._engine.now()))
        self._write(_LAST_SECONDS)

    def forget(self) -> None:
        for sink in self._sinks:
            sink.close()

    def _run_in_background(self) -> None:
        on_terminal = "OUTBOARD_TELEMETRY" in os.environ
        while True:
            time.sleep(_PERIOD)
            if self._blocked:
                self._look(on_terminal)
            else:
                self._progress.follow(0, 0, 0)
            self._write(_PERIOD)

    def _look(self, on_terminal: bool) -> None:
        """Say what a wait is for while it lasts, since the program may never see its end."""
        lock.acquire()
        try:
            if self._blocked:
                blocked = _obstacle(self._engine, self._since)
                self._records.append(blocked)
                if on_terminal:
                    self._show_progress(blocked)
        finally:
            lock.release()

    def _show_progress(self, blocked: Blocked) -> None:
        servers, progress = self._servers, self._progress
        done = sum(each.uploaded + each.downloaded - each.in_flight for each in servers)
        left = sum(each.in_flight + each.queued for each in servers if each.in_flight)
        text = progress.follow(blocked.at, done, left)
        if blocked.doing == "building" and blocked.member is not None:
            text = progress.building(blocked.at, self._engine.members[blocked.member].name)
        progress.show(text)

    def _write(self, patience: float) -> None:
        with self._writing:
            batch = self._records[:]
            del self._records[: len(batch)]  # Other threads only ever append.
            for sink in self._sinks:
                if batch:
                    sink.write(batch)
                sink.drain(patience)


def _obstacle(engine: Engine, began: float) -> Blocked:
    now, members = engine.now(), engine.members
    for member in members:
        if member.running or member.downloads or member.outbox:
            if not member.ready:
                return Blocked(began, now, "joining", member.index)
            if _is_running(member):
                return Blocked(began, now, "running", member.index)
            return Blocked(began, now, "building" if member.building else "moving", member.index)
    for member in members:
        if member.building and member.ready:
            return Blocked(began, now, "building", member.index)
    for member in members:
        if not (member.ready or member.gone):
            return Blocked(began, now, "joining", member.index)
    return Blocked(began, now, "analysing" if engine.backlog else "")


def _is_running(member: Member) -> bool:
    """Whether its oldest command that has not ended is a launch, or too small to matter."""
    if not member.running:
        return False
    run = member.running[0]
    return run.first + run.ended == member.done + 1 or not (member.building or member.in_flight)


def _sinks(members: list[str]) -> list[telemetry.Telemetry | _File | _Log]:
    sinks: list[telemetry.Telemetry | _File | _Log] = [_Log(members)] if debugging() else []
    if listener := telemetry.connect(members):
        sinks.append(listener)
    if folder := os.environ.get("OUTBOARD_JOURNAL"):
        try:
            sinks.append(_File(os.path.join(folder, f"{os.getpid()}.journal"), members))
        except OSError as error:
            say(f"cannot keep a journal in {folder}: {error.strerror}. Check OUTBOARD_JOURNAL.")
    return sinks
