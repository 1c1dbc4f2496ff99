"""Stored values: versioned, private, and replaced whole or not at all.

A name that ends in `.json` holds JSON; any other holds MessagePack.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import TypeVar

import msgspec

from outboard.config.paths import make_private
from outboard.config.say import UserError

T = TypeVar("T")


class _Stored(msgspec.Struct):
    version: int
    value: msgspec.Raw


def read(path: Path, type: type[T], version: int, *, precious: bool = False) -> T | None:
    """The stored value, or None if there is none.

    A file that is damaged or of another version counts as none, unless it is `precious`: the next
    write would destroy it, so that is an error.
    """
    try:
        stored = _format(path).decode(path.read_bytes(), type=_Stored)
        if stored.version != version:
            raise ValueError(f"it has version {stored.version}, and this Outboard reads {version}")
        value: T = _format(path).decode(stored.value, type=type)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, msgspec.DecodeError) as error:
        if precious:
            raise UserError(f"cannot read {path}: {error}. Mend it or move it aside.") from None
        return None
    return value


def write(path: Path, value: object, version: int, *, precious: bool = False) -> None:
    replace(path, _format(path).encode({"version": version, "value": value}), precious=precious)


def replace(path: Path, content: bytes | memoryview, *, precious: bool = False) -> None:
    """Give a file new content, with mode 0600. What is `precious` reaches the disk first."""
    draft = make_private(path.parent) / f".{os.urandom(8).hex()}"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            if precious:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


@contextlib.contextmanager
def changing(path: Path) -> Iterator[None]:
    """Keep other processes from changing a file between a read and a write."""
    folder = os.open(make_private(path.parent), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def _format(path: Path) -> ModuleType:
    return msgspec.json if path.suffix == ".json" else msgspec.msgpack
