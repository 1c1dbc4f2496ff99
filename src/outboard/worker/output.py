"""Catching what kernels print."""

import ctypes
import os

from outboard.config.limits import PRINTED_BYTES
from outboard.transport import spawn

_STDOUT = 1


class Output:
    """Makes standard output a file in memory that cannot grow, so a driver never blocks on it."""

    def __init__(self) -> None:
        file, _ = spawn.shared_memory(PRINTED_BYTES)
        os.dup2(file, _STDOUT)
        os.close(file)
        self._flush = ctypes.CDLL(None).fflush

    def take(self) -> bytes:
        self._flush(None)
        text = os.pread(_STDOUT, os.lseek(_STDOUT, 0, os.SEEK_CUR), 0)
        os.lseek(_STDOUT, 0, os.SEEK_SET)
        return text
