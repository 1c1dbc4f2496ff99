"""The first message in each direction of a connection: a version, a length, then MessagePack."""

import struct
from typing import Generic, TypeVar

import msgspec

from outboard.protocol.messages import VERSION, ProtocolError, encode
from outboard.protocol.records import Hello, Refusal, Welcome, decode

T = TypeVar("T")

_PREFIX = struct.Struct("<HI")


class OtherVersion(ProtocolError):
    """The peer speaks another version of the protocol."""


def pack(greeting: Hello | Welcome | Refusal) -> bytes:
    content = encode(greeting)
    return _PREFIX.pack(VERSION, len(content)) + content


class Reader(Generic[T]):
    """Takes exactly one greeting, and none of what follows it."""

    def __init__(self, decoder: msgspec.msgpack.Decoder[T], most: int) -> None:
        self._decoder = decoder
        self._most = most
        self._buffer = bytearray(_PREFIX.size)
        self._filled = 0

    def space(self) -> memoryview:
        return memoryview(self._buffer)[self._filled :]

    def received(self, count: int) -> T | None:
        self._filled += count
        if self._filled < len(self._buffer):
            return None
        if self._filled > _PREFIX.size:
            return decode(self._decoder, self._buffer[_PREFIX.size :])
        version, length = _PREFIX.unpack(self._buffer)
        if version != VERSION:
            raise OtherVersion(f"it speaks version {version} of the protocol, not {VERSION}")
        if not 0 < length <= self._most:
            raise ProtocolError(f"a hello of {length} bytes is past the limit on its size")
        self._buffer = self._buffer + bytes(length)
        return None
