"""The host's end of the socket: calls come in, and orders go out.

Any thread may use it. One that sends goes on taking calls in, so the two ends never both wait to
send.
"""

import os
import select
import socket
from _thread import allocate_lock
from collections import deque
from struct import Struct

import msgspec

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.config.limits import KIB, MIB
from outboard.protocol.shim import HEAD, Order

Bytes = bytes | bytearray | memoryview
Carried = tuple[int, int, bytes]
"""Some of the program's memory: its address, how many WRITEs it had seen, and its bytes."""

Call = tuple[int, tuple[int | bytes | tuple[int, ...] | None, ...], int, Carried | None]
"""A slot, the handler's arguments, the reply's tag, and what it carries."""

_FRAME = Struct("=q")
_LARGEST_FRAME = 64 * MIB
_BUFFERED = 64 * KIB
_AT_ONCE = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
_decode = msgspec.msgpack.Decoder(list[Call]).decode


class Ended(CLError):
    """The program has gone, or has broken the protocol."""

    def __init__(self) -> None:
        super().__init__(cl.OUT_OF_RESOURCES)


class Line:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.calls: deque[Call] = deque()
        self.bell = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        """Rung for calls that a sender took in."""
        self.later: deque[bytes] = deque()
        """Orders to go with the next. Adding one takes no lock, so a destructor may."""
        self._lock = allocate_lock()
        self._input = bytearray()
        self._output = bytearray()
        self._either = select.poll()
        self._either.register(connection, select.POLLIN | select.POLLOUT)

    def receive(self) -> None:
        """Takes in the calls that have arrived, without blocking."""
        with self._lock:
            self._take_in(_AT_ONCE)
            if len(self._input) >= _FRAME.size and _FRAME.unpack_from(self._input)[0] < 0:
                raise self.end()

    def send(self, head: bytes, data: Bytes = b"", *, urgent: bool = True) -> None:
        with self._lock:
            self._send(head, data, urgent)

    def ask(self, head: bytes, data: bytes, most: int) -> bytearray:
        """Gives an order, and waits for an answer of at most `most` bytes."""
        with self._lock:
            self._send(head, data, True)
            while len(self._input) < _FRAME.size or _FRAME.unpack_from(self._input)[0] >= 0:
                self._take_in(0)
            size = ~_FRAME.unpack_from(self._input)[0]
            if size > most:
                raise self.end()
            answer = self._take_answer(size)
            self._parse()
            if self.calls:
                os.eventfd_write(self.bell, 1)
            return answer

    def end(self) -> Ended:
        try:  # noqa: SIM105
            self.socket.shutdown(socket.SHUT_RDWR)
        except OSError:
            pass
        return Ended()

    def _take_answer(self, size: int) -> bytearray:
        start = self._input[_FRAME.size : _FRAME.size + size]
        del self._input[: _FRAME.size + size]
        if len(start) == size:
            return start
        try:
            answer = bytearray(size)
            answer[: len(start)] = start
            rest = memoryview(answer)[len(start) :]
            while rest and (count := self.socket.recv_into(rest, 0, socket.MSG_WAITALL)):
                rest = rest[count:]
        except (OSError, MemoryError):
            raise self.end() from None
        if rest:
            raise self.end()
        return answer

    def _take_in(self, flags: int) -> None:
        try:
            data = self.socket.recv(_BUFFERED, flags)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data or len(self._input) > _LARGEST_FRAME:
            raise self.end()
        self._input += data
        self._parse()

    def _parse(self) -> None:
        """Stops at an answer, which is for the thread that asked."""
        pending = self._input
        while len(pending) >= _FRAME.size:
            end = _FRAME.size + _FRAME.unpack_from(pending)[0]
            if not _FRAME.size <= end <= len(pending):
                return
            try:
                self.calls += _decode(pending[_FRAME.size : end])
            except msgspec.DecodeError:
                raise self.end() from None
            del pending[:end]

    def _send(self, head: bytes, data: Bytes, urgent: bool) -> None:
        output = self._output
        while self.later:
            output += self.later.popleft()
        output += head
        if len(data) < _BUFFERED:
            output += data
            if not urgent and len(output) < _BUFFERED:
                return
            data = b""
        self._output = bytearray()
        self._transmit(output)
        if data:
            self._transmit(data)

    def _transmit(self, data: Bytes) -> None:
        while True:
            try:
                sent = self.socket.send(data, _AT_ONCE)
            except BlockingIOError:
                sent = 0
            except OSError:
                raise self.end() from None
            if sent == len(data):
                return
            data = memoryview(data)[sent:]
            if self._either.poll()[0][1] != select.POLLOUT:
                self._take_in(_AT_ONCE)
                os.eventfd_write(self.bell, 1)


def order(kind: Order, *numbers: int, tag: int = 0, size: int = 0) -> bytes:
    """An order's head."""
    return HEAD.pack(kind, tag, *numbers, *(0,) * (4 - len(numbers)), size)
