"""What nano, the client for microcontrollers, and a server say to each other.

The link carries packets, which it may lose but never reorders. Nano opens with a HELLO and then a
PROOF, and repeats each until it is answered. After those, the bodies of a session's packets
form one stream in each direction. Going up, each message follows its length in two bytes, and its
payload, if it has one, follows it. Coming down there are only reports: one for each FLUSH, ending
with a `Done` and with its packet. So nano hears nothing that it did not ask for, and one small
buffer serves it for both directions. `nano/tools/generate.py` turns this module into C.
"""

import hmac
import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import msgspec

from outboard.config.limits import CHUNK_BYTES, SOURCE_BYTES
from outboard.protocol import messages as m
from outboard.protocol.rice import RiceDecoder

VERSION = 2

HEADER = struct.Struct("<BBH")
"""A packet's kind, session and sequence number."""

HELLO = struct.Struct("<BBH")
"""Nano's version, its `sizeof(size_t)`, and the largest packet that it can take."""

PACKET_BYTES = 1020
SMALLEST_PACKET = 16

CHALLENGE_BYTES = SMALLEST_PACKET - HEADER.size
"""The server's version, and then random bytes that admit one session."""

PROOF_BYTES = 32


def proof(token: str, challenge: bytes) -> bytes:
    return hmac.digest(token.encode(), challenge, "sha256")


class Kind(IntEnum):
    HELLO = 1
    """Ends any session, and asks for a challenge. The server's own HELLO holds it."""
    DATA = 2
    FLUSH = 3
    """DATA that asks for a report once all commands so far have ended."""
    RESET = 4
    """The session is over, or was never known."""
    PROOF = 5
    """Starts a session. The server's own PROOF holds a `Verdict`."""


class Verdict(IntEnum):
    ADMITTED = 0
    REFUSED = 1
    STALE = 2
    """No challenge is open: the link dropped after the HELLO, or the session has been and gone."""


class Subject(IntEnum):
    DEVICE = 0
    """`number` is a query of clGetDeviceInfo, and the answer is laid out as C has it."""
    LOG = 1
    """`number` is a program."""
    KERNEL = 2
    """`number` is a program. The answer has two bytes for each parameter: `Takes`, and a size."""


class Takes(IntEnum):
    VALUE = 0
    BUFFER = 1
    LOCAL = 2
    IMAGE = 3
    SAMPLER = 4


class CodedWrite(m.Value, tag=32, frozen=True):
    """A `Write` whose payload is coded; see `protocol.rice`."""

    buffer: int
    region: m.Region


class Source(m.Value, tag=33, frozen=True):
    """A program's source is the payload. Nano has no room to keep it until the build."""

    program: int
    size: int


class Compile(m.Value, tag=34, frozen=True):
    """Answered by an `Answer` with the build's status."""

    program: int
    options: bytes


class Ask(m.Value, tag=35, frozen=True):
    subject: Subject
    number: int
    name: str


class Answer(m.Value, tag=36, frozen=True):
    status: int
    value: bytes


class Load(m.Value, tag=37, frozen=True):
    """Make a buffer from the server's file. The `Answer` holds its size, in four bytes."""

    buffer: int
    name: bytes


Shared = m.Allocate | m.Free | m.Write | m.Read | m.Copy | m.Fill | m.Forget | m.Launch
Command = Shared | CodedWrite | Source | Compile | Ask | Load
Reply = m.Data | Answer | m.Failed | m.Done

_decode = msgspec.msgpack.Decoder(Command).decode


class Text(NamedTuple):
    """A `Source` with its payload."""

    program: int
    source: bytes


Parsed = Shared | Text | Compile | Ask | Load


class CommandReader:
    """Turns nano's stream into commands. A long write comes out in pieces, as its bytes arrive."""

    def __init__(self) -> None:
        self.count = 0
        """Messages that have arrived whole, with their payloads."""
        self._pending = bytearray()
        self._parser = self._parse()

    def feed(self, data: bytes) -> Iterator[Parsed]:
        self._pending += data
        while (command := next(self._parser)) is not None:
            yield command

    def _parse(self) -> Iterator[Parsed | None]:
        """Yields None whenever it needs more bytes."""
        while True:
            yield from self._await(2)
            length = int.from_bytes(self._take(2), "little")
            yield from self._await(length)
            try:
                command = _decode(self._take(length))
            except (msgspec.DecodeError, UnicodeError) as error:
                raise m.ProtocolError(f"a message is malformed ({error})") from None
            if isinstance(command, m.Write | CodedWrite):
                yield from self._write(command)
            elif isinstance(command, Source):
                if not 0 <= command.size <= SOURCE_BYTES:
                    raise m.ProtocolError(f"a source is past the limit of {SOURCE_BYTES} bytes")
                yield from self._await(command.size)
                yield Text(command.program, self._take(command.size))
            else:
                yield command
            self.count += 1

    def _write(self, command: m.Write | CodedWrite) -> Iterator[m.Write | None]:
        start, end = interval(command.region)
        decoder = RiceDecoder() if isinstance(command, CodedWrite) else None
        while start < end:
            size = min(end - start, _PIECE_BYTES)
            if decoder:
                while (data := decoder.take(self._pending, size)) is None:
                    yield None
            else:
                yield from self._await(size)
                data = self._take(size)
            yield m.Write(command.buffer, (start, start + size), data)
            start += size

    def _await(self, size: int) -> Iterator[None]:
        while len(self._pending) < size:
            yield None

    def _take(self, size: int) -> bytes:
        data = bytes(self._pending[:size])
        del self._pending[:size]
        return data


_PIECE_BYTES = CHUNK_BYTES // 64
"""Small enough that little decoding is left when a frame's last byte arrives."""


def interval(region: m.Region) -> tuple[int, int]:
    if len(region) != 2 or not 0 <= region[0] < region[1] < 1 << 32:
        raise m.ProtocolError("a region is not one interval")
    return region[0], region[1]
