"""Catching what kernels print."""

import ctypes
import fcntl
import os

from outboard.config.limits import PRINTED_BYTES

_STDOUT = 1


class Output:
    """Makes standard output a file in memory that cannot grow, so a driver never blocks on it."""

    def __init__(self) -> None:
        file = os.memfd_create("outboard-printf", os.MFD_ALLOW_SEALING)
        os.ftruncate(file, PRINTED_BYTES)
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_GROW)
        os.dup2(file, _STDOUT)
        os.close(file)
        self._flush = ctypes.CDLL(None).fflush

    def take(self) -> bytes:
        self._flush(None)
        text = os.pread(_STDOUT, os.lseek(_STDOUT, 0, os.SEEK_CUR), 0)
        os.lseek(_STDOUT, 0, os.SEEK_SET)
        return text
