"""Outboard's own words, which always go to standard error."""

import contextlib
import os
import time


class UserError(Exception):
    """Something that the user can mend. Its text is one line: the cause and the next step."""


def say(line: str) -> None:
    # Not through sys.stderr: inside a program, that may be replaced, closed or absent.
    with contextlib.suppress(OSError):
        os.write(2, f"outboard: {line}\n".encode(errors="replace"))


def debugging() -> bool:
    return bool(os.environ.get("OUTBOARD_DEBUG"))


def debug(process: str, event: str) -> None:
    """A line of the debug log, which holds no secret and no byte of a buffer."""
    if debugging():
        now = time.time()
        moment = f"{time.strftime('%H:%M:%S', time.localtime(now))}.{int(now % 1 * 1000):03}"
        say(f"{moment} {process}[{os.getpid()}] {printable(event)}")


def printable(text: str, most: int = 400) -> str:
    """Another machine's words, made fit for one line of a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:most])
