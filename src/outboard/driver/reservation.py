"""Shared memory as the program's process maps it: nothing can touch a page until it has been lent.

Otherwise the program's `mlockall` would fill the whole mapping.
"""

import ctypes
import mmap
import os

_libc = ctypes.CDLL(None, use_errno=True)
_address, _size, _int = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_libc.mmap.argtypes = _address, _size, _int, _int, _int, ctypes.c_long
_libc.mmap.restype = _size
_libc.mprotect.argtypes = _libc.madvise.argtypes = _address, _size, _int
_FAILED = _size(-1).value


class Reservation:
    """It is never unmapped, since a forked child may still hold views of it."""

    def __init__(self, file: int, size: int) -> None:
        self._address = _libc.mmap(None, size, 0, mmap.MAP_SHARED, file, 0)
        if self._address == _FAILED:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self.view = memoryview((ctypes.c_char * size).from_address(self._address)).cast("B")

    def open_to(self, end: int) -> None:
        if _libc.mprotect(self._address, end, mmap.PROT_READ | mmap.PROT_WRITE):
            raise MemoryError

    def madvise(self, advice: int, at: int = 0, size: int = 0) -> None:
        """It is only advice: pages that the program has locked stay."""
        _libc.madvise(self._address + at, size or len(self.view), advice)
