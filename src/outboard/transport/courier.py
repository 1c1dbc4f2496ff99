"""The process that carries one session between a driver and a server: `ADDRESS PATIENCE`.

A third argument names another device than the server's best.
"""

import os
import sys

from outboard.config.address import Address
from outboard.transport.dialler import Dialler

AHEAD = ("outboard.transport.client_session",)


def main(arguments: list[str]) -> None:
    # Threads that dial or import in the background must not hold up a frame.
    sys.setswitchinterval(1e-4)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    dialler = Dialler(Address.parse(arguments[0]))
    dialler.dial()
    from outboard.transport import client_session, telemetry  # While the handshake is under way.

    telemetry.tell_processor_time()
    client_session.run(dialler, float(arguments[1]), *map(int, arguments[2:]))
    os._exit(0)  # A background import need not finish.
