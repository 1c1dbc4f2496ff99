"""On a server: print a client's token, creating it if needed; or list or revoke tokens."""

import argparse
import time

from outboard.config.say import UserError, say
from outboard.server import tokens


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", nargs="?", help="whose it is (default: default)")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--list", action="store_true", help="show names and dates, not secrets")
    action.add_argument("--revoke", action="store_true", help="end its sessions and delete it")


def run(arguments: argparse.Namespace) -> int:
    if arguments.list:
        for grant in tokens.listed():
            print(time.strftime("%Y-%m-%d %H:%M", time.localtime(grant.created)), grant.name)
    elif arguments.revoke:
        if not arguments.name:
            raise UserError("name the token to revoke. `outboard token --list` shows them.")
        tokens.revoke(arguments.name)
        say(f"revoked {arguments.name}")
    else:
        print(tokens.issue(arguments.name or "default").token().reveal())
    return 0
