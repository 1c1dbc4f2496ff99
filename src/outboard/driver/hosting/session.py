"""One program's time with a host, from its hello until it has gone."""

import gc
import os
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from outboard import VERSION
from outboard.cl import constants as cl
from outboard.config import say
from outboard.driver import host, lock
from outboard.driver.faults import error_code
from outboard.driver.hosting.calls import Calls
from outboard.driver.hosting.line import Ended, Line, order
from outboard.driver.hosting.process import Process
from outboard.driver.objects.device import device
from outboard.driver.pool import pool
from outboard.driver.warming import SHORT_SECONDS
from outboard.protocol.shim import PROTOCOL, Order, Own

Hook = Callable[[], None] | None


def serve(connection: socket.socket, *, own: bool, greeted: Hook = None, long: Hook = None) -> bool:
    """Whether the program used the device. Threads outlive this, so the process must end next.

    `own` says that the program is this user's, so that its folder and telemetry apply here.
    `greeted` is called before any thread has started, and `long` once the program is no short one.
    """
    line = Line(connection)
    process = Process(line)
    host.reach_through(process)
    say.redirect(partial(process.show, 2))
    # This interpreter is ours, and the driver makes next to no cycles.
    gc.freeze()
    gc.set_threshold(100_000)
    tag = 0
    try:
        tag = _greet(line, process, own)
        if greeted:
            greeted()
        calls = Calls(line, process)
        line.send(order(Order.REPLY, tag=tag))
        calls.start()
    except Ended:
        return False
    except OSError as error:
        line.send(order(Order.REPLY, error_code(error) % 2**64, tag=tag))
        return False

    hangup = select.poll()
    hangup.register(connection, select.POLLRDHUP)
    if long and not hangup.poll(SHORT_SECONDS * 1000):
        long()
    hangup.poll()
    lock.acquire()
    if not calls.left:  # An app is killed, and never exits.
        pool.close()
    return bool(pool.descriptions)


def _greet(line: Line, process: Process, own: bool) -> int:
    while not line.calls:
        select.select([line.socket], [], [])
        line.receive()
    match line.calls.popleft():
        case Own.HELLO, (int(protocol), int(platform), bytes() | None as telemetry), tag, _ if (
            protocol == PROTOCOL
        ):
            device.join(platform)
        case _, _, tag, _:
            say.say(
                f"the driver's library is not from this host's Outboard, {VERSION}. "
                "Build it again, or run `outboard install` again."
            )
            line.send(order(Order.REPLY, cl.INVALID_PLATFORM % 2**64, tag=tag))
            raise Ended
    os.environ.pop("OUTBOARD_TELEMETRY", None)
    if own:
        if telemetry:
            os.environb[b"OUTBOARD_TELEMETRY"] = telemetry
        with suppress(OSError):
            os.chdir(process.resolve(os.curdir))
    return tag
