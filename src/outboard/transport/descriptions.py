"""Each member's device as it was last seen, so that start-up need not wait for the member."""

from pathlib import Path

from outboard.config import paths, store
from outboard.protocol.messages import VERSION, Description


def remembered(key: str) -> Description | None:
    return _read().get(key)


def remember(key: str, description: Description) -> None:
    if remembered(key) != description:
        with store.changing(_path()):
            store.write(_path(), _read() | {key: description}, VERSION)


def _path() -> Path:
    return paths.cache() / "descriptions"


def _read() -> dict[str, Description]:
    return store.read(_path(), dict[str, Description], VERSION) or {}
