"""Leaves a warm host behind a short program, since another is likely to follow.

A warm host saves some tenths of a second, and each wait costs more through it. So only a short
program leaves one, and a long one ends it.
"""

import os
from contextlib import suppress
from time import monotonic

from outboard.config import settings
from outboard.config.say import UserError
from outboard.transport import spawn

SHORT_SECONDS = 5.0


class Warming:
    def __init__(self, name: str) -> None:
        """The shim's name for all that a process started from this one would inherit."""
        self._name = name
        self._began = monotonic()
        self._environment = dict(os.environ)

    def leave(self) -> None:
        # With OUTBOARD_DEBUG it would keep the program's standard error open.
        if monotonic() < self._began + SHORT_SECONDS and not os.environ.get("OUTBOARD_DEBUG"):
            with suppress(OSError, UserError):
                if settings.load().warm:
                    module = "outboard.driver.hosting.warm"
                    spawn.start(module, self._name, environment=self._environment).close()
