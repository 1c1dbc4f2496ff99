"""The tokens that a server has issued."""

import hashlib
import hmac
import re
import secrets
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec

from outboard.config import paths, store
from outboard.config.say import UserError
from outboard.config.token import SECRET_BYTES, Token
from outboard.config.values import nearest
from outboard.server import identity

_VERSION = 1


class Grant(msgspec.Struct, frozen=True):
    name: str
    secret: bytes
    created: float

    def __repr__(self) -> str:
        return f"Grant({self.name!r})"

    @property
    def folder(self) -> Path:
        """This token's caches. A new token of the same name inherits nothing."""
        return paths.cache() / "tokens" / hashlib.sha256(self.secret).hexdigest()[:24]

    def token(self) -> Token:
        return Token(identity.fingerprint(), self.secret)


def listed() -> list[Grant]:
    return store.read(_path(), list[Grant], _VERSION, precious=True) or []


def holder(secret: bytes, grants: Iterable[Grant]) -> Grant | None:
    return next((grant for grant in grants if hmac.compare_digest(grant.secret, secret)), None)


def issue(name: str) -> Grant:
    """The token of this name, created if there is none."""
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise UserError(f"{name!r} cannot name a token. Use up to 64 letters, digits and . _ - @.")
    with store.changing(_path()):
        grants = {grant.name: grant for grant in listed()}
        if name not in grants:
            grants[name] = Grant(name, secrets.token_bytes(SECRET_BYTES), time.time())
            store.write(_path(), list(grants.values()), _VERSION, precious=True)
    return grants[name]


def revoke(name: str) -> None:
    with store.changing(_path()):
        grants = {grant.name: grant for grant in listed()}
        if name not in grants:
            hint = f" Did you mean {nearest(name, grants)!r}?" if grants else ""
            raise UserError(f"there is no token named {name!r}.{hint}")
        revoked = grants.pop(name)
        store.write(_path(), list(grants.values()), _VERSION, precious=True)
    shutil.rmtree(revoked.folder, ignore_errors=True)


def _path() -> Path:
    return identity.folder() / "tokens.json"
