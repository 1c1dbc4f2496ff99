"""What each running server says of itself, in a file that only its owner can read."""

import contextlib
import fcntl
import os
import shutil
from pathlib import Path

import msgspec

from outboard.config import paths, store

_VERSION = 1


class SessionStatus(msgspec.Struct):
    token: str
    client: str
    connected: bool
    started: float
    commands: int
    memory: int
    received: int
    sent: int
    silent: int = 0
    """For an orphan, the seconds since its client was last heard."""


class ServerStatus(msgspec.Struct):
    pid: int
    address: str
    devices: list[str]
    confined: bool
    started: float
    sessions: list[SessionStatus]
    cache: dict[str, int]
    """Bytes in each token's content cache."""


class StatusFile:
    """A folder that stays locked for as long as its server lives."""

    def __init__(self) -> None:
        with store.changing(_folder() / "servers"):
            self._folder = paths.make_private(_folder() / os.urandom(8).hex())
            self._lock = os.open(self._folder, os.O_RDONLY)
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        self._posted: ServerStatus | None = None

    def post(self, status: ServerStatus) -> None:
        if status != self._posted:
            with contextlib.suppress(OSError):  # A full disk must not stop the server.
                store.write(self._folder / "status.json", status, _VERSION)
                self._posted = status

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        os.close(self._lock)


def running() -> list[ServerStatus]:
    """The servers of this user on this machine. Clears away what killed ones left."""
    found = []
    with store.changing(_folder() / "servers"):
        for folder in _folder().iterdir():
            try:
                lock = os.open(folder, os.O_RDONLY)
            except FileNotFoundError:
                continue
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder, ignore_errors=True)
            except BlockingIOError:
                found.append(store.read(folder / "status.json", ServerStatus, _VERSION))
            finally:
                os.close(lock)
    return sorted(filter(None, found), key=lambda status: status.started)


def _folder() -> Path:
    return paths.cache() / "running"
