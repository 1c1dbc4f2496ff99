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
        self._append(_LENGTH.pack(len(content)) + content)
        if bulk is not None:
            self._append(bulk)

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

    def _append(self, piece: bytes | memoryview) -> None:
        self.total += len(piece)
        self.unwritten.append(piece)
        self._kept.append((self.total, piece))


class Inbox:
    """Turns bytes back into records, and lets the bulk that follows one land where it belongs."""

    def __init__(self) -> None:
        self.total = 0
        self._scratch = memoryview(bytearray(64 * KIB))
        self._pending = bytearray()
        self._open: tuple[AnyRecord, int] | None = None
        self.space = self._scratch
        """Where the next bytes must be put."""

    @property
    def midway(self) -> bool:
        """Whether part of a record has come."""
        return bool(self._open or self._pending)

    def received(self, count: int, begin: Begin, finish: Finish) -> None:
        self.total += count
        if self._open:
            self._fill(count, finish)
            return
        pending = self._pending
        pending += self._scratch[:count]
        while len(pending) >= 4:
            end = 4 + _LENGTH.unpack_from(pending)[0]
            if end > _RECORD_BYTES:
                raise ProtocolError(f"a record of {end} bytes is past the limit on message size")
            if len(pending) < end:
                return
            record = decode(RECORDS, pending[4:end])
            del pending[:end]
            bulk = begin(record)
            if bulk is None:
                finish(record, end)
                continue
            self._open, self.space = (record, end + len(bulk)), bulk
            early = min(len(bulk), len(pending))
            bulk[:early] = pending[:early]
            del pending[:early]
            self._fill(early, finish)

    def _fill(self, count: int, finish: Finish) -> None:
        self.space = self.space[count:]
        if not self.space and self._open:
            whole, self._open, self.space = self._open, None, self._scratch
            finish(*whole)
