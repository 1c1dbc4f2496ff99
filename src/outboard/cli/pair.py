"""On a client: ask for a server's token, check it, and remember the server."""

import argparse
import sys
import termios

from outboard.config import pairings, token
from outboard.config.address import Address
from outboard.config.limits import KIB
from outboard.config.say import printable, say
from outboard.transport import descriptions
from outboard.transport.visit import visit


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("address", metavar="HOST[:PORT]")
    parser.add_argument("--forget", action="store_true", help="remove this server's pairing")


def run(arguments: argparse.Namespace) -> int:
    address = Address.parse(arguments.address)
    if arguments.forget:
        pairings.unpair(address)
        say(f"forgot {address}")
        return 0
    given = token.parse(_ask(address))
    description, round_trip = visit(address, given)
    pairings.pair(address, given)
    descriptions.remember(str(address), description)
    device = printable(str(description.info.get("NAME")))
    say(f"paired with {address}: {device}, {round_trip * 1000:.1f} ms away")
    return 0


def _ask(address: Address) -> str:
    if not sys.stdin.isatty():
        return sys.stdin.buffer.read(4 * KIB).decode(errors="replace")
    # getpass discards what follows a line break, and a pasted token may well hold one.
    terminal = termios.tcgetattr(sys.stdin)
    hidden = [*terminal[:3], terminal[3] & ~termios.ECHO, *terminal[4:]]
    termios.tcsetattr(sys.stdin, termios.TCSADRAIN, hidden)
    try:
        print(
            f"Token from `outboard token` on {address.host}: ", end="", file=sys.stderr, flush=True
        )
        text = sys.stdin.readline()
        while token.unfinished(text) and (more := sys.stdin.readline()).strip():
            text += more
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, terminal)
        print(file=sys.stderr)
    return text
