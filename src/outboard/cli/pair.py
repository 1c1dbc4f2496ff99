"""On a client: ask for a server's token, check it, and remember the server."""

import argparse
import sys
import termios

from outboard.config import pairings, token
from outboard.config.address import Address
from outboard.config.limits import KIB
from outboard.config.say import UserError, printable, say
from outboard.transport import descriptions, rediscovery
from outboard.transport.probe import probe

_BROWSE_SECONDS = 1.5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "address", metavar="HOST[:PORT]", nargs="?", help="without it, list the servers nearby"
    )
    parser.add_argument("--forget", action="store_true", help="remove this server's pairing")


def run(arguments: argparse.Namespace) -> int:
    if arguments.address is None:
        if arguments.forget:
            raise UserError("name the server to forget. `outboard devices` lists them.")
        return _list_nearby()
    address = Address.parse(arguments.address)
    if arguments.forget:
        pairings.unpair(address)
        rediscovery.forget(address)
        say(f"forgot {address}")
        return 0
    given = token.parse(_ask(address))
    best, round_trip, announced = probe(address, given)
    pairings.pair(address, given)
    if announced:
        rediscovery.remember(address, given.fingerprint, address)
    else:
        rediscovery.forget(address)
    descriptions.remember(str(address), best)
    names = [str(best.info.get("NAME"))]
    for device in descriptions.offered(address)[1:]:
        other = probe(address, given, device=device).description
        descriptions.remember(descriptions.member_name(address, device), other)
        names.append(str(other.info.get("NAME")))
    say(f"paired with {address}: {printable(', '.join(names))}, {round_trip * 1000:.1f} ms away")
    return 0


def _list_nearby() -> int:
    from outboard.transport import discovery

    try:
        found = sorted(discovery.browse(_BROWSE_SECONDS))
    except RuntimeError:  # It is zeroconf's word for a machine with no network.
        found = []
    if not found:
        raise UserError(
            "no server is announcing itself on this network. Start one with `outboard serve "
            "--announce --listen 0.0.0.0`, or name one: `outboard pair HOST`."
        )
    for server in found:
        print(f"{' or '.join(map(str, server.addresses))}  {server.name}  {server.device}")
    say(f"to pair with one, name it: `outboard pair {found[0].addresses[0]}`.")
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
