"""One session of a nano client: its stream becomes a worker's commands, and replies become reports.

Nano holds too little to carry on past a command that failed, so a failure ends the session.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from outboard.config.limits import CHUNK_BYTES, MESSAGE_BYTES
from outboard.protocol import messages as m
from outboard.protocol import nano
from outboard.server.nano_answers import Answerer

_ITEM_BYTES = 256
"""What waiting to answer something costs, beside the answer's own bytes."""

_Item = int | nano.Ask | nano.Compile | nano.Answer
"""The size of a read, a question, or an answer that is already known."""


class _Report(NamedTuple):
    commands: int
    """How many of the worker's commands must have ended."""
    messages: int
    """The same moment, as nano counts."""
    items: list[_Item]


class NanoSession:
    """The link feeds it, and takes away `commands()` and `reports()`."""

    def __init__(self, answerer: Answerer) -> None:
        self.failure: m.Failed | None = None
        self.over = False
        """Whether nano has been told of the failure."""
        self.issued = self.passed = self.done = 0
        """Commands for the worker: those due, those taken away, and those that have ended."""
        self.backlog = 0
        """Bytes held for commands that have not been taken away. A file's are not yet held."""
        self._waiting: deque[m.Command | Iterator[m.Command]] = deque()
        self._answerer = answerer
        self._reader = nano.CommandReader()
        self._items: list[_Item] = []
        self._reports: deque[_Report] = deque()
        self._data = bytearray()
        self._owed = 0

    def receive(self, body: bytes, *, flush: bool) -> None:
        if not self.failure:
            for command in self._reader.feed(body):
                self._take(command)
        if flush:
            self._owe(0)
            self._reports.append(_Report(self.issued, self._reader.count, self._items))
            self._items = []

    def hear(self, reply: m.Reply) -> None:
        if self.failure:
            return
        if isinstance(reply, m.Data):
            self._data += reply.data or b""
        elif isinstance(reply, m.Done):
            self.done = reply.count
        elif isinstance(reply, m.Built):
            self._answerer.learn(reply)
        elif isinstance(reply, m.Ready):
            self._answerer.description = reply.description
        elif isinstance(reply, m.Failed):
            self.done, self.failure = reply.number - 1, reply

    def fail(self, status: int, reason: str) -> None:
        self.failure = self.failure or m.Failed(self.done + 1, status, reason)

    @property
    def has_commands(self) -> bool:
        return self.passed < self.issued

    def commands(self) -> list[m.Command]:
        """The next for the worker, with about one chunk of data at most."""
        taken: list[m.Command] = []
        size = 0
        while self._waiting and size < CHUNK_BYTES:
            head = self._waiting[0]
            if not isinstance(head, Iterator):
                self._waiting.popleft()
                self.backlog -= _size(head)
                taken.append(head)
            elif command := next(head, None):
                taken.append(command)
            else:
                self._waiting.popleft()
                continue
            size += _size(taken[-1])
        self.passed += len(taken)
        return taken

    def reports(self) -> list[bytes]:
        """Those that are due. Each must end a packet."""
        due = []
        while self._reports and self._is_due(self._reports[0]):
            _, count, items = self._reports.popleft()
            self._owed -= _ITEM_BYTES
            due.append(b"".join(map(m.encode, [*map(self._answer, items), m.Done(count, [])])))
        if self._reports and self.failure and not self.over:
            self.over = True
            due.append(m.encode(m.Failed(0, self.failure.status, "")))
        return due

    def _is_due(self, report: _Report) -> bool:
        if self.failure and report.commands >= self.failure.number - 1:
            return False  # It may cover commands that were never passed on.
        return report.commands <= self.done and self._answerer.description is not None

    def _take(self, command: nano.Parsed) -> None:
        if isinstance(command, m.Read):
            start, end = nano.interval(command.region)
            self._expect(end - start)
            for at in range(start, end, CHUNK_BYTES):
                self._issue(m.Read(command.buffer, (at, min(at + CHUNK_BYTES, end))))
        elif isinstance(command, nano.Text):
            self._answerer.keep(command)
        elif isinstance(command, nano.Ask):
            self._expect(command)
        elif isinstance(command, nano.Compile):
            self._expect(command)
            self._issue(self._answerer.build(command))
        elif isinstance(command, nano.Load):
            answer, contents = self._answerer.files.load(command)
            self._expect(answer)
            if contents:
                self._waiting.append(contents.commands(command.buffer))
                self.issued += contents.count
        else:
            if isinstance(command, m.Forget):
                self._answerer.forget(command.program)
            self._issue(command)

    def _issue(self, command: m.Command) -> None:
        self._waiting.append(command)
        self.backlog += _size(command)
        self.issued += 1

    def _expect(self, item: _Item) -> None:
        self._owe(_cost(item))
        self._items.append(item)

    def _owe(self, size: int) -> None:
        self._owed += size + _ITEM_BYTES
        if self._owed > MESSAGE_BYTES:
            raise m.ProtocolError(
                f"its unanswered reads are past the limit of {MESSAGE_BYTES} bytes"
            )

    def _answer(self, item: _Item) -> m.Data | nano.Answer:
        self._owed -= _cost(item) + _ITEM_BYTES
        if isinstance(item, nano.Answer):
            return item
        if not isinstance(item, int):
            return self._answerer.answer(item)
        data = bytes(self._data[:item])
        del self._data[:item]
        return m.Data(data)


def _size(command: m.Command) -> int:
    held = command.data if isinstance(command, m.Write) else m.encode(command)
    return _ITEM_BYTES + len(held or b"")


def _cost(item: _Item) -> int:
    """A question may be answered by a whole build log, and a load holds a file open."""
    return item if isinstance(item, int) else CHUNK_BYTES
