"""Under `outboard run`, the first member's process starts while the driver is still loading.

Each takes as long to import as the other, so this nearly halves the time that a program waits.
Nothing that is slow to import belongs here.
"""

import mmap
import os
from socket import socket

from outboard.transport import spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outboard.transport.channel import Channel

COURIER, WORKER = "outboard.transport.courier", "outboard.worker.main"

_memory: list[tuple[int, mmap.mmap]] = []
_waiting: dict[str, socket] = {}


def begin() -> None:
    policy = os.environ.get("OUTBOARD_POLICY")
    if policy and not _memory:
        _memory.append(spawn.shared_memory())
        module = COURIER if policy == "remote" else WORKER
        _waiting[module] = spawn.start_ahead(module, memory=_memory[0][0])


def shared_memory() -> tuple[int, mmap.mmap]:
    return _memory.pop() if _memory else spawn.shared_memory()


def start(module: str, *arguments: str, memory: int) -> "Channel":
    if waiting := _waiting.pop(module, None):
        return spawn.instruct(waiting, arguments)
    return spawn.start(module, *arguments, memory=memory)


def abandon() -> None:
    while _memory:
        os.close(_memory.pop()[0])
    while _waiting:
        _waiting.popitem()[1].close()
