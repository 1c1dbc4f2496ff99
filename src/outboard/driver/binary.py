"""A program binary: the recipe that builds the program on any member, with a checksum."""

import zlib

import msgspec

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.protocol.messages import Recipe, decode_recipe, encode

_FORMAT = b"Outboard program 1\n"
_BODY = len(_FORMAT) + 4


def pack(recipe: Recipe) -> bytes:
    body = encode(recipe)
    return _header(body) + body


def unpack(binary: memoryview) -> Recipe:
    body = binary[_BODY:]
    if binary[:_BODY] != _header(body):
        raise CLError(cl.INVALID_BINARY)
    try:
        return decode_recipe(body)
    except msgspec.DecodeError:
        raise CLError(cl.INVALID_BINARY) from None


def _header(body: bytes | memoryview) -> bytes:
    return _FORMAT + zlib.crc32(body).to_bytes(4, "little")
