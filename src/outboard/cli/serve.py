"""Lend this machine's device to clients that hold a token."""

import argparse
import contextlib
import os
import signal

from outboard.cli import nano_links
from outboard.config import settings
from outboard.config.say import say
from outboard.server.server import Server


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--listen", metavar="HOST:PORT", help="default: 127.0.0.1:7433")
    parser.add_argument("--device", metavar="NAME", help="part of its name, or a driver's path")
    parser.add_argument(
        "--unconfined",
        action="store_true",
        default=None,
        help="serve other machines even though this kernel has no Landlock",
    )
    nano_links.configure(parser)


def run(arguments: argparse.Namespace) -> int:
    chosen = settings.load(
        listen=arguments.listen, device=arguments.device, unconfined=arguments.unconfined
    )
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The filters need numpy, but not its thread pool.
    links = nano_links.prepare(arguments, chosen)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        server = Server(chosen.listen, chosen.device, unconfined=chosen.unconfined)
    except KeyboardInterrupt:
        return 0
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: server.stop())
    with contextlib.ExitStack() as serving:
        for link in links:
            serving.enter_context(link)
        say(f"serving {server.device} on {server.address}")
        server.run()
    return 0
