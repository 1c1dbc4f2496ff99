"""The host that a shim starts: `NAME`, with the program's socket as its channel.

That is the name of the warm host that it may leave behind.
"""

import os
import resource
import socket
from contextlib import suppress
from typing import NoReturn

from outboard.driver import prespawn
from outboard.transport import spawn


def main(arguments: list[str]) -> NoReturn:
    raise_limits()
    with suppress(OSError):  # The pool will try again, and can say why it fails.
        prespawn.begin()
    from outboard.driver.hosting import session
    from outboard.driver.warming import Warming

    warming = Warming(arguments[0])
    os.set_inheritable(spawn.CHANNEL_FILE, False)
    if session.serve(socket.socket(fileno=spawn.CHANNEL_FILE), own=True):
        warming.leave()
    os._exit(0)


def raise_limits() -> None:
    """The program's soft limits are for the program."""
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_FSIZE):
        resource.setrlimit(limit, (resource.getrlimit(limit)[1],) * 2)
