"""The server's side of a session: a thread that runs a pipe to a worker, over any connections.

`protocol.states` has its states, and all the ways from one to another.
"""

import os
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple

from outboard.config import limits
from outboard.config.debug import debug
from outboard.config.quotas import Quotas
from outboard.protocol.frames import TAKE_OVER, Frame
from outboard.protocol.messages import Lost, ProtocolError, encode
from outboard.protocol.records import CloseRecord, Hello
from outboard.protocol.server_end import Content, ServerEnd
from outboard.protocol.states import SERVER, Event, Server
from outboard.server.crew import Crew
from outboard.server.log import log
from outboard.transport.pipe import Pipe

_TICK = 0.25
_CLOSING_SECONDS = 5.0


class _Offer(NamedTuple):
    connection: ssl.SSLSocket
    hello: Hello
    client: str


class Session:
    def __init__(
        self,
        name: str,
        hello: Hello,
        crew: Crew,
        content: Content,
        quotas: Quotas,
        make_room: Callable[[int], bool],
    ) -> None:
        """`make_room` tries to free memory on a device, and says whether it did."""
        self.name = name
        self.device = hello.device
        self.crew = crew
        self.end = ServerEnd(crew.worker.arena, time.monotonic, hello.copies, content)
        self.end.on_memory_wanted = lambda: crew.worker.answer_about_memory(make_room(hello.device))
        self.end.on_standby = self._order_standby
        self.state = Server.OPEN
        self.client = ""
        self.started = time.time()
        self.released = threading.Event()
        """Set once the worker has gone, and with it the session's memory."""
        self._quotas = quotas
        self._wakeup = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        self._pipe = Pipe(crew.worker.channel, self.end, self._wakeup)
        self._lock = threading.Lock()
        self._offers: deque[_Offer] = deque()
        self._attempt = -1
        self._close: CloseRecord | None = None
        self._entered = self._began = self._progress_at = time.monotonic()
        self._done = 0
        self._vacant = False
        """Whether its worker has ended, and the client has yet to call on the standby."""

    def offer(self, connection: ssl.SSLSocket, hello: Hello, client: str) -> bool:
        """From any thread: go on over this connection. Returns False if it is too late."""
        with self._lock:
            if self.state is Server.ENDED:
                return False
            self._offers.append(_Offer(connection, hello, client))
            self.client = client
            os.eventfd_write(self._wakeup, 1)
            return True

    def stop(self, reason: str, cause: Literal["link", "crash", "refused"]) -> None:
        """From any thread: end the session, and tell its client why."""
        with self._lock:
            if self.state is not Server.ENDED and not self._close:
                self._close = CloseRecord(0, 0.0, reason, cause)
                os.eventfd_write(self._wakeup, 1)

    def run(self) -> None:
        """Serve until the session is over."""
        try:
            for frame in self.crew.worker.early:
                self.end.send(frame)
            while self.state is not Server.ENDED:
                try:
                    self._move_bytes()
                except ProtocolError as error:
                    self._broken(error)
                self._check_time()
        finally:
            self._on(Event.OVER)

    # Changes of state

    def _on(self, event: Event) -> None:
        if (after := SERVER[self.state].get(event)) is None:
            return
        progress = f"{self.end.done} of {self.end.issued} commands done"
        debug("server", f"{self.name}: {self.state.name} to {after.name}, {event.name}; {progress}")
        with self._lock:
            self.state, self._entered = after, time.monotonic()
        if after is Server.OPEN:
            log(f"{self.name} resumed, from {self.client}")
        elif after is Server.CUT:
            log(f"{self.name} lost its connection")
        elif after is Server.ORPHANED:
            log(f"{self.name} is kept for its client, which is silent")
        elif after is Server.CLOSING:
            assert self._close is not None
            self._release()
            self.end.close(self._close)
        elif after is Server.ENDED:
            self._release()
            self._pipe.detach()
            self.end.on_standby = lambda _: None  # A cycle would keep the shared memory.
            os.close(self._wakeup)
            for offer in self._offers:
                offer.connection.close()

    def _release(self) -> None:
        if not self.released.is_set():
            self._pipe.drop_channel()
            self.crew.stop()
            self.released.set()
            why = self._close.reason if self._close else "its client left."
            seconds = time.monotonic() - self._began
            log(f"{self.name} ended after {seconds:.1f} s and {self.end.done} commands: {why}")

    # Where events come from

    def _move_bytes(self) -> None:
        end, pipe = self.end, self._pipe
        while self._offers:
            connection, hello, client = self._offers.popleft()
            debug("server", f"{self.name}: connection {hello.attempt} from {client}")
            if hello.attempt > self._attempt:
                self._attempt = hello.attempt
                pipe.attach(connection, end.welcome(hello))
                self._on(Event.HEARD if pipe.connection else Event.CUT)
            else:
                connection.close()
        connected = pipe.connection is not None
        pipe.run(_TICK, None if self.state is Server.OPEN else lambda: self._on(Event.HEARD))
        if end.peer_close:
            self._on(Event.OVER)
        elif connected and not pipe.connection:
            self._on(Event.CUT)

    def _order_standby(self, order: int) -> None:
        if self.state is Server.CLOSING:
            return
        try:
            self.crew.prepare()
        except OSError as error:
            self.stop(f"it cannot start a worker: {error}.", "link")
            return
        if order == TAKE_OVER:
            self._pipe.drop_channel()
            self.crew.take_over()
            self._pipe.take_channel(self.crew.worker.channel)
            self.end.arena = self.crew.worker.arena
            self._vacant, self._progress_at = False, time.monotonic()

    def _crashed(self, reason: str) -> None:
        """With a standby, only the client knows whether a step that it never issued is to blame."""
        if not self.crew.standby:
            self.stop(reason, "crash")
        elif not self._vacant:
            self._vacant = True
            self._pipe.drop_channel()
            self.crew.worker.stop()
            self.end.send(Frame(encode([Lost(reason, "crash")])))

    def _broken(self, error: ProtocolError) -> None:
        if self.state is Server.CLOSING:
            self._on(Event.OVER)
        self.stop(f"{error}. Check that both sides run the same Outboard.", "refused")
        self._pipe.discarding = True

    def _check_time(self) -> None:
        now = time.monotonic()
        if self.state not in (Server.CLOSING, Server.ENDED):
            self.end.tick()
            self._enforce(now)
            if self._close:
                self._on(Event.CLOSE)
            elif now - self.end.heard > limits.SILENT_SECONDS:
                self._on(Event.SILENT)
        if self.state is Server.CLOSING and self._close:
            # A client that comes back finds no session, and takes that for a lost link.
            needless = self._close.cause == "link" and not (self._pipe.connection or self._offers)
            if needless or now - self._entered > _CLOSING_SECONDS:
                self._on(Event.OVER)

    def _enforce(self, now: float) -> None:
        end, quotas = self.end, self._quotas
        if end.done != self._done or end.done >= end.issued or not end.worker_ready:
            self._done, self._progress_at = end.done, now
        if not (self._pipe.channel or self._vacant):
            advice = "A kernel that reads or writes out of bounds is the usual cause."
            self._crashed(f"the worker was ended {self.crew.worker.stop()}. {advice}")
        elif not end.worker_ready and now - self._began > limits.WORKER_START_SECONDS:
            took = f"did not start in {limits.WORKER_START_SECONDS:g} s"
            self.stop(f"its worker {took}. Run `outboard doctor` there.", "refused")
        elif now - self._progress_at > quotas.kernel_time and not self._vacant:
            limit = f"the server's `kernel_time` of {quotas.kernel_time:g} s"
            self._crashed(f"a command ran past {limit}. Cut it into shorter launches.")
        elif self.state is Server.ORPHANED and now - end.heard > quotas.orphan_time:
            limit = f"the server's `orphan_time` of {quotas.orphan_time:g} s"
            self.stop(f"the client was silent past {limit}.", "link")
