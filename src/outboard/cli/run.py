"""`outboard run`: become a command whose only OpenCL platform is Outboard."""

import argparse
import os
import signal

from outboard.config import settings
from outboard.config.say import UserError, say
from outboard.driver import registration

_NOT_EXECUTABLE, _NOT_FOUND = 126, 127  # As shells have them.


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    add = parser.add_argument
    add("--server", action="append", metavar="HOST:PORT", help="repeatable (default: all paired)")
    add("--policy", metavar="P", help="auto (default), energy, local, remote or split=SHARE")
    add("--device", metavar="NAME", help="the local device: a name, an index or a driver's path")
    add("--report", metavar="F.html", help="write a page that shows where the time went")
    add("--trace", metavar="F.json", help="write a trace for Perfetto")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> int:
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command or not command[0]:
        raise UserError("there is nothing to run. Try `outboard run -- clinfo`.")
    chosen = settings.load(
        servers=arguments.server,
        policy=arguments.policy,
        device=arguments.device,
        report=arguments.report,
        trace=arguments.trace,
    )
    # The command may change its folder before it loads the driver.
    chosen = chosen._replace(report=_output(chosen.report), trace=_output(chosen.trace))
    if chosen.device.startswith(("./", "../")):
        chosen = chosen._replace(device=os.path.abspath(chosen.device))
    environment = registration.environment() | chosen.environment()

    # Python sets these aside as it starts, and a signal that is ignored stays so across exec.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        say(f"cannot run {command[0]}: {error.strerror}.")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE


def _output(path: str) -> str:
    """Better to hear of a wrong path now than when the command has finished."""
    if not path:
        return path
    absolute = os.path.abspath(os.path.expanduser(path))
    if os.path.isdir(absolute) or not os.access(os.path.dirname(absolute), os.W_OK):
        raise UserError(f"cannot write {path}. Name a file in a folder that you can write to.")
    return absolute
