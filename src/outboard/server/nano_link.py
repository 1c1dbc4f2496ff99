"""A link to one nano client: a thread that dials, serves one session at a time, and dials again."""

import contextlib
import hashlib
import os
import select
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from outboard.cl import constants as c
from outboard.config import limits, paths
from outboard.config.quotas import Quotas
from outboard.config.say import UserError
from outboard.protocol import messages as m
from outboard.protocol import nano
from outboard.protocol.frames import Frame
from outboard.protocol.nano import Kind, Verdict
from outboard.server import disk, tokens
from outboard.server.log import log
from outboard.server.nano_answers import Answerer
from outboard.server.nano_files import Files
from outboard.server.nano_greeting import Greeting, is_sound
from outboard.server.nano_session import NanoSession
from outboard.server.workers import Worker, Workers, worker_folder
from outboard.transport.cpx import CpxFraming
from outboard.transport.serial import SerialFraming

_TICK_SECONDS = 0.2
_RETRY_SECONDS = 0.002
"""No event says that a deck has room for a packet, so a full link is tried again this often."""
_SPARE_DELAY_SECONDS = 5.0
_READ_BYTES = 16 * limits.KIB


class Target(NamedTuple):
    name: str
    dial: Callable[[], Any]
    """Gives a socket or a serial port."""
    write: Callable[[Any, bytes], int]
    """Sends some of a packet on it and says how much, or raises BlockingIOError."""
    framing: type[CpxFraming | SerialFraming]


class Terms(NamedTuple):
    """What the operator offers on every link."""

    device: str
    programs: Path | None
    quotas: Quotas
    needs_token: bool


class _Running:
    """A session, its worker, and its place in the link's packets."""

    def __init__(self, greeting: Greeting, worker: Worker, files: Files) -> None:
        self.number, self.packet_bytes = greeting.number, greeting.packet_bytes
        self.worker = worker
        self.session = NanoSession(Answerer(files, greeting.size_t))
        self.received = self.sent = 0
        self.done, self.progress_at = 0, time.monotonic()


