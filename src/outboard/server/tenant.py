"""All that one token has on a running server, and the limits that its sessions share."""

import itertools
import math
import os
import shutil
import ssl
import threading
import time
from functools import partial

from outboard.config import limits
from outboard.config.quotas import Quotas
from outboard.protocol.records import Hello, Refusal
from outboard.protocol.states import Server
from outboard.server import disk
from outboard.server.content import ContentCache
from outboard.server.crew import Crew
from outboard.server.log import log
from outboard.server.orphans import Orphans, memory_is_short
from outboard.server.session import Session
from outboard.server.status import SessionStatus
from outboard.server.tokens import Grant
from outboard.server.workers import Worker, WorkerSource, worker_folder

# Starting a spare takes a core for half a second, which a small machine's session would feel.
_SPARE_DELAY = 0.0 if len(os.sched_getaffinity(0)) > 2 else 5.0

_DISK_SECONDS = 1.0
_DISK_SHARE = 0.01
"""A folder is measured at most this often, and for at most this share of the time."""

_numbers = itertools.count(1)


class Tenant:
    def __init__(
        self, grant: Grant, workers: WorkerSource, quotas: Quotas, orphans: Orphans
    ) -> None:
        self.grant = grant
        self.content = ContentCache(grant.folder / "content", quotas.content_bytes)
        self._workers = workers
        self._quotas = quotas
        self._orphans = orphans
        self._lock = threading.Lock()
        self._sessions: dict[bytes, Session] = {}
        self._spare_at = self._disk_at = math.inf
        self._closing = False

    @property
    def cached(self) -> int:
        return self.content.held

    def admit(self, connection: ssl.SSLSocket, hello: Hello, client: str) -> Refusal | None:
        """Take the connection over, for a session that is new or known, or say why not."""
        if not hello.known and hello.session not in self._sessions and self._is_full():
            self._orphans.evict("place", self._owns)
        with self._lock:
            if session := self._sessions.get(hello.session):
                return None if session.offer(connection, hello, client) else Refusal("session")
            if hello.known or self._closing:
                return Refusal("session")
            if self._is_full():
                return Refusal("busy")
            name = f"session {next(_numbers)} of {self.grant.name}"
            try:
                crew = Crew(partial(self._take_worker, hello.device))
                make_room = self._orphans.make_room
                session = Session(name, hello, crew, self.content, self._quotas, make_room)
            except OSError as error:
                log(f"cannot start a worker: {error}.")
                raise
            log(f"{name} began, from {client}, on device {hello.device}")
            session.offer(connection, hello, client)
            self._sessions[hello.session] = session
            self._disk_at = min(self._disk_at, time.monotonic() + _DISK_SECONDS)
            threading.Thread(target=self._run, args=(hello.session, session), daemon=True).start()
        return None

    def monitor(self) -> list[SessionStatus]:
        """Enforce the limits on memory and disk, keep a spare worker, and report each session."""
        with self._lock:
            memory = {session: session.crew.memory() for session in self._sessions.values()}
            if time.monotonic() > self._spare_at:
                self.warm()
        self._limit_memory(memory)
        if time.monotonic() > self._disk_at:
            self._limit_disk()
        return [self._status(session, held) for session, held in memory.items()]

    def warm(self) -> None:
        """Have a spare worker ready for the next session."""
        self._spare_at = math.inf
        if not self._closing:
            try:
                self._workers.warm(self.grant.folder)
                self.grant.folder.touch()  # The next server warms the tokens used last.
            except OSError as error:
                log(f"cannot start a spare worker: {error}.")

    def close(self, *, revoked: bool) -> None:
        """Begin to end every session. `wait` finishes the job."""
        with self._lock:
            self._closing = True
            for session in self._sessions.values():
                if revoked:
                    session.stop("this token was revoked. Ask its operator for another.", "refused")
                else:
                    session.stop("the server was stopped. Run `outboard serve` there.", "link")
        self._workers.dismiss(self.grant.folder)

    def wait(self, *, revoked: bool) -> None:
        while self._sessions:
            time.sleep(0.01)
        self.content.close()
        if revoked:
            shutil.rmtree(self.grant.folder, ignore_errors=True)
        elif self._disk_at < math.inf:
            self._limit_disk()

    def _take_worker(self, device: int) -> Worker:
        self._spare_at = time.monotonic() + _SPARE_DELAY
        return self._workers.take(self.grant.folder, device)

    def _run(self, key: bytes, session: Session) -> None:
        try:
            with self._orphans.watching(session):
                session.run()
        finally:
            with self._lock:
                del self._sessions[key]
                self.warm()  # The core that this session had is free, whatever others remain.

    def _live(self) -> list[Session]:
        return [each for each in list(self._sessions.values()) if not each.released.is_set()]

    def _is_full(self) -> bool:
        return len(self._live()) >= self._quotas.token_sessions

    def _owns(self, session: Session) -> bool:
        return session in self._live()

    def _limit_memory(self, memory: dict[Session, int]) -> None:
        allowed = self._quotas.memory_bytes
        if sum(memory.values()) > allowed:
            if not self._orphans.evict("memory", self._owns):
                max(memory, key=memory.__getitem__).stop(
                    f"this token's sessions passed the server's `token_memory` of "
                    f"{allowed // limits.MIB} MiB. Release buffers sooner, or run fewer programs.",
                    "crash",
                )
        elif any(session.state is Server.ORPHANED for session in memory) and memory_is_short():
            self._orphans.evict("memory")

    def _limit_disk(self) -> None:
        began, sessions = time.monotonic(), self._live()
        since = min((session.started for session in sessions), default=math.inf)
        fits = disk.trim(worker_folder(self.grant.folder), self._quotas.worker_disk_bytes, since)
        if not fits and not self._orphans.evict("room on disk", self._owns):
            for session in sessions:
                session.stop(
                    f"this token's workers wrote past the server's `token_disk` of "
                    f"{self._quotas.token_disk // limits.MIB} MiB. Ask its operator for more.",
                    "crash",
                )
        with self._lock:
            now = time.monotonic()
            pause = max(_DISK_SECONDS, (now - began) / _DISK_SHARE)
            self._disk_at = now + pause if sessions or self._sessions else math.inf

    def _status(self, session: Session, memory: int) -> SessionStatus:
        end, orphaned = session.end, session.state is Server.ORPHANED
        return SessionStatus(
            token=self.grant.name,
            client=session.client,
            connected=session.state is Server.OPEN,
            started=session.started,
            commands=end.done,
            memory=memory,
            received=end.inbox.total,
            sent=end.outbox.written,
            silent=int(time.monotonic() - end.heard) if orphaned else 0,
        )
