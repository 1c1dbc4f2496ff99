"""Show this machine's servers, with their sessions and caches, and the servers that it uses."""

import argparse
import datetime
import time

import msgspec

from outboard.cli import devices
from outboard.config import settings
from outboard.config.limits import MIB
from outboard.config.say import UserError, say
from outboard.server import status
from outboard.transport.probe import Probed


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="print this machine's servers as a JSON list"
    )


def run(arguments: argparse.Namespace) -> int:
    servers = status.running()
    if arguments.json:
        print(msgspec.json.format(msgspec.json.encode(servers).decode()))
        if not servers:
            say("you have no server running on this machine. Start one with `outboard serve`.")
        return 0 if servers else 1
    sections = [_describe(server) for server in servers]
    probes = devices.probe_all(settings.load())
    if probes:
        lines = [f"  {devices.describe_probe(*each)}" for each in probes.items()]
        sections.append(["Servers that this machine uses", *lines])
    if not sections:
        raise UserError(
            "this machine runs no server, and is paired with none. "
            "Run `outboard serve`, or `outboard pair HOST`."
        )
    print("\n\n".join(map("\n".join, sections)))
    return 0 if servers or any(isinstance(each, Probed) for each in probes.values()) else 1


def _describe(server: status.ServerStatus) -> list[str]:
    confined = "confined" if server.confined else "NOT confined"
    sessions = [
        (
            session.token,
            session.client + _connection(session),
            _since(session.started),
            str(session.commands),
            *map(_size, (session.memory, session.received, session.sent)),
        )
        for session in server.sessions
    ]
    headings = ("token", "client", "age", "commands", "memory", "received", "sent")
    caches = [(name, _size(held)) for name, held in sorted(server.cache.items())]
    return [
        f"{', '.join(server.devices)} on {server.address}",
        f"process {server.pid}, up {_since(server.started)}, workers {confined}",
        "",
        *(table([headings, *sessions]) if sessions else ["no sessions"]),
        "",
        *(table([("token", "content cache"), *caches]) if caches else ["no tokens"]),
    ]


def _connection(session: status.SessionStatus) -> str:
    if session.silent:
        return f" (silent for {datetime.timedelta(seconds=session.silent)})"
    return "" if session.connected else " (cut off)"


def table(rows: list[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _since(moment: float) -> str:
    return str(datetime.timedelta(seconds=round(time.time() - moment)))


def _size(count: int) -> str:
    return f"{count / MIB:.1f} MiB"
