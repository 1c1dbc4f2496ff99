"""The driver's descriptors, in a process that is not its own.

A program may close descriptors that it did not open, its standard ones too, and the next file to be
opened takes the lowest number that is free. So the driver keeps its own far above the program's:
then no byte meant for one file goes to another.
"""

import fcntl
import os
import resource
from socket import socket

_CEILING, _ROOM = 1024, 128

_lowest = 0


def make_room() -> bool:
    """False if the program's limit leaves too few to share."""
    global _lowest
    allowed, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    _lowest = min(allowed, _CEILING) - _ROOM
    return _lowest >= _ROOM


def aside(file: int) -> int:
    if file >= _lowest:
        return file
    try:
        return fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, _lowest)
    finally:
        os.close(file)


def socket_aside(connection: socket) -> socket:
    return socket(fileno=aside(connection.detach()))
