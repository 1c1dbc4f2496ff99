"""Lend this machine's device to clients that hold a token."""

import argparse
import contextlib
import os
import signal
from importlib.util import find_spec

from outboard.cli import nano_links
from outboard.config import settings
from outboard.config.address import Address
from outboard.config.quotas import Quotas
from outboard.config.say import UserError, say
from outboard.server import identity
from outboard.server.actor import Options
from outboard.server.backend import Backend
from outboard.server.devices import Devices
from outboard.server.server import Server


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--listen", metavar="HOST:PORT", help="default: 127.0.0.1:7433")
    parser.add_argument(
        "--device",
        metavar="NAME",
        help="part of a name, an index or a driver's path (default: all)",
    )
    parser.add_argument(
        "--announce", action="store_true", default=None, help="let clients on this network find it"
    )
    parser.add_argument("--ray", metavar="ADDRESS", help="run sessions on this Ray cluster")
    parser.add_argument(
        "--unconfined",
        action="store_true",
        default=None,
        help="serve other machines even though this kernel has no Landlock",
    )
    limit = parser.add_argument_group("limits").add_argument
    limit("--kernel-time", metavar="TIME", help="for one command (default: none)")
    limit("--orphan-time", metavar="TIME", help="to keep a silent client's session (default: 1 h)")
    limit("--token-sessions", metavar="N", help="at one time, for each token (default: 64)")
    limit("--token-memory", metavar="SIZE", help="for one token's workers (default: 75%%)")
    limit("--token-disk", metavar="SIZE", help="for one token's caches (default: 4 GiB)")
    nano_links.configure(parser)


def run(arguments: argparse.Namespace) -> int:
    chosen = settings.load(
        listen=arguments.listen,
        device=arguments.device,
        unconfined=arguments.unconfined,
        announce=arguments.announce,
        ray=arguments.ray,
    )
    quotas = settings.load_quotas(**{name: getattr(arguments, name) for name in Quotas._fields})
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The filters need numpy, but not its thread pool.
    if chosen.announce:
        _check_reachable(chosen.listen)
    links = nano_links.prepare(arguments, chosen, quotas)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        server = Server(chosen.listen, _backend(chosen, quotas), unconfined=chosen.unconfined)
    except KeyboardInterrupt:
        return 0
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: server.stop())
    devices = ", ".join(server.devices)
    with contextlib.ExitStack() as serving:
        for link in links:
            serving.enter_context(link)
        if chosen.announce:
            from outboard.transport.discovery import Announcement

            announcement = Announcement(server.address, identity.fingerprint(), devices)
            serving.enter_context(announcement)
            server.announced = True
        say(f"serving {devices} on {server.address}")
        server.run()
    return 0


def _check_reachable(listen: Address) -> None:
    if listen.host in ("localhost", "::1") or listen.host.startswith("127."):
        raise UserError(
            f"no other machine can reach {listen}, so there is nothing to announce. "
            f"Add `--listen 0.0.0.0:{listen.port}`."
        )


def _backend(chosen: settings.Settings, quotas: Quotas) -> Backend:
    if not chosen.ray:
        return Devices(chosen.device, quotas)
    if find_spec("ray") is None:
        raise UserError("Ray is not installed. Run `pip install ray`.")
    from outboard.server.fleet import Fleet

    return Fleet(chosen.ray, Options(chosen.device, chosen.unconfined, quotas))
