"""CPX, the packets of the Crazyflie's AI-deck. The deck listens on TCP, so the server dials.

The deck's Wi-Fi chip misreads a length that arrives in two pieces, and hangs if its peer closes
inside a packet. So `write` has TCP carry each packet whole, in a segment of its own.
"""

import fcntl
import socket
import struct
import termios

from outboard.config.address import Address
from outboard.protocol.messages import ProtocolError
from outboard.protocol.nano import HEADER, HELLO, Kind

PORT = 5000
STM32, HOST, GAP8 = 1, 3, 4
CONSOLE, APP = 2, 5
DATA_BYTES = 1020
STM32_DATA_BYTES = 98

_HEADER = struct.Struct("<HBB")
"""The length of all that follows it, the route, and the function."""
_ROUTE_BYTES = 2
_LAST_PACKET = 1 << 6

_TCP_INFO = struct.Struct("228xI")
"""Linux's `tcp_info`, as far as the peer's window. Before 5.4 it ends sooner."""

_PATIENCE_SECONDS = 6
"""A deck may stall for 3 s. One that loses power just falls silent, and is dialled again."""


def route(source: int, destination: int) -> int:
    return _LAST_PACKET | source << 3 | destination


class CpxFraming:
    def __init__(self) -> None:
        self._pending = bytearray()
        self._node = GAP8
        """The processor that runs nano: the one that last sent a hello."""

    def restart(self) -> None:
        self._pending.clear()

    def pack(self, packet: bytes) -> bytes:
        return _HEADER.pack(_ROUTE_BYTES + len(packet), route(HOST, self._node), APP) + packet

    def feed(self, data: bytes) -> list[bytes]:
        """Nano's packets, without the console's and the like."""
        pending, packets = self._pending, []
        pending += data
        while len(pending) >= _HEADER.size:
            length, path, function = _HEADER.unpack_from(pending)
            if not 0 <= length - _ROUTE_BYTES <= DATA_BYTES:
                raise ProtocolError("it does not speak CPX")
            end = _HEADER.size + length - _ROUTE_BYTES
            if len(pending) < end:
                break
            source, packet = path >> 3 & 7, bytes(pending[_HEADER.size : end])
            del pending[:end]
            if function == APP and _is_hello(packet):
                self._node = source
            if function == APP and source == self._node:
                packets.append(packet)
        return packets


def _is_hello(packet: bytes) -> bool:
    return len(packet) == HEADER.size + HELLO.size and packet[0] == Kind.HELLO


def write(connection: socket.socket, packet: bytes) -> int:
    """Send a packet only once the deck's window has room, since TCP would cut it to fit."""
    info = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    (window,) = _TCP_INFO.unpack(info.ljust(_TCP_INFO.size, b"\xff"))
    (queued,) = struct.unpack("i", fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)))
    if queued + len(packet) > window:
        raise BlockingIOError
    return connection.send(packet, socket.MSG_EOR)


def dial(address: Address) -> socket.socket:
    connection = socket.create_connection(address, timeout=2)
    connection.setblocking(False)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in (
        (socket.TCP_NODELAY, 1),
        (socket.TCP_KEEPIDLE, 1),
        (socket.TCP_KEEPINTVL, 1),
        (socket.TCP_USER_TIMEOUT, _PATIENCE_SECONDS * 1000),
    ):
        connection.setsockopt(socket.IPPROTO_TCP, option, value)
    return connection
