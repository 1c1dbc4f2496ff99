"""A seccomp filter that leaves a worker no way to reach another process over a socket.

Landlock bounds UDP and named Unix sockets only on the newest kernels, and a desktop's session bus
leads to the whole account. NVIDIA's driver listens on a Unix socket, so those may still be made.
"""

import ctypes
import errno
import os
import socket
import struct
from typing import NamedTuple


class Machine(NamedTuple):
    architecture: int
    socket: int
    socketpair: int
    connect: int
    seccomp: int
    rename: int
    """The call that the C library's `rename` makes."""
    rename_paths: tuple[int, int]
    """Which of its arguments are the two paths."""


_MACHINES = {
    "x86_64": Machine(0xC000003E, 41, 53, 42, 317, 82, (0, 1)),
    "aarch64": Machine(0xC00000B7, 198, 199, 203, 277, 38, (1, 3)),
}
_IO_URING_SETUP = 425
_X32_CALLS = 1 << 30

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_CALL, _ARCHITECTURE, _FAMILY, _TYPE = 0, 4, 16, 24
_ALLOW, _REFUSE, _NOTIFY = 0x7FFF0000, 0x50000 | errno.EACCES, 0x7FC00000
_SET_FILTER, _KEEP_SPECULATING, _NEW_LISTENER = 1, 4, 8

_Line = tuple[int, int, str, str]
"""An operation, its value, and where to go if a test holds and if not. "" is the next line."""


def machine() -> Machine | None:
    """This machine's system calls, if they are known."""
    return _MACHINES.get(os.uname().machine) if struct.calcsize("P") == 8 else None


def listen_to_renames(libc: ctypes.CDLL, numbers: Machine) -> int:
    """Make each rename wait for an answer on the file that this returns. -1 if it cannot."""
    lines = [
        (_LOAD, _CALL, "", ""),
        (_IF_EQUAL, numbers.rename, "", "allow"),
        (_RETURN, _NOTIFY, "", ""),
        (_RETURN, _ALLOW, "", ""),
    ]
    return _install(libc, numbers, lines, {"allow": 3}, _NEW_LISTENER)


def forbid_connections(libc: ctypes.CDLL) -> int:
    """For this thread and those that it starts. Returns the system call's result."""
    if (numbers := machine()) is None:
        return 0
    lines = [
        (_LOAD, _ARCHITECTURE, "", ""),
        (_IF_EQUAL, numbers.architecture, "", "refuse"),
        (_LOAD, _CALL, "", ""),
        (_IF_AT_LEAST, _X32_CALLS, "refuse", ""),
        (_IF_EQUAL, numbers.connect, "refuse", ""),
        (_IF_EQUAL, _IO_URING_SETUP, "refuse", ""),
        (_IF_EQUAL, numbers.socketpair, "socket", ""),
        (_IF_EQUAL, numbers.socket, "socket", "allow"),
    ]
    places = {"socket": len(lines)}
    lines += [  # A datagram needs no connection, so it must not be had at all.
        (_LOAD, _FAMILY, "", ""),
        (_IF_EQUAL, socket.AF_UNIX, "", "refuse"),
        (_LOAD, _TYPE, "", ""),
        (_AND, 0xF, "", ""),
        (_IF_EQUAL, socket.SOCK_STREAM, "allow", ""),
        (_IF_EQUAL, socket.SOCK_SEQPACKET, "allow", "refuse"),
    ]
    places |= {"allow": len(lines), "refuse": len(lines) + 1}
    lines += [(_RETURN, _ALLOW, "", ""), (_RETURN, _REFUSE, "", "")]
    return _install(libc, numbers, lines, places, 0)


def _install(
    libc: ctypes.CDLL, numbers: Machine, lines: list[_Line], places: dict[str, int], flags: int
) -> int:
    code = b"".join(
        struct.pack("HBBI", operation, *(places.get(to, after) - after for to in jumps), value)
        for after, (operation, value, *jumps) in enumerate(lines, 1)
    )
    held = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(lines), ctypes.addressof(held))
    return int(libc.syscall(numbers.seccomp, _SET_FILTER, _KEEP_SPECULATING | flags, program))
