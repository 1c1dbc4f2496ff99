"""A bar for long transfers, and a clock for long builds, on a terminal.

It is shown only while the program is blocked, and at the right edge, clear of an unfinished line.
"""

import os

from outboard.config import words
from outboard.config.say import printable
from outboard.driver import host

_DELAY = 1.0
"""How long a transfer must have run, and be likely to go on, to be worth a bar."""

_STALL = 4.0
"""Bytes that do not come for this long are waiting for a kernel, and not for the link."""

_WIDTH, _CELLS = 44, 12


class Progress:
    def __init__(self) -> None:
        self.shown = ""
        self._first: tuple[float, int] | None = None
        self._latest = (0.0, 0)
        """When the count of bytes last rose, and to what."""
        self._building = (0.0, 0.0)
        """When the program was first and last seen waiting for builds, with no long break."""

    def building(self, now: float, member: str) -> str:
        """The text for a wait for a build. Builds that follow one another share a clock."""
        first = self._building[0] if now - self._building[1] < _DELAY else now
        self._building = first, now
        if now - first < _DELAY:
            return ""
        return f"outboard: {now - first:.0f} s, building on {printable(member)}"

    def follow(self, now: float, done: int, left: int) -> str:
        """The bar's text, if there should be one. `done` counts from the start of the run."""
        if done != self._latest[1]:
            self._latest = now, done
        if not left:
            self._first = None
            return ""
        if not self._first or now - self._latest[0] > _STALL:
            self._first = self._latest = now, done
        began, before = self._first
        done -= before
        if done <= 0 or now - began < _DELAY:
            return ""
        if not self.shown and (self._latest[0] - began) * left / done < _DELAY:
            return ""
        bar = "#" * (_CELLS * done // (done + left))
        return f"outboard [{bar:.<{_CELLS}}] {words.size(done):>7} of {words.size(done + left)}"

    def show(self, text: str) -> None:
        if text == self.shown:
            return
        self.shown = text
        if os.environ.get("TERM") != "dumb" and (columns := host.columns()):
            width = min(_WIDTH, columns - 1)
            host.show(2, f"\x1b7\x1b[{columns - width}G{text[:width]:>{width}}\x1b8".encode())
