"""CPX, the packets of the Crazyflie's AI-deck. The deck listens on TCP, so the server dials."""

import socket
import struct

from outboard.config.address import Address
from outboard.protocol.messages import ProtocolError

PORT = 5000
HOST, GAP8 = 3, 4
CONSOLE, APP = 2, 5
DATA_BYTES = 1020

_HEADER = struct.Struct("<HBB")
"""The length of all that follows it, the route, and the function."""
_ROUTE_BYTES = 2
_LAST_PACKET = 1 << 6

_PATIENCE_SECONDS = 6
"""A deck may stall for 3 s. One that loses power just falls silent, and is dialled again."""


def route(source: int, destination: int) -> int:
    return _LAST_PACKET | source << 3 | destination


class CpxFraming:
    def __init__(self) -> None:
        self._pending = bytearray()

    def pack(self, packet: bytes) -> bytes:
        return _HEADER.pack(_ROUTE_BYTES + len(packet), route(HOST, GAP8), APP) + packet

    def feed(self, data: bytes) -> list[bytes]:
        """The packets that the GAP8's application sent, without its console's and the like."""
        pending, packets = self._pending, []
        pending += data
        while len(pending) >= _HEADER.size:
            length, path, function = _HEADER.unpack_from(pending)
            if not 0 <= length - _ROUTE_BYTES <= DATA_BYTES:
                raise ProtocolError("it does not speak CPX")
            end = _HEADER.size + length - _ROUTE_BYTES
            if len(pending) < end:
                break
            if function == APP and path >> 3 & 7 == GAP8:
                packets.append(bytes(pending[_HEADER.size : end]))
            del pending[:end]
        return packets


def dial(address: Address) -> socket.socket:
    connection = socket.create_connection(address, timeout=2)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in (
        (socket.TCP_NODELAY, 1),
        (socket.TCP_KEEPIDLE, 1),
        (socket.TCP_KEEPINTVL, 1),
        (socket.TCP_USER_TIMEOUT, _PATIENCE_SECONDS * 1000),
    ):
        connection.setsockopt(socket.IPPROTO_TCP, option, value)
    return connection
