"""The servers that this client has paired with, and its token for each."""

import os
from pathlib import Path

from outboard.config import paths, store, token
from outboard.config.address import Address
from outboard.config.say import UserError

_VERSION = 1


def paired() -> list[Address]:
    return [Address.parse(text) for text in _read()]


def token_for(address: Address) -> token.Token:
    """OUTBOARD_TOKEN, or the token stored at pairing."""
    text = os.environ.get("OUTBOARD_TOKEN") or _read().get(str(address))
    if not text:
        raise UserError(
            f"there is no token for {address}. "
            f"Run `outboard token` there, then `outboard pair {address}`."
        )
    return token.parse(text)


def pair(address: Address, new: token.Token) -> None:
    with store.changing(_path()):
        store.write(_path(), _read() | {str(address): new.reveal()}, _VERSION, precious=True)


def unpair(address: Address) -> None:
    with store.changing(_path()):
        tokens = _read()
        if tokens.pop(str(address), None) is None:
            raise UserError(f"{address} is not paired. `outboard devices` lists what is.")
        store.write(_path(), tokens, _VERSION, precious=True)


def _path() -> Path:
    return paths.home() / "pairings.json"


def _read() -> dict[str, str]:
    return store.read(_path(), dict[str, str], _VERSION, precious=True) or {}
