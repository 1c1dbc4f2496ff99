"""The options of `outboard serve` that name nano clients, and the links that they start."""

import argparse
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

from outboard.config.address import Address
from outboard.config.quotas import Quotas
from outboard.config.say import UserError
from outboard.config.settings import Settings
from outboard.worker import confine


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("nano", "The server dials these links.")
    repeated = partial(add.add_argument, action="append", default=[])
    repeated("--cpx", metavar="HOST:PORT", help="an AI-deck (default port: 5000); repeatable")
    repeated("--serial", metavar="DEVICE", help="a serial port or socket://HOST:PORT; repeatable")
    add.add_argument("--baud", type=int, default=115200, help="default: %(default)s")
    add.add_argument("--programs", type=Path, metavar="DIR", help="files that firmware may name")
    add.add_argument("--no-link-token", action="store_true", help="admit firmware with no token")


def prepare(
    arguments: argparse.Namespace, settings: Settings, quotas: Quotas
) -> Sequence[AbstractContextManager[Any]]:
    """The links that the options name. Each serves while it is entered."""
    if not arguments.cpx and not arguments.serial:
        if arguments.programs or arguments.no_link_token:
            option = "--programs" if arguments.programs else "--no-link-token"
            raise UserError(f"{option} is for nano clients. Name one with --cpx or --serial.")
        return []
    if arguments.programs and not arguments.programs.is_dir():
        raise UserError(f"--programs: {arguments.programs} is not a folder.")
    if not confine.available() and not settings.unconfined:
        raise UserError("this kernel has no Landlock. Pass --unconfined if you trust each link.")

    from outboard.server.nano_link import NanoLink, Target, Terms
    from outboard.transport import cpx, serial

    targets = [
        Target(str(address), partial(cpx.dial, address), cpx.write, cpx.CpxFraming)
        for address in {_with_port(typed, cpx.PORT) for typed in arguments.cpx}
    ] + [
        Target(
            device, partial(serial.dial, device, arguments.baud), serial.write, serial.SerialFraming
        )
        for device in set(arguments.serial)
    ]
    terms = Terms(settings.device, arguments.programs, quotas, not arguments.no_link_token)
    return [NanoLink(target, terms) for target in targets]


def _with_port(typed: str, default: int) -> Address:
    address = Address.parse(typed)
    has_port = re.fullmatch(r"([^:]*|\[.*\])\s*:\s*\d+", typed.strip())
    return address if has_port else address._replace(port=default)
