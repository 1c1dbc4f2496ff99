"""`outboard host`: run the driver for apps that cannot start it themselves."""

import argparse
import errno
import os
import socket
import sys
from functools import partial

from outboard.config import settings
from outboard.config.say import UserError, say
from outboard.driver.hosting import apps, forking

_PORT = 7434


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=int, default=_PORT, help=f"on loopback (default: {_PORT})")
    add("--server", action="append", metavar="HOST:PORT", help="repeatable (default: all paired)")
    add("--policy", metavar="P", help="auto (default), energy, local, remote or split=SHARE")
    add("--device", metavar="NAME", help="the local device: a name, an index or a driver's path")
    add("--type", metavar="T", help="show the device as a gpu, cpu or accelerator")
    add("--new-token", action="store_true", help="shut out the apps that have the old one")


def run(arguments: argparse.Namespace) -> int:
    chosen = settings.load(
        servers=arguments.server,
        policy=arguments.policy,
        device=arguments.device,
        type=arguments.type,
    )
    os.environ.update(chosen.environment(), OUTBOARD_PYTHON=sys.executable)
    try:
        listener = socket.create_server(("127.0.0.1", arguments.port))
    except (OSError, OverflowError) as error:
        cause = os.strerror(getattr(error, "errno", errno.EINVAL))
        raise UserError(
            f"cannot listen on port {arguments.port}: {cause}. Name another with --port."
        ) from None
    key = apps.key(renew=arguments.new_token)
    forking.load()
    say("hosting the apps that have this token. Ctrl-C stops it.")
    print(apps.token(listener.getsockname()[1], key), flush=True)
    forking.serve(listener, partial(apps.admit, key), None)
    return 0
