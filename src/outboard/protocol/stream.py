"""A stream of records that outlives its connections.

Bytes are numbered, not records. After a cut each side says how many it has, and the other goes on
from that very byte: nothing arrives twice, no state above needs to roll back, and a link that
breaks more often than one payload takes still makes progress.
"""

import struct
from collections import deque
from collections.abc import Callable

from outboard.config.limits import KIB, MESSAGE_BYTES
from outboard.protocol.messages import ProtocolError, encode
from outboard.protocol.records import RECORDS, AnyRecord, decode

_LENGTH = struct.Struct("<I")
_RECORD_BYTES = 2 * MESSAGE_BYTES + 64 * KIB  # A body, a coded payload, and their description.

Begin = Callable[[AnyRecord], memoryview | None]
"""Sees each record first, and returns the place for its bulk if it has any."""

Finish = Callable[[AnyRecord, int], None]
"""Gets each record once it is whole, with its size on the wire."""


class Outbox:
    """Bytes to send, kept until the peer acknowledges them."""

    def __init__(self) -> None:
        self.total = 0
        self.written = 0
        self.acknowledged = 0
        self.unwritten: deque[bytes | memoryview] = deque()
        self._kept: deque[tuple[int, bytes | memoryview]] = deque()

    def put(self, record: AnyRecord, bulk: memoryview | None = None) -> None:
        """`bulk` is not copied, and must stay as it is until it is acknowledged."""
        content = encode(record)
        head = _LENGTH.pack(len(content)) + content
        for piece in (head,) if bulk is None else (head, bulk):
            self.total += len(piece)
            self.unwritten.append(piece)
            self._kept.append((self.total, piece))

    def join(self) -> None:
        self.unwritten = deque([b"".join(self.unwritten)])

    def wrote(self, count: int) -> None:
        """So much of the first piece in `unwritten` has gone."""
        self.written += count
        piece = self.unwritten.popleft()
        if count < len(piece):
            self.unwritten.appendleft(memoryview(piece)[count:])

    def acknowledge(self, position: int) -> None:
        if position > self.total:
            raise ProtocolError("bytes were acknowledged that were never sent")
        if position > self.acknowledged:
            self.acknowledged = position
            kept = self._kept
            while kept and kept[0][0] <= position:
                kept.popleft()

    def rewind(self, position: int) -> None:
        """Go on from the byte that the peer lacks."""
        if position < self.acknowledged:
            raise ProtocolError("bytes were asked for again after they were acknowledged")
        self.acknowledge(position)
        self.written = position
        self.unwritten = deque(
            memoryview(piece)[max(0, position - (end - len(piece))) :] for end, piece in self._kept
        )


class Inbox:
    """Turns bytes back into records, and lets the bulk that follows one land where it belongs."""

    def __init__(self) -> None:
        self.total = 0
        self._scratch = memoryview(bytearray(64 * KIB))
        self._pending = bytearray()
        self._open: tuple[AnyRecord, int] | None = None
        self.space = self._scratch
        """Where the next bytes must be put."""
        self.midway = False
        """Whether part of a record has come."""

    def received(self, count: int, begin: Begin, finish: Finish) -> None:
        self.total += count
        if self._open:
            self._fill(count, finish)
        elif self._pending:
            self._pending += self._scratch[:count]
            del self._pending[: self._parse(self._pending, len(self._pending), begin, finish)]
        elif (used := self._parse(self._scratch, count, begin, finish)) < count:
            self._pending += self._scratch[used:count]
        self.midway = bool(self._open or self._pending)

    def _parse(self, data: bytearray | memoryview, size: int, begin: Begin, finish: Finish) -> int:
        """Take the whole records in the first `size` bytes. Returns how many bytes they were."""
        at = 0
        while size - at >= 4:
            length: int = 4 + _LENGTH.unpack_from(data, at)[0]
            if length > _RECORD_BYTES:
                raise ProtocolError(f"a record of {length} bytes is past the limit on message size")
            if at + length > size:
                break
            record = decode(RECORDS, data[at + 4 : (at := at + length)])
            bulk = begin(record)
            if bulk is None:
                finish(record, length)
                continue
            self._open, self.space = (record, length + len(bulk)), bulk
            early = min(len(bulk), size - at)
            bulk[:early] = data[at : (at := at + early)]
            self._fill(early, finish)
        return at

    def _fill(self, count: int, finish: Finish) -> None:
        self.space = self.space[count:]
        if not self.space and self._open:
            whole, self._open, self.space = self._open, None, self._scratch
            finish(*whole)
