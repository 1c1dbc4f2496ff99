"""A link to one nano client: a thread that dials, serves one session at a time, and dials again."""

import contextlib
import hashlib
import os
import select
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from outboard.cl import constants as c
from outboard.config import limits, paths
from outboard.config.quotas import Quotas
from outboard.protocol import messages as m
from outboard.protocol import nano
from outboard.protocol.frames import Frame
from outboard.protocol.nano import Kind
from outboard.server import disk
from outboard.server.log import log
from outboard.server.nano_answers import Answerer
from outboard.server.nano_session import NanoSession
from outboard.server.workers import Worker, Workers, worker_folder
from outboard.transport.cpx import CpxFraming
from outboard.transport.serial import SerialFraming

_TICK_SECONDS = 0.2
_SPARE_DELAY_SECONDS = 5.0
_READ_BYTES = 16 * limits.KIB


class Target(NamedTuple):
    name: str
    dial: Callable[[], Any]
    """Gives a socket or a serial port."""
    framing: type[CpxFraming | SerialFraming]


class _Running:
    """A session, its worker, and its place in the link's packets."""

    def __init__(self, number: int, hello: bytes, worker: Worker, programs: Path | None) -> None:
        _, size_t, self.packet_bytes = nano.HELLO.unpack(hello)
        self.number, self.hello, self.worker = number, hello, worker
        self.session = NanoSession(Answerer(programs, size_t))
        self.received = self.sent = 0
        self.done, self.progress_at = 0, time.monotonic()


class NanoLink(threading.Thread):
    def __init__(self, target: Target, device: str, programs: Path | None, quotas: Quotas) -> None:
        super().__init__(name=f"nano {target.name}", daemon=True)
        self._stopping = threading.Event()
        self._target = target
        self._programs = programs
        self._quotas = quotas
        self._workers = Workers(device, quotas.memory_bytes)
        # A link stands where a token would: no other client sees its caches.
        self._folder = (
            paths.cache() / "nano" / hashlib.sha256(target.name.encode()).hexdigest()[:24]
        )
        self._framing = target.framing()
        self._unsent = bytearray()
        self._running: _Running | None = None
        self._spare_at = 0.0
        self._last_said = ""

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
                        self._serve(connection.fileno())
                except (OSError, EOFError, m.ProtocolError) as error:
                    self._say(f"{getattr(error, 'strerror', None) or error}. Dialling again")
                self._framing, self._unsent = self._target.framing(), bytearray()
                self._end(tell=True)  # Nano may not know that the link was down.
                self._stopping.wait(_TICK_SECONDS)

    def _serve(self, link: int) -> None:
        os.set_blocking(link, False)
        monitor_at = 0.0
        while not self._stopping.is_set():
            running = self._running
            channel = running.worker.channel if running and not running.session.failure else None
            backlog = len(self._unsent) + (len(channel.unsent) if channel else 0)
            poll = select.poll()
            poll.register(link, _events(backlog < limits.MESSAGE_BYTES, bool(self._unsent)))
            if channel:
                poll.register(channel, _events(True, bool(channel.unsent)))
            for file, events in poll.poll(_TICK_SECONDS * 1000):
                if file == link and events & ~select.POLLOUT:
                    self._read(link)
                elif file != link and running and running is self._running:
                    self._hear(running)
            if self._running:
                self._pass_on(self._running)
            if self._unsent:
                with contextlib.suppress(BlockingIOError):
                    del self._unsent[: os.write(link, self._unsent)]
            if time.monotonic() > monitor_at:
                self._monitor()
                monitor_at = time.monotonic() + _TICK_SECONDS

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
        running = self._running
        if hello[:1] != bytes([nano.VERSION]):
            self._say("its firmware has another version of nano. Build it with this server's")
        elif not _is_sound(hello):
            return
        # A hello is repeated until it is answered. One that follows commands is a restart.
        elif not running or running.received or (running.number, running.hello) != (number, hello):
            self._end(tell=False)
            self._running = _Running(
                number, hello, self._workers.take(self._folder), self._programs
            )
            self._spare_at = time.monotonic() + _SPARE_DELAY_SECONDS
            self._say("a session begins")
        self._send(Kind.HELLO, number, body=bytes([nano.VERSION]))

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
        elif session.commands:
            running.worker.channel.send(Frame(m.encode(session.commands), count=session.issued))
        session.commands.clear()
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
        if now > self._spare_at:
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
        self._unsent += self._framing.pack(nano.HEADER.pack(kind, number, sequence) + body)

    def _say(self, words: str) -> None:
        if words != self._last_said:
            self._last_said = words
            log(f"nano at {self._target.name}: {words}.")


def _is_sound(hello: bytes) -> bool:
    if len(hello) != nano.HELLO.size:
        return False
    _, size_t, packet_bytes = nano.HELLO.unpack(hello)
    return size_t in (4, 8) and nano.SMALLEST_PACKET <= packet_bytes <= nano.PACKET_BYTES


def _events(readable: bool, writable: bool) -> int:
    return select.POLLIN * readable | select.POLLOUT * writable
