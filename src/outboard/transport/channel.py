"""A Unix socket that carries frames and never blocks its owner on a send."""

import socket

from outboard.protocol.frames import Frame, FrameReader


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.unsent = bytearray()
        """While this is not empty, call `flush` whenever the socket can be written."""
        self._reader = FrameReader()

    def fileno(self) -> int:
        return self.socket.fileno()

    def send(self, *frames: Frame) -> None:
        for frame in frames:
            self.unsent += frame.pack()
        self.flush()

    def flush(self) -> None:
        try:
            del self.unsent[: self.socket.send(self.unsent, _QUIETLY)]
        except BlockingIOError:
            pass
        except ConnectionError:
            self.unsent.clear()  # `receive` reports the end, after the peer's last words.

    def receive(self, *, wait: bool = False) -> list[Frame]:
        """The frames that have arrived, perhaps none. Raises EOFError once the peer has gone."""
        try:
            data = self.socket.recv(65536, 0 if wait else _AT_ONCE)
        except BlockingIOError:
            return []
        except ConnectionError:
            data = b""
        if not data:
            raise EOFError
        return self._reader.feed(data)

    def send_file(self, file: int, frame: Frame) -> None:
        """Pass a file, with the first frame of all."""
        socket.send_fds(self.socket, [frame.pack()], [file])

    def receive_file(self) -> int | None:
        """Wait for the first frame to begin, and take its file if it has one."""
        data, files, _, _ = socket.recv_fds(self.socket, 1, 1)
        self._reader.feed(data)
        return files[0] if files else None

    def close(self) -> None:
        self.socket.close()


_AT_ONCE = int(socket.MSG_DONTWAIT)
# A C program has not set SIGPIPE aside as Python does.
_QUIETLY = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
