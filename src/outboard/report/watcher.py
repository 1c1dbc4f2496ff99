"""Listens to the taps of a command's drivers and couriers, and writes up the run at its end."""

import os
import selectors
import socket
import threading
import time
from pathlib import Path

import msgspec

from outboard.config.say import printable, say
from outboard.config.settings import Settings
from outboard.engine.journal import Began, Journal, Spent
from outboard.report import closing, history
from outboard.report.account import Account
from outboard.report.readers import CourierReader, DriverReader
from outboard.report.trace import Trace
from outboard.transport import telemetry
from outboard.transport.channel import Channel

_GRACE = 0.3
"""How long to wait for taps that outlive the command: a courier's does, by a moment."""

_decode = msgspec.msgpack.Decoder(Journal).decode


class Watcher:
    def __init__(
        self, listener: socket.socket, command: list[str], chosen: Settings, began: float
    ) -> None:
        self._listener = listener
        self._chosen = chosen
        self._terminal = os.isatty(2)
        self._account = Account(command, chosen.policy, began)
        self._trace = Trace(chosen.trace, began) if chosen.trace else None
        self._readers: dict[Channel, DriverReader | CourierReader] = {}
        self._helpers: set[Channel] = set()
        self._bell = os.eventfd(0, os.EFD_CLOEXEC)
        self._selector = selectors.DefaultSelector()
        for source in (listener, self._bell):
            self._selector.register(source, selectors.EVENT_READ)
        self._thread = threading.Thread(target=self._listen)
        self._thread.start()

    def finish(self, status: int) -> None:
        account = self._account
        account.ended, account.status = time.monotonic(), status
        os.eventfd_write(self._bell, 1)
        self._thread.join()
        for reader in self._readers.values():
            reader.close(account.ended)
        self._verdict = history.judge(account, self._chosen.device)
        if self._terminal:
            for line in closing.lines(account, self._verdict):
                say(printable(line))
        for path, write in (
            (self._chosen.trace, self._end_trace),
            (self._chosen.report, self._page),
        ):
            try:
                if path:
                    write()
                    if self._terminal:
                        say(f"wrote {path}")
            except OSError as error:
                say(f"cannot write {path}: {error.strerror}.")

    def _end_trace(self) -> None:
        assert self._trace is not None
        self._trace.close()

    def _page(self) -> None:
        from outboard.report import page  # Its templates are slow to import.

        text = page.render(self._account, self._verdict)
        Path(self._chosen.report).write_bytes(text.encode(errors="replace"))

    def _listen(self) -> None:
        os.nice(15)  # On Linux this lowers only the calling thread.
        while self._turn(None):
            pass
        self._selector.unregister(self._bell)
        self._turn(0)
        until = time.monotonic() + _GRACE
        while self._awaited() and (left := until - time.monotonic()) > 0:
            self._turn(left)

    def _awaited(self) -> bool:
        """Whether any reader is open, besides those that only tell processor time."""
        return len(self._selector.get_map()) > 1 + len(self._helpers)

    def _turn(self, seconds: float | None) -> bool:
        """False once the bell has rung."""
        ready = [key for key, _ in self._selector.select(seconds)]
        for key in ready:
            if isinstance(key.fileobj, Channel):
                self._read(key.fileobj, key.data)
            elif key.fileobj is self._listener:
                self._accept()
        return all(key.fileobj != self._bell for key in ready)

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        if (process := telemetry.peer(connection)) is None:
            connection.close()
        else:
            self._selector.register(Channel(connection), selectors.EVENT_READ, process)

    def _read(self, channel: Channel, process: int) -> None:
        try:
            for frame in channel.receive():
                journal = _decode(frame.body)
                if not journal.members:
                    spent = [each.seconds for each in journal.records if isinstance(each, Spent)]
                    self._account.helpers += sum(spent)
                    self._helpers.add(channel)
                    continue
                if channel not in self._readers:
                    self._readers[channel] = self._reader(journal, process)
                self._readers[channel].read(journal.records)
        except (EOFError, msgspec.DecodeError):
            self._selector.unregister(channel)
            if reader := self._readers.pop(channel, None):
                ended = self._account.ended > self._account.began
                reader.close(self._account.ended if ended else time.monotonic())
            self._helpers.discard(channel)
            channel.close()
            if self._trace:
                self._trace.forget(process)

    def _reader(self, first: Journal, process: int) -> DriverReader | CourierReader:
        driver = isinstance(first.records[0], Began)
        if self._trace:
            self._trace.name(process, "program" if driver else f"link to {first.members[0]}")
        kind = DriverReader if driver else CourierReader
        return kind(self._account, first.members, self._trace, process, bool(self._chosen.report))
