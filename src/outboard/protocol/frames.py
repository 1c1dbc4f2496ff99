"""Frames between processes of one machine: messages on a socket, bulk bytes in shared memory.

A frame's body is a list of messages. Its last message may have a payload (bulk bytes that go with
it) or a room (space for bulk bytes that will answer it). The side that sends commands owns the
shared memory, and lends both until the `Done` that covers the message. A reply's payload is
always the oldest room not yet answered, filled exactly.

Everything that a courier needs is in the header, so it never has to decode a body.
"""

import struct

import msgspec

from outboard.config.limits import MESSAGE_BYTES
from outboard.protocol.messages import ProtocolError

_HEADER = struct.Struct("<IQIIIQBB")

PREPARE, TAKE_OVER = 1, 2
"""What a client may ask of a server: to have a standby ready, and to give it the worker's place."""

_fields = msgspec.structs.astuple


class Frame(msgspec.Struct, frozen=True, gc=False):
    body: bytes
    at: int = 0
    """Where the payload or the room lies in shared memory."""
    payload: int = 0
    room: int = 0
    """Their sizes. At most one is not 0."""
    count: int = 0
    """With commands: the number of the last one. With replies: the count of the latest `Done`."""
    key: int = 0
    """Equal for transfers of the same bytes of the same buffer, which tend to be alike; or 0."""
    element: int = 0
    """The size of the scalars that kernels see in those bytes, or 0 if unknown."""
    standby: int = 0
    """`PREPARE` or `TAKE_OVER`, to be done before this frame's commands; or 0."""

    def pack(self) -> bytes:
        body = self.body
        return _HEADER.pack(len(body), *_fields(self)[1:]) + body


class FrameReader:
    """Turns a stream of bytes back into frames."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, data: bytes) -> list[Frame]:
        pending = self._pending
        if not pending and len(data) >= _HEADER.size:
            length, *rest = _HEADER.unpack_from(data)
            if _HEADER.size + length == len(data):  # The usual case: exactly one frame.
                return [Frame(data[_HEADER.size :], *rest)]
        pending += data
        frames = []
        while len(pending) >= _HEADER.size:
            length, *rest = _HEADER.unpack_from(pending)
            if length > MESSAGE_BYTES:
                raise ProtocolError(
                    f"a message of {length} bytes is past the limit on message size"
                )
            end = _HEADER.size + length
            if len(pending) < end:
                break
            frames.append(Frame(bytes(pending[_HEADER.size : end]), *rest))
            del pending[:end]
        return frames
