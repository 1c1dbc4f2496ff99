"""The program's memory and functions, reached by address, and C values as bytes."""

from collections.abc import Callable, Sequence
from struct import Struct, pack
from typing import Any

import _cffi_backend

_ffi: Any = _cffi_backend.FFI()
_cast, _buffer = _ffi.cast, _ffi.buffer
_BYTES, _WORDS = _ffi.typeof("char *"), _ffi.typeof("uintptr_t *")
_PAGE = 4096

WORD = Struct("N")
"""A size, a handle or an address."""

word: Callable[[int], bytes] = WORD.pack
uint: Callable[[int], bytes] = Struct("I").pack
sint: Callable[[int], bytes] = Struct("i").pack
ulong: Callable[[int], bytes] = Struct("Q").pack


def words(values: Sequence[int]) -> bytes:
    return pack(f"{len(values)}N", *values)


def ulongs(values: Sequence[int]) -> bytes:
    return pack(f"{len(values)}Q", *values)


def text(value: str) -> bytes:
    return value.encode(errors="surrogateescape") + b"\0"


def view(address: int, size: int) -> memoryview:
    return memoryview(_buffer(_cast(_BYTES, address), size))


def read_words(address: int, count: int) -> list[int]:
    return list(view(address, count * WORD.size).cast("P"))


def read_string(address: int) -> bytes:
    return bytes(_ffi.string(_cast(_BYTES, address)))


def read_properties(address: int, c_type: str = "uint64_t") -> list[int]:
    """Names and values in turn, with the 0 that ends them. Empty for NULL."""
    items = _cast(f"{c_type} *", address)
    count = 0
    while address and items[count]:
        count += 2
    return list(items[0 : count + 1]) if address else []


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
