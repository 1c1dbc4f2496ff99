"""All that one token has on a running server, and the limits that its sessions share."""

import os
import shutil
import ssl
import threading
import time

from outboard.config import limits
from outboard.config.say import printable, say
from outboard.protocol.records import Hello, Refusal
from outboard.server.content import ContentCache
from outboard.server.session import Session
from outboard.server.status import SessionStatus
from outboard.server.tokens import Grant
from outboard.server.workers import Supply, token_memory

# Starting a spare takes a core for half a second, which a small machine's session would feel.
_SPARE_DELAY = 0.0 if len(os.sched_getaffinity(0)) > 2 else 5.0


class Tenant:
    def __init__(self, grant: Grant, workers: Supply) -> None:
        self.grant = grant
        self.content = ContentCache(grant.folder / "content")
        self._workers = workers
        self._lock = threading.Lock()
        self._sessions: dict[bytes, Session] = {}
        self._spare_at: float | None = None
        self._closing = False

    @property
    def cached(self) -> int:
        return self.content.held

    def admit(self, connection: ssl.SSLSocket, hello: Hello, client: str) -> Refusal | None:
        with self._lock:
            if session := self._sessions.get(hello.session):
                return None if session.offer(connection, hello, client) else Refusal("session")
            if hello.known or self._closing:
                return Refusal("session")
            if len(self._sessions) >= limits.TOKEN_SESSIONS:
                return Refusal("busy")
            try:
                worker = self._workers.take(self.grant.folder, hello.device)
                session = Session(worker, self.content, hello.copies)
            except OSError as error:
                say(f"cannot start a worker: {error}.")
                raise
            session.offer(connection, hello, client)
            self._sessions[hello.session] = session
            self._spare_at = time.monotonic() + _SPARE_DELAY
            threading.Thread(target=self._run, args=(hello.session, session), daemon=True).start()
        return None

    def patrol(self) -> list[SessionStatus]:
        """Enforce the limit on memory, keep a spare worker, and report on each session."""
        with self._lock:
            memory = {session: session.worker.memory() for session in self._sessions.values()}
            if self._spare_at and time.monotonic() > self._spare_at:
                self.warm()
        if sum(memory.values()) > token_memory():
            max(memory, key=memory.__getitem__).stop(
                f"this token's sessions passed the limit of {token_memory() // limits.MIB} MiB on "
                "memory. Release buffers sooner, or run fewer programs at once.",
                "crash",
            )
        return [
            SessionStatus(
                self.grant.name,
                session.client,
                session.connected,
                session.started,
                session.end.done,
                held,
                session.end.inbox.total,
                session.end.outbox.written,
            )
            for session, held in memory.items()
        ]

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

    def _run(self, name: bytes, session: Session) -> None:
        try:
            if reason := session.run():
                say(f"ended a session of {self.grant.name}: {printable(reason)}")
        finally:
            with self._lock:
                del self._sessions[name]
                if not self._sessions:
                    self.warm()

    def warm(self) -> None:
        """Have a spare worker ready for the next session."""
        self._spare_at = None
        if not self._closing:
            try:
                self._workers.warm(self.grant.folder)
                self.grant.folder.touch()  # The next server warms the tokens used last.
            except OSError as error:
                say(f"cannot start a spare worker: {error}.")
