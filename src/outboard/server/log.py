"""A server's log: a line on standard error for each event, with its time. It holds no secret."""

import select
import threading
import time

from outboard.config.say import printable, say


def log(event: str) -> None:
    # A reader that has stopped reading must not stop the server.
    poll = select.poll()
    poll.register(2, select.POLLOUT)
    if poll.poll(0):
        say(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {printable(event)}")


class RefusalLog:
    """Anyone can be refused, as often as they like, so only some lines a minute are written."""

    _LINES, _SECONDS = 30, 60.0

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._until = 0.0
        self._count = 0

    def refused(self, client: str, why: str) -> None:
        with self._lock:
            self._flush()
            if not self._count:
                self._until = time.monotonic() + self._SECONDS
            self._count += 1
            if self._count <= self._LINES:
                log(f"refused {client}: {why}")

    def tick(self) -> None:
        with self._lock:
            self._flush()

    def _flush(self) -> None:
        if time.monotonic() > self._until:
            if self._count > self._LINES:
                log(f"refused {self._count - self._LINES} more connections in the last minute")
            self._count = 0
