"""On a server: show its devices, sessions, memory and caches."""

import argparse
import datetime
import time

import msgspec

from outboard.config.limits import MIB
from outboard.config.say import say
from outboard.server import status


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a JSON list of servers")


def run(arguments: argparse.Namespace) -> int:
    servers = status.running()
    if arguments.json:
        print(msgspec.json.format(msgspec.json.encode(servers).decode()))
    elif servers:
        print("\n\n".join("\n".join(_describe(server)) for server in servers))
    if not servers:
        say("you have no server running on this machine. Start one with `outboard serve`.")
    return 0 if servers else 1


def _describe(server: status.ServerStatus) -> list[str]:
    confined = "confined" if server.confined else "NOT confined"
    sessions = [
        (
            session.token,
            session.client + ("" if session.connected else " (cut off)"),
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


def table(rows: list[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _since(moment: float) -> str:
    return str(datetime.timedelta(seconds=round(time.time() - moment)))


def _size(count: int) -> str:
    return f"{count / MIB:.1f} MiB"
