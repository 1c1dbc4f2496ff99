"""The `outboard` command. Each sub-command is a module with `configure` and `run`."""

import argparse
import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NoReturn

from outboard.config.say import UserError, say
from outboard.worker import icd_scan

COMMANDS = {
    "demo": "see it work, all on this machine",
    "run": "run an OpenCL program on the pool",
    "serve": "lend this machine's device to clients",
    "host": "run the driver for Android's apps, and print their token",
    "token": "print, list or revoke a client's token (on the server)",
    "pair": "remember a server and its token (on the client)",
    "devices": "list the local devices and the paired servers",
    "doctor": "check the set-up, and say how to mend it",
    "status": "show this machine's server, and the servers that it uses",
    "bench": "measure the servers from here, and say which jobs are worth offloading",
    "explain": "say whether a kernel's launches can be split, and why",
    "install": "list Outboard beside this machine's other OpenCL platforms",
    "uninstall": "undo `install`",
    "completion": "print a script that lets a shell complete these commands",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"{message}. See `{self.prog} --help`.")
        sys.exit(2)


class _Version(argparse.Action):
    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version

        print(f"outboard {version('outboard')}")
        sys.exit(0)


def main(words: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if words is None else words) or ["--help"]
    if name not in COMMANDS:
        overview().parse_args([name])
    # Only the chosen module is imported: `run` stands before every program's start.
    command = import_module(f"outboard.cli.{name}")
    parser = _Parser(prog=f"outboard {name}", description=COMMANDS[name], allow_abbrev=False)
    command.configure(parser)
    icd_scan.anchor()
    try:
        status: int = command.run(parser.parse_args(rest))
        sys.stdout.flush()
    except UserError as error:
        say(str(error))
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        say(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


def overview(
    amend: Callable[[argparse.ArgumentParser], None] | None = None,
) -> argparse.ArgumentParser:
    """With `amend`, each command has its arguments too, and is then passed to it."""
    description = "An OpenCL driver that lends a weak device the compute of a strong one."
    parser = _Parser(prog="outboard", description=description)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if amend:
            import_module(f"outboard.cli.{name}").configure(command)
            amend(command)
    return parser
