"""Outboard's own words, which always go to standard error."""

import contextlib
import os
from collections.abc import Callable
from functools import partial


class UserError(Exception):
    """Something that the user can mend. Its text is one line: the cause and the next step."""


# Not sys.stderr: inside a program, that may be replaced, closed or absent.
_write: Callable[[bytes], object] = partial(os.write, 2)


def redirect(write: Callable[[bytes], object]) -> None:
    """For a process that speaks on another's standard error."""
    global _write
    _write = write


def say(line: str) -> None:
    with contextlib.suppress(OSError):
        _write(f"outboard: {line}\n".encode(errors="replace"))


def printable(text: str, most: int = 400) -> str:
    """Another machine's words, made fit for one line of a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:most])
