"""The loop that moves bytes between a channel and a TLS connection, for either end of a pipe."""

import os
import select
import socket
import ssl
from collections.abc import Callable
from select import POLLIN, POLLOUT
from time import monotonic

from outboard.config.limits import BACKLOG_BYTES, KIB, MIB
from outboard.protocol.end import NEAR_SECONDS, End
from outboard.transport.channel import Channel
from outboard.transport.spinning import Spinner

_TLS_RECORD = 16 * KIB
_TURN_BYTES = MIB  # Then the other direction, and the channel, get their turn.
_READ_BOTH = (POLLIN, POLLIN)
_NOT_NOW = (ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Pipe:
    def __init__(self, channel: Channel, end: End, wakeup: int) -> None:
        """Another thread may write to the eventfd `wakeup` to make `run` return."""
        self.channel: Channel | None = channel
        """None once its other side has closed."""
        self.connection: ssl.SSLSocket | None = None
        """None while the link is cut."""
        self.discarding = False
        """Set once the peer has broken the protocol: what it sends is then thrown away."""
        self._end = end
        self._wakeup = wakeup
        self._poll = select.poll()
        self._poll.register(wakeup, POLLIN)
        self._local = channel.fileno()
        self._remote = -1
        self._watched: tuple[int, int] | None = None
        self._more_to_write = False
        self._spinner = Spinner()

    def attach(self, connection: ssl.SSLSocket, greeting: bytes) -> None:
        self.detach()
        try:
            connection.sendall(greeting)  # Too small to block on a new connection.
        except OSError:
            connection.close()
            return
        connection.setblocking(False)
        self.connection, self._remote = connection, connection.fileno()
        self._watch()

    def detach(self) -> None:
        if self.connection:
            self._poll.unregister(self._remote)
            self.connection.close()
        self.connection, self._remote, self._watched = None, -1, None
        self._more_to_write = False

    def drop_channel(self) -> None:
        if self.channel:
            self._poll.unregister(self._local)
        self.channel, self._local = None, -1

    def take_channel(self, channel: Channel) -> None:
        """After `drop_channel`: go on with another."""
        self.channel, self._local, self._watched = channel, channel.fileno(), None
        self._watch()

    def run(self, seconds: float, on_read: Callable[[], None] | None = None) -> None:
        """Move bytes until the time is up, `wakeup` is written, or either side ends.

        With `on_read`, return after a read too, and call it before that read's frames are sent on.
        """
        end, channel, connection = self._end, self.channel, self.connection
        outbox, wait, poll = end.outbox, self._spinner.wait, self._poll.poll
        local, remote = self._local, self._remote
        until = monotonic() + seconds
        self._spinner.near = end.round_trip < NEAR_SECONDS
        while not end.peer_close:
            if connection and (outbox.unwritten or end.waiting or end.report_due or end.has_news):
                self._write(connection)
            if self.connection is not connection or self.channel is not channel:
                return
            kept = outbox.total - outbox.acknowledged
            lagging = self._more_to_write or kept >= BACKLOG_BYTES or (channel and channel.unsent)
            if lagging or not connection or self._watched != _READ_BOTH:
                self._watch()
            left = until - monotonic()
            for file, events in wait(poll, left):
                if file == remote and connection:
                    if events != POLLOUT:
                        self._read(connection, on_read)
                        if on_read:
                            return
                elif file == local and channel and channel is self.channel:
                    self._serve(channel, events)
                elif file == self._wakeup:
                    os.eventfd_read(file)
                    return
            if left <= 0 or self.connection is not connection:
                return

    def _watch(self) -> None:
        """Each side is read only while the other keeps up."""
        unsent = len(self.channel.unsent) if self.channel else 0
        local = (self._end.backlog < BACKLOG_BYTES) * POLLIN | (unsent > 0) * POLLOUT
        remote = (unsent < BACKLOG_BYTES) * POLLIN | self._more_to_write * POLLOUT
        if (local, remote) != self._watched:
            self._watched = local, remote
            if self.channel:
                self._poll.register(self._local, local)
            if self.connection:
                self._poll.register(self._remote, remote)

    def _serve(self, channel: Channel, events: int) -> None:
        if events & POLLOUT:
            channel.flush()
        try:
            for frame in channel.receive():
                self._end.send(frame)
        except EOFError:
            self.drop_channel()

    def _write(self, connection: ssl.SSLSocket) -> None:
        end, outbox = self._end, self._end.outbox
        began = outbox.written
        self._more_to_write = True
        try:
            while (piece := end.output()) is not None:
                if len(piece) <= _TLS_RECORD:
                    outbox.wrote(connection.write(piece))
                    if not (outbox.unwritten or end.waiting or end.report_due):
                        break
                else:
                    self._write_bulk(connection, memoryview(piece))
                    if outbox.written - began >= _TURN_BYTES:
                        return
            self._more_to_write = False
        except _NOT_NOW:
            pass
        except OSError:
            self._read(connection)  # The peer may have said why.
            self.detach()

    def _write_bulk(self, connection: ssl.SSLSocket, piece: memoryview) -> None:
        written = 0
        # TLS writes a record at a time; corked, the kernel makes full segments of them.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
        try:
            while written < len(piece):
                written += connection.write(piece[written:])
        finally:
            self._end.wrote(written)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)

    def _read(self, connection: ssl.SSLSocket, on_read: Callable[[], None] | None = None) -> None:
        end, taken = self._end, 0
        while True:
            space = memoryview(bytearray(_TLS_RECORD)) if self.discarding else end.space()
            size = len(space)
            try:
                count: int = connection.read(size, space)  # type: ignore[assignment]
            except _NOT_NOW:
                return
            except OSError:
                count = 0
            if not count:
                self.detach()
                return
            frames = [] if self.discarding else end.received(count)
            if on_read:
                on_read()
            if frames and self.channel:
                self.channel.send(*frames)
            taken += count
            # After a short read TLS holds nothing back, so `poll` will show whatever is left.
            enough = count < _TLS_RECORD or taken >= _TURN_BYTES
            if enough and (count < size or not connection.pending()):
                return
