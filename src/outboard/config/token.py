"""A token: the fingerprint by which a client knows its server, and the secret that admits it."""

import base64
import binascii

from outboard.config.say import UserError

FINGERPRINT_BYTES = 32
SECRET_BYTES = 16
_PREFIX = "ob1"
_LENGTH = len(_PREFIX) + (FINGERPRINT_BYTES + SECRET_BYTES + 2) * 8 // 5


class Token:
    """Not a tuple, so that no `repr` or log line shows its secret by accident."""

    def __init__(self, fingerprint: bytes, secret: bytes) -> None:
        self.fingerprint = fingerprint
        self.secret = secret

    def reveal(self) -> str:
        content = self.fingerprint + self.secret
        return _PREFIX + base64.b32encode(content + _check(content)).decode().lower()


def parse(text: str) -> Token:
    """Read a token, however a terminal, a chat or a mail has wrapped or quoted it."""
    letters = _letters(text)
    advice = "Copy the whole line that `outboard token` prints on the server."
    if not letters.startswith(_PREFIX):
        raise UserError(f"that is not a token: tokens begin with {_PREFIX}. {advice}")
    try:
        raw = base64.b32decode(letters.removeprefix(_PREFIX), casefold=True)
    except ValueError:
        raw = b""
    content, check = raw[:-2], raw[-2:]
    if len(content) != FINGERPRINT_BYTES + SECRET_BYTES or check != _check(content):
        raise UserError(f"the token is cut short or mistyped. {advice}")
    return Token(content[:FINGERPRINT_BYTES], content[FINGERPRINT_BYTES:])


def unfinished(text: str) -> bool:
    """Whether this is only the beginning of a token."""
    letters = _letters(text)
    return letters.startswith(_PREFIX) and len(letters) < _LENGTH


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text)).lower()


def _check(content: bytes) -> bytes:
    return binascii.crc_hqx(content, 0).to_bytes(2)
