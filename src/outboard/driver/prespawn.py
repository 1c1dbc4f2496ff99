"""Under `outboard run`, the first member's process starts while the driver is still loading.

Each takes as long to import as the other, so this nearly halves the time that a program waits.
Nothing that is slow to import belongs here.
"""

import os
from socket import socket

from outboard.driver.reservation import Reservation
from outboard.transport import spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outboard.transport.channel import Channel

COURIER, WORKER = "outboard.transport.courier", "outboard.worker.main"

_memory: list[tuple[int, Reservation]] = []
_waiting: dict[str, tuple[socket, tuple[str, ...]]] = {}
"""By module: each process that has been started, and the arguments that it was given."""


def choosing(device: str) -> list[str]:
    """A worker's arguments."""
    return ["--device", device] if device else []


def begin() -> None:
    policy = os.environ.get("OUTBOARD_POLICY")
    if policy and not _memory:
        module = COURIER if policy == "remote" else WORKER
        _waiting[module] = spawn.start_ahead(module, memory=_memory_file()), (spawn.AHEAD,)


def fork(module: str, *arguments: str) -> None:
    if module not in _waiting:
        _waiting[module] = spawn.fork(module, *arguments, memory=_memory_file()), arguments


def shared_memory() -> tuple[int, Reservation]:
    return _memory.pop() if _memory else spawn.shared_memory_as(Reservation)


def start(module: str, *arguments: str, memory: int) -> "Channel":
    if module in _waiting:
        connection, given = _waiting.pop(module)
        if given == (spawn.AHEAD,):
            return spawn.instruct(connection, arguments)
        if given == arguments:
            return spawn.channel_over(connection)
        connection.close()
    return spawn.start(module, *arguments, memory=memory)


def _memory_file() -> int:
    if not _memory:
        _memory.append(shared_memory())
    return _memory[0][0]


def abandon() -> None:
    while _memory:
        os.close(_memory.pop()[0])
    while _waiting:
        _waiting.popitem()[1][0].close()
