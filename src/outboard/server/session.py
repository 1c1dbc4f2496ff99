"""One client's session: a thread that runs a pipe to a worker, across any number of connections."""

import contextlib
import os
import ssl
import threading
import time
from collections import deque
from typing import Literal

from outboard.config import limits
from outboard.protocol.messages import ProtocolError
from outboard.protocol.records import Close, Hello
from outboard.protocol.server_end import Content, ServerEnd
from outboard.server.workers import Worker
from outboard.transport.pipe import Pipe

_TICK = 0.25
_CLOSING_SECONDS = 5.0


class Session:
    def __init__(self, worker: Worker, content: Content, copies: int) -> None:
        self.worker = worker
        self.end = ServerEnd(worker.arena, time.monotonic, copies, content)
        self.client = ""
        self.started = time.time()
        self._bell = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        self._pipe = Pipe(worker.channel, self.end, self._bell)
        self._lock = threading.Lock()
        self._offers: deque[tuple[ssl.SSLSocket, Hello]] = deque()
        self._attempt = -1
        self._verdict: Close | None = None
        self._over = False
        self._progress = (0, time.monotonic())

    @property
    def connected(self) -> bool:
        return self._pipe.connection is not None

    def offer(self, connection: ssl.SSLSocket, hello: Hello, client: str) -> bool:
        """From any thread: go on over this connection. Returns False if it is too late."""
        with self._lock:
            if not self._over:
                self._offers.append((connection, hello))
                self.client = client
                os.eventfd_write(self._bell, 1)
            return not self._over

    def stop(self, reason: str, cause: Literal["link", "crash", "refused"]) -> None:
        """From any thread: end the session, and tell its client why."""
        with self._lock:
            if not self._over and not self._verdict:
                self._verdict = Close(0, 0.0, reason, cause)
                os.eventfd_write(self._bell, 1)

    def run(self) -> str:
        """Serve until the session is over. Returns why, unless the client simply left."""
        try:
            try:
                self._serve()
            except ProtocolError as error:
                self.stop(f"{error}. Check that both sides run the same Outboard.", "refused")
                self._pipe.deaf = True
            if not self._verdict:
                return ""
            self._pipe.drop_channel()
            self.worker.stop()
            self._take_leave(self._verdict)
            return self._verdict.reason
        finally:
            self.worker.stop()
            self._pipe.detach()
            with self._lock:
                self._over = True
                os.close(self._bell)
            for connection, _ in self._offers:
                connection.close()

    def _serve(self) -> None:
        for frame in self.worker.early:
            self.end.send(frame)
        while not self._verdict and not self.end.peer_close:
            self._step()
            self.end.tick()
            self._enforce()

    def _step(self) -> None:
        while self._offers:
            connection, hello = self._offers.popleft()
            if hello.attempt > self._attempt:
                self._attempt = hello.attempt
                self._pipe.attach(connection, self.end.welcome(hello))
            else:
                connection.close()
        self._pipe.run(_TICK)

    def _enforce(self) -> None:
        end, now = self.end, time.monotonic()
        if end.done != self._progress[0] or end.done >= end.issued:
            self._progress = end.done, now
        if not self._pipe.channel:
            advice = "A kernel that reads or writes out of bounds is the usual cause."
            self.stop(f"the worker was ended {self.worker.stop()}. {advice}", "crash")
        elif now - self._progress[1] > limits.KERNEL_SECONDS:
            limit = f"the limit of {limits.KERNEL_SECONDS:g} s on a kernel's run time"
            self.stop(f"a command ran past {limit}. Cut it into shorter launches.", "crash")
        elif now - end.heard > limits.ORPHAN_SECONDS:
            limit = f"the limit of {limits.ORPHAN_SECONDS:g} s on an orphaned session"
            self.stop(f"the client was silent past {limit}.", "link")

    def _take_leave(self, close: Close) -> None:
        """The client answers by closing. One that is cut off has a moment to come and hear why."""
        self.end.close(close)
        until = time.monotonic() + _CLOSING_SECONDS
        with contextlib.suppress(ProtocolError):
            while time.monotonic() < until and not self.end.peer_close:
                connected = self.connected or bool(self._offers)
                self._step()
                if not self.connected and (connected or close.cause == "link"):
                    return
