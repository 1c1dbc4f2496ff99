"""A worker's process: one session on one real device."""

import argparse
import os
import select
import signal
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NoReturn

import msgspec

from outboard.protocol.arena import Arena
from outboard.protocol.frames import Frame
from outboard.protocol.messages import Lost, ProtocolError, Ready, Reply, encode
from outboard.transport import spawn
from outboard.transport.channel import Channel
from outboard.worker import confine, icd_scan, loader, reclaiming
from outboard.worker.output import Output

_SPARE_AFTER_SECONDS = 3.0
"""A server's worker that stays idle for this long is a spare, and has time to warm its compiler."""


def main(arguments: Sequence[str]) -> NoReturn:
    parser = argparse.ArgumentParser(prog="outboard.worker")
    parser.add_argument("--device")
    parser.add_argument("--index", type=int, help="exactly this device")
    parser.add_argument("--offer", type=int, nargs="*", help="name the other devices, but these")
    parser.add_argument("--confine", type=Path)
    parser.add_argument("--memory", type=int)
    options = parser.parse_args(arguments)

    channel = spawn.inherited_channel()
    with suppress(EOFError, ConnectionError):
        _tell(channel, _serve(channel, options))
    os._exit(0)  # A driver's own exit handlers would wait for its kernels.


def _serve(channel: Channel, options: argparse.Namespace) -> Lost:
    device, folder, limit = options.device, options.confine, options.memory
    shared = spawn.inherited_memory()
    output = Output()
    if device and icd_scan.is_path(device) and os.path.exists(device):
        device = os.path.abspath(device)
    try:
        if folder:
            reclaiming.prepare()
            confine.enter(folder, icd_scan.libraries(device))
    except OSError as error:
        return Lost(f"the worker could not be confined: {error}.", "refused")

    try:
        loader.prepare(device)
        os.chdir("/")
        from outboard.worker import drivers, pinning, replies, session

        with nullcontext() if folder else _watched():  # A server ends its own workers.
            threading.Thread(target=_exit_on_hangup, daemon=True).start()
            queue = drivers.choose(device, options.index)
            description = drivers.describe(queue)
    except (loader.NoDevice, ImportError) as error:
        return Lost(str(error), "refused")
    # A server's worker has time for this while it is a spare, and its slots are few and reused.
    arena = pinning.best_arena(shared, spawn.MEMORY_FILE, queue) if folder else Arena(shared)
    if options.offer is not None:
        others = [
            each for each in drivers.others(device, queue.device) if each not in options.offer
        ]
        description = msgspec.structs.replace(description, others=tuple(others))
    _calm_other_threads()
    _tell(channel, Ready(description))
    if folder and not select.select([channel], [], [], _SPARE_AFTER_SECONDS)[0]:
        drivers.warm_up(queue)
        output.take()

    try:
        session.Session(channel, arena, queue, output, limit).serve()
    except (ProtocolError, msgspec.DecodeError) as error:
        return Lost(f"the worker was sent a bad message: {error}.", "refused")
    except replies.DeviceLost as error:
        return Lost(f"a kernel crashed its worker ({error}). Check its memory accesses.", "crash")


def _calm_other_threads() -> None:
    """Otherwise each enqueue wakes a driver's thread, which takes the core in mid-batch."""
    for thread in {int(name) for name in os.listdir("/proc/self/task")} - {os.getpid()}:
        with suppress(OSError):
            if os.sched_getscheduler(thread) == os.SCHED_OTHER:
                os.sched_setscheduler(thread, os.SCHED_BATCH, os.sched_param(0))


def _tell(channel: Channel, notice: Reply) -> None:
    channel.socket.sendall(Frame(encode([notice])).pack(), socket.MSG_NOSIGNAL)


@contextmanager
def _watched() -> Iterator[None]:
    """A driver that hangs as it loads holds Python's lock, so only another process can end it."""
    worker, (over, busy) = os.getpid(), os.pipe()
    if not (watcher := os.fork()):
        os.close(busy)
        poll = select.poll()
        poll.register(spawn.CHANNEL_FILE, select.POLLRDHUP)
        poll.register(over, select.POLLIN)
        if over not in dict(poll.poll()):
            os.kill(worker, signal.SIGKILL)
        os._exit(0)
    try:
        yield
    finally:
        os.write(busy, b".")
        os.close(busy)
        os.close(over)
        with suppress(ChildProcessError):  # The program may have handed down an ignored SIGCHLD.
            os.waitpid(watcher, 0)


def _exit_on_hangup() -> NoReturn:
    """The main thread may be waiting for a kernel that never ends."""
    poll = select.poll()
    poll.register(spawn.CHANNEL_FILE, select.POLLRDHUP)
    poll.poll()
    os._exit(0)
