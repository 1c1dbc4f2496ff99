"""Moving a file between folders under Landlock's first version (Linux 5.13 to 5.18).

That version refuses every such rename, and PoCL aborts when its cache cannot make one. So seccomp
hands each rename to a helper process, which copies the file instead. The helper is as confined as
the worker, so it can do nothing that the worker could not.
"""

import contextlib
import ctypes
import fcntl
import os
import select
import shutil
import socket
import struct
import tempfile
from typing import NoReturn

from outboard.worker import seccomp

_REQUEST, _RESPONSE = struct.Struct("=QII iIQ 6Q"), struct.Struct("=QqiI")
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_LEAVE_IT_TO_THE_KERNEL = 1
_PATH_BYTES = 4096


def emulate(libc: ctypes.CDLL) -> None:
    """For this process, which must have one thread so far.

    Where seccomp has no listener to give, renames stay as they are: only PoCL minds.
    """
    if not (machine := seccomp.machine()):
        return
    worker, memory = os.getpid(), os.open("/proc/self/mem", os.O_RDONLY)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        if not os.fork():  # Before the filter, which must not catch the helper's own renames.
            ours.close()
            _help(theirs, worker, memory, machine.rename_paths)
        os.close(memory)
        if (listener := seccomp.listen_to_renames(libc, machine)) >= 0:
            socket.send_fds(ours, [b"."], [listener])
            os.close(listener)


def _help(connection: socket.socket, worker: int, memory: int, paths: tuple[int, int]) -> NoReturn:
    try:
        (listener,) = socket.recv_fds(connection, 1, 1)[1]
        # Above all the channel must go: the server learns of a crash when it closes.
        for file in {int(name) for name in os.listdir(f"/proc/{worker}/fd")} - {listener, memory}:
            with contextlib.suppress(OSError):
                os.close(file)
        poll = select.poll()
        poll.register(listener, select.POLLIN)
        while poll.poll() == [(listener, select.POLLIN)]:
            with contextlib.suppress(OSError):  # The caller may have gone meanwhile.
                _answer(listener, worker, memory, paths)
    finally:
        os._exit(0)


def _answer(listener: int, worker: int, memory: int, paths: tuple[int, int]) -> None:
    request = bytearray(_REQUEST.size)
    fcntl.ioctl(listener, _RECEIVE, request)
    number, thread, _, _, _, _, *arguments = _REQUEST.unpack(request)
    flags = _LEAVE_IT_TO_THE_KERNEL
    with contextlib.suppress(OSError, OverflowError):
        if os.path.exists(f"/proc/{worker}/task/{thread}"):
            source, target = (_text(memory, arguments[index]) for index in paths)
            if _crosses_folders(source, target):
                _move(source, target)
                flags = 0
    fcntl.ioctl(listener, _SEND, _RESPONSE.pack(number, 0, 0, flags))


def _text(memory: int, address: int) -> str:
    return os.fsdecode(os.pread(memory, _PATH_BYTES, address).partition(b"\0")[0])


def _crosses_folders(source: str, target: str) -> bool:
    absolute = os.path.isabs(source) and os.path.isabs(target)
    return (
        absolute and os.path.isfile(source) and os.path.dirname(source) != os.path.dirname(target)
    )


def _move(source: str, target: str) -> None:
    """As with a rename, nobody sees the target half written."""
    with tempfile.NamedTemporaryFile(dir=os.path.dirname(target), delete=False) as draft:
        shutil.copy(source, draft.name)
    os.rename(draft.name, target)
    os.unlink(source)
