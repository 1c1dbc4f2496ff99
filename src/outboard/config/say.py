"""Outboard's own words, which always go to standard error."""

import contextlib
import os


class UserError(Exception):
    """Something that the user can mend. Its text is one line: the cause and the next step."""


def say(line: str) -> None:
    # Not through sys.stderr: inside a program, that may be replaced, closed or absent.
    with contextlib.suppress(OSError):
        os.write(2, f"outboard: {line}\n".encode(errors="replace"))


def printable(text: str, most: int = 400) -> str:
    """Another machine's words, made fit for one line of a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:most])
