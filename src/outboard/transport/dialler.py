"""Connecting in the background, since looking up a name cannot be done without blocking."""

import os
import threading
from collections import deque

from outboard.config.address import Address
from outboard.transport import rediscovery, tls

_PATIENCE = 10.0


class Dialler:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.wakeup = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        """An eventfd, written to whenever `results` grows."""
        self.results: deque[tls.Dialled | OSError] = deque()

    def dial(self) -> None:
        threading.Thread(target=self._dial, daemon=True).start()

    def _dial(self) -> None:
        try:
            self.results.append(rediscovery.dial(self.address, _PATIENCE))
        except OSError as error:
            self.results.append(error)
        os.eventfd_write(self.wakeup, 1)
