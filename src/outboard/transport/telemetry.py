"""The line on which a driver or a courier tells `outboard run` what it is doing.

Nobody ever waits for the listener: if it lags, records are dropped, and it is told so.
"""

import _thread
import os
import select
import socket
import struct
import time

from outboard.config.limits import MIB
from outboard.engine.journal import Dropped, Journal, Record, Spent
from outboard.protocol.frames import Frame
from outboard.protocol.messages import encode
from outboard.transport.channel import Channel
from outboard.transport.files import socket_aside

_UNSENT_BYTES = 16 * MIB
_FRAME_RECORDS = 4096
_PERIOD = 0.1
_CREDENTIALS = struct.Struct("iII")


class Telemetry:
    def __init__(self, channel: Channel, members: list[str]) -> None:
        self.channel = channel
        self._members = members

    def write(self, records: list[Record]) -> None:
        if len(self.channel.unsent) > _UNSENT_BYTES:
            records = [Dropped(len(records))]
        for at in range(0, len(records), _FRAME_RECORDS):
            journal = Journal(self._members, records[at : at + _FRAME_RECORDS])
            self.channel.send(Frame(encode(journal)))

    def drain(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self.channel.unsent and (left := until - time.monotonic()) > 0:
            poll = select.poll()
            poll.register(self.channel, select.POLLOUT)
            poll.poll(left * 1000)
            self.channel.flush()

    def close(self) -> None:
        self.channel.close()


def connect(members: list[str]) -> Telemetry | None:
    """None unless `outboard run` is listening."""
    if not (name := os.environ.get("OUTBOARD_TELEMETRY")):
        return None
    connection = socket_aside(socket.socket(socket.AF_UNIX))
    connection.setblocking(False)
    if connection.connect_ex(f"\0{name}") or peer(connection) is None:
        connection.close()
        return None
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, MIB)
    return Telemetry(Channel(connection), members)


def tell_processor_time() -> None:
    """In a helper process, for as long as it lives. On a small client the program loses that."""

    def tell(listener: Telemetry) -> None:
        told = 0.0
        while True:
            time.sleep(_PERIOD)
            if (spent := time.process_time() - told) > _PERIOD / 10:
                listener.write([Spent(spent)])
                told += spent

    if listener := connect([]):
        _thread.start_new_thread(tell, (listener,))


def peer(connection: socket.socket) -> int | None:
    """The process at the other end, unless it is another user's: any user can reach this socket."""
    raw = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    process, user, _ = _CREDENTIALS.unpack(raw)
    return process if user == os.geteuid() else None
