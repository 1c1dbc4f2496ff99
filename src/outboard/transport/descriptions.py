"""Each member's device as it was last seen, so that start-up need not wait for the member."""

from pathlib import Path

from outboard.config import paths, store
from outboard.config.address import Address
from outboard.config.limits import SERVER_DEVICES
from outboard.protocol.messages import Description

_VERSION = 1


def member_name(server: Address, device: int) -> str:
    return f"{server}/{device}" if device else str(server)


def offered(server: Address) -> list[int]:
    """The devices that a server had when it was last seen."""
    best = remembered(str(server))
    return list(dict.fromkeys([0, *(best.others if best else ())]))[:SERVER_DEVICES]


def remembered(key: str) -> Description | None:
    return _read().get(key)


def remember(key: str, description: Description) -> None:
    if remembered(key) != description:
        with store.changing(_path()):
            store.write(_path(), _read() | {key: description}, _VERSION)


def _path() -> Path:
    return paths.cache() / "descriptions"


def _read() -> dict[str, Description]:
    return store.read(_path(), dict[str, Description], _VERSION) or {}
