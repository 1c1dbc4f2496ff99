"""A session's workers: the one that runs its commands, and a standby that can take its place.

A client asks for the standby before it has steps run ahead that might do harm. If those turn out to
be wrong, nothing that ran them is used again: the standby starts from a snapshot.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress

from outboard.protocol.frames import PREPARE, Frame
from outboard.protocol.messages import encode
from outboard.server.workers import Worker
from outboard.transport import spawn


class Crew:
    def __init__(self, take: Callable[[], Worker]) -> None:
        self._take = take
        self._snapshots = os.fdopen(spawn.memory_file(), "rb", 0)
        self.worker = self._recruit(0)
        self.standby: Worker | None = None

    def prepare(self) -> None:
        self.standby = self.standby or self._recruit(PREPARE)

    def take_over(self) -> None:
        assert self.standby is not None
        # A GPU's driver takes a while to let go of a process.
        threading.Thread(target=self.worker.stop).start()
        self.worker, self.standby = self.standby, None

    def memory(self) -> int:
        """Bytes of this machine's memory that they and their snapshots hold."""
        held = sum(each.memory() for each in (self.worker, self.standby) if each)
        with suppress(OSError, ValueError):  # Another thread may have just ended the session.
            held += os.fstat(self._snapshots.fileno()).st_blocks * 512
        return held

    def stop(self) -> None:
        for each in filter(None, (self.worker, self.standby)):
            each.stop()
        self._snapshots.close()

    def _recruit(self, standby: int) -> Worker:
        worker = self._take()
        with suppress(ConnectionError):  # Its channel will show that it has ended.
            worker.channel.send_file(self._snapshots.fileno(), Frame(encode([]), standby=standby))
        return worker
