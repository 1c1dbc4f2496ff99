"""The program's process, and C values as bytes.

The functions in `_REACHING` are the driver's only way to the program's memory, code and files.
Here they reach into this process. A host puts others in their place.
"""

import contextlib
import os
from collections.abc import Callable, Sequence
from struct import Struct, pack
from typing import Any

import _cffi_backend

_ffi: Any = _cffi_backend.FFI()
_cast, _buffer = _ffi.cast, _ffi.buffer
_BYTES, _WORDS = _ffi.typeof("char *"), _ffi.typeof("uintptr_t *")
_PAGE = 4096
_REACHING = (
    *("view", "source", "target", "read_string", "write", "write_word", "allocate", "function"),
    *("resolve", "load", "show", "columns"),
)

WORD = Struct("N")
"""A size, a handle or an address."""
_ULONG = Struct("Q")

word: Callable[[int], bytes] = WORD.pack
uint: Callable[[int], bytes] = Struct("I").pack
sint: Callable[[int], bytes] = Struct("i").pack
ulong: Callable[[int], bytes] = _ULONG.pack


def words(values: Sequence[int]) -> bytes:
    return pack(f"{len(values)}N", *values)


def ulongs(values: Sequence[int]) -> bytes:
    return pack(f"{len(values)}Q", *values)


def text(value: str) -> bytes:
    return value.encode(errors="surrogateescape") + b"\0"


def reach_through(other: object) -> None:
    globals().update({name: getattr(other, name) for name in _REACHING})


def view(address: int, size: int) -> memoryview:
    """Bytes to be read at once."""
    return memoryview(_buffer(_cast(_BYTES, address), size))


source = view
"""The same, but past CHUNK_BYTES they are only to be measured and sliced."""

target = view
"""Bytes that are only to be measured, sliced and assigned to."""


def read_words(address: int, count: int) -> list[int]:
    return list(view(address, count * WORD.size).cast("P"))


def read_string(address: int) -> bytes:
    return bytes(_ffi.string(_cast(_BYTES, address)))


def read_properties(address: int, item: Struct = _ULONG) -> list[int]:
    """Names and values in turn, with the 0 that ends them. Empty for NULL."""
    items: list[int] = []
    while address and (len(items) % 2 == 0 or items[-1]):
        items += item.unpack(view(address + len(items) * item.size, item.size))
    return items


def write(address: int, data: bytes) -> None:
    """Fills an optional result: NULL means that the program does not want it."""
    if address:
        view(address, len(data))[:] = data


def write_word(address: int, value: int) -> None:
    _cast(_WORDS, address)[0] = value


def allocate(size: int) -> tuple[int, object]:
    """The address of zeroed, page-aligned memory, and the object that keeps it."""
    block = _ffi.new("char[]", size + _PAGE)
    return -(-int(_cast("uintptr_t", block)) // _PAGE) * _PAGE, block


def function(address: int, *parameters: str) -> Callable[..., None]:
    """One of the program's callbacks. It runs without the GIL."""
    callback: Callable[..., None] = _cast(f"void(*)({','.join(parameters)})", address)
    return callback


def resolve(folder: str) -> str:
    return os.path.realpath(folder)


def load(path: str, most: int) -> bytes | None:
    """The start of a regular file, or None if it cannot be read."""
    if not os.path.isfile(path):
        return None
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(most)
    return None


def show(file: int, data: bytes) -> None:
    # As with C's printf, a closed output is no failure.
    with contextlib.suppress(OSError), open(file, "wb", closefd=False) as output:
        output.write(data)


def columns() -> int:
    """Of the terminal, if the program is in its foreground. Otherwise 0."""
    with contextlib.suppress(OSError):
        if os.tcgetpgrp(2) == os.getpgrp():
            return os.get_terminal_size(2).columns or 80
    return 0