class NanoLink(threading.Thread):
    def __init__(self, target: Target, terms: Terms) -> None:
        super().__init__(name=f"nano {target.name}", daemon=True)
        self._stopping = threading.Event()
        self._target = target
        self._needs_token = terms.needs_token
        self._files = Files(terms.programs, self._say)
        self._quotas = terms.quotas
        self._workers = Workers(terms.device, terms.quotas.memory_bytes)
        self._grant: tokens.Grant | None = None
        """The token that was last proved. The spare worker is confined to its folder."""
        self._framing = target.framing()
        self._unsent: deque[bytes] = deque()
        self._greeting: Greeting | None = None
        self._running: _Running | None = None
        self._spare_at = 0.0
        self._last_said = ""

    @property
    def _folder(self) -> Path:
        """No other link or token sees these caches."""
        owner = self._grant.folder if self._grant else paths.cache()
        return owner / "nano" / hashlib.sha256(self._target.name.encode()).hexdigest()[:24]

    def __enter__(self) -> None:
        self.start()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self.join()

    def run(self) -> None:
        with contextlib.closing(self._workers):
            while not self._stopping.is_set():
                try:
                    self._monitor()
                    with self._target.dial() as connection:
                        self._serve(connection)
                except (OSError, EOFError, m.ProtocolError) as error:
                    self._say(f"{getattr(error, 'strerror', None) or error}. Dialling again")
                self._framing.restart()
                self._unsent.clear()
                self._greeting = None
                self._end(tell=True)  # Nano may not know that the link was down.
                self._stopping.wait(_TICK_SECONDS)

    def _serve(self, connection: Any) -> None:
        link = connection.fileno()
        os.set_blocking(link, False)
        monitor_at = 0.0
        while not self._stopping.is_set():
            running = self._running
            poll = select.poll()
            backlog = len(self._unsent) * nano.PACKET_BYTES
            if running and not running.session.failure:
                channel, waiting = running.worker.channel, running.session.has_commands
                poll.register(channel, _events(True, waiting or bool(channel.unsent)))
                backlog += running.session.backlog
            poll.register(link, _events(backlog < limits.MESSAGE_BYTES, False))
            for file, _ in poll.poll(1000 * (_RETRY_SECONDS if self._unsent else _TICK_SECONDS)):
                if file == link:
                    self._read(link)
                elif running and running is self._running:
                    self._hear(running)
            if self._running:
                self._pass_on(self._running)
            self._write(connection)
            if time.monotonic() > monitor_at:
                self._monitor()
                monitor_at = time.monotonic() + _TICK_SECONDS

    def _write(self, connection: Any) -> None:
        with contextlib.suppress(BlockingIOError):
            while self._unsent:
                sent = self._target.write(connection, self._unsent[0])
                if rest := self._unsent.popleft()[sent:]:
                    self._unsent.appendleft(rest)

    def _read(self, link: int) -> None:
        data = os.read(link, _READ_BYTES)
        if not data:
            raise EOFError("the link closed")
        for packet in self._framing.feed(data):
            if len(packet) >= nano.HEADER.size:
                kind, number, sequence = nano.HEADER.unpack_from(packet)
                self._take(kind, number, sequence, packet[nano.HEADER.size :])

    def _take(self, kind: int, number: int, sequence: int, body: bytes) -> None:
        running = self._running
        if kind == Kind.HELLO:
            self._greet(number, body)
        elif kind == Kind.PROOF:
            self._send(Kind.PROOF, number, body=bytes([self._admit(number, body)]))
        elif not running or running.number != number:
            if kind == Kind.FLUSH:
                self._send(Kind.RESET, number)
        elif kind == Kind.RESET:
            self._end(tell=False)
        elif sequence != running.received % 65536:
            self._say("a packet was lost or damaged, so the session ends")
            self._end(tell=True)
        else:
            running.received += 1
            try:
                running.session.receive(body, flush=kind == Kind.FLUSH)
            except (m.ProtocolError, OSError) as error:
                self._say(f"the session ends: {error}")
                self._end(tell=True)

    def _greet(self, number: int, hello: bytes) -> None:
        if hello[:1] != bytes([nano.VERSION]):
            self._say("its firmware has another version of nano. Build it with this server's")
            self._send(Kind.HELLO, number, body=bytes([nano.VERSION]))
        elif is_sound(hello):
            self._end(tell=False)
            greeting = self._greeting
            # A hello is repeated until it is answered, and nano may take any of the answers.
            if not greeting or (greeting.number, greeting.hello) != (number, hello):
                greeting = self._greeting = Greeting(number, hello)
            self._send(Kind.HELLO, number, body=greeting.challenge)

    def _admit(self, number: int, proof: bytes) -> Verdict:
        greeting, running = self._greeting, self._running
        if running and running.number == number and not running.received:
            return Verdict.ADMITTED  # A proof is repeated too.
        if not greeting or greeting.number != number:
            return Verdict.STALE
        if self._needs_token:
            if not (grant := self._holder(greeting, proof)):
                return Verdict.REFUSED
            self._change_grant(grant)
        self._greeting = None
        self._running = _Running(greeting, self._workers.take(self._folder), self._files)
        self._spare_at = time.monotonic() + _SPARE_DELAY_SECONDS
        self._say(f"a session begins{f' for {self._grant.name}' if self._grant else ''}")
        return Verdict.ADMITTED

    def _holder(self, greeting: Greeting, proof: bytes) -> tokens.Grant | None:
        try:
            if grant := greeting.holder(proof, tokens.listed()):
                return grant
            fault = "no token" if greeting.lacks_token(proof) else "a wrong or revoked token"
            self._say(
                f"refused: it has {fault}. Give it the line that `outboard token NAME` prints"
            )
        except UserError as error:
            self._say(f"refused: {str(error).rstrip('.')}")
        return None

    def _change_grant(self, grant: tokens.Grant | None) -> None:
        if grant != self._grant:
            self._workers.dismiss(self._folder)
            self._grant = grant

    def _hear(self, running: _Running) -> None:
        worker, session = running.worker, running.session
        if worker.channel.unsent:
            worker.channel.flush()
        try:
            for frame in worker.channel.receive():
                if frame.room:
                    worker.answer_about_memory(False)
                for reply in m.decode_replies(frame.body):
                    if isinstance(reply, m.Lost):
                        session.fail(c.OUT_OF_RESOURCES, reply.reason)
                    elif isinstance(reply, m.Printed):
                        self._say(f"printed: {reply.text.decode(errors='replace').strip()}")
                    session.hear(reply)
        except (EOFError, ValueError, m.ProtocolError):
            session.fail(c.OUT_OF_RESOURCES, f"the worker was ended {worker.stop()}")

    def _pass_on(self, running: _Running) -> None:
        session = running.session
        if session.failure:
            running.worker.stop()
        elif not running.worker.channel.unsent:
            try:
                if commands := session.commands():
                    running.worker.channel.send(Frame(m.encode(commands), count=session.passed))
            except OSError as error:
                session.fail(c.OUT_OF_RESOURCES, str(error))
        room = running.packet_bytes - nano.HEADER.size
        for report in session.reports():
            for at in range(0, len(report), room):
                self._send(Kind.DATA, running.number, running.sent % 65536, report[at : at + room])
                running.sent += 1
        if session.failure and session.over:
            self._say(f"the session ends: {session.failure.reason.rstrip('.')}")
            self._end(tell=False)

    def _monitor(self) -> None:
        now = time.monotonic()
        with contextlib.suppress(UserError):  # While the file is damaged, tokens stay as they were.
            if self._grant and self._grant not in tokens.listed():
                self._say(f"the token of {self._grant.name} was revoked")
                self._end(tell=True)
                self._change_grant(None)
        if now > self._spare_at and (self._grant or not self._needs_token):
            self._workers.warm(self._folder)
        if not (running := self._running) or running.session.failure:
            return
        session = running.session
        if session.done != running.done or session.done == session.issued:
            running.done, running.progress_at = session.done, now
        # Nano sends nothing while it waits, so a long wait and a client that has gone look alike.
        if now - running.progress_at > min(self._quotas.kernel_time, self._quotas.orphan_time):
            session.fail(c.OUT_OF_RESOURCES, "a command ran past `kernel_time` or `orphan_time`")
        elif running.worker.memory() > self._quotas.memory_bytes:
            session.fail(c.OUT_OF_RESOURCES, "its worker passed `token_memory`")

    def _end(self, *, tell: bool) -> None:
        if running := self._running:
            running.worker.stop()
            disk.trim(worker_folder(self._folder), self._quotas.worker_disk_bytes)
            self._running, self._spare_at = None, 0.0
            if tell:
                self._send(Kind.RESET, running.number)

    def _send(self, kind: Kind, number: int, sequence: int = 0, body: bytes = b"") -> None:
        self._unsent.append(self._framing.pack(nano.HEADER.pack(kind, number, sequence) + body))

    def _say(self, words: str) -> None:
        if words != self._last_said:
            self._last_said = words
            log(f"nano at {self._target.name}: {words}.")


def _events(readable: bool, writable: bool) -> int:
    return select.POLLIN * readable | select.POLLOUT * writable
