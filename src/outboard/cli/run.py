"""`outboard run`: a command whose only OpenCL platform is Outboard.

With nothing to report, this process becomes the command. Otherwise it stays to watch.
"""

import argparse
import os
import signal
from typing import NoReturn

from outboard.config import pairings, settings
from outboard.config.say import UserError, say
from outboard.driver import registration

_NOT_EXECUTABLE, _NOT_FOUND = 126, 127  # As shells have them.


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    add = parser.add_argument
    add("--server", action="append", metavar="HOST:PORT", help="repeatable (default: all paired)")
    add("--policy", metavar="P", help="auto (default), energy, local, remote or split=SHARE")
    add("--device", metavar="NAME", help="the local device: a name, an index or a driver's path")
    add(
        "--type",
        metavar="T",
        help="show the device as a gpu, cpu or accelerator (default: as it is)",
    )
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
        type=arguments.type,
        report=arguments.report,
        trace=arguments.trace,
    )
    if chosen.policy.startswith(("remote", "split")):
        _require_server(chosen)
    # The command may change its folder before it loads the driver.
    chosen = chosen._replace(report=_output(chosen.report), trace=_output(chosen.trace))
    if chosen.device.startswith(("./", "../")):
        chosen = chosen._replace(device=os.path.abspath(chosen.device))
    _restore_locale()
    environment = registration.environment() | chosen.environment()
    # An `outboard run` inside the command must not write the same files.
    environment |= {"OUTBOARD_REPORT": "", "OUTBOARD_TRACE": ""}
    if chosen.report and chosen.report == chosen.trace:
        raise UserError(f"the report and the trace are both {chosen.report}. Name two files.")
    if chosen.report or chosen.trace or os.isatty(2):
        _watch(command, environment, chosen)
    return _become(command, environment)


def _require_server(chosen: settings.Settings) -> None:
    """A program that finds no device may fall back to something else without a word."""
    if not (servers := chosen.servers or pairings.paired()):
        raise UserError(f"policy {chosen.policy} needs a server. Run `outboard pair HOST`.")
    if len(servers) == 1:
        pairings.token_for(servers[0])


def _watch(command: list[str], environment: dict[str, str], chosen: settings.Settings) -> NoReturn:
    import socket
    import time

    from outboard.cli import supervise

    name = f"outboard-{os.urandom(16).hex()}"
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{name}")
    listener.listen(socket.SOMAXCONN)
    environment["OUTBOARD_TELEMETRY"] = name
    began = time.monotonic()
    supervised = supervise.Supervised(lambda: _become(command, environment), listener.fileno())
    from outboard.report.watcher import Watcher  # Only now, so that the command need not wait.

    watcher = Watcher(listener, command, chosen, began)
    status = supervised.wait()
    watcher.finish(status)
    supervise.end_like(status)


def _become(command: list[str], environment: dict[str, str]) -> int:
    # Python sets these aside as it starts, and a signal that is ignored stays so across exec.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        say(f"cannot run {command[0]}: {error.strerror}.")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE


def _restore_locale() -> None:
    """Python swaps the C locale for a UTF-8 one as it starts, and would hand that down."""
    if os.environ.get("LC_CTYPE", "").endswith("8") and os.path.exists("/proc/self/environ"):
        with open("/proc/self/environ", "rb") as file:
            given = [entry for entry in file.read().split(b"\0") if entry.startswith(b"LC_CTYPE=")]
        del os.environ["LC_CTYPE"]
        if given:
            os.environb[b"LC_CTYPE"] = given[0].partition(b"=")[2]


def _output(path: str) -> str:
    """Better to hear of a wrong path now than when the command has finished."""
    if not path:
        return path
    absolute = os.path.abspath(os.path.expanduser(path))
    folder = os.path.dirname(absolute)
    writable = os.access(absolute if os.path.exists(absolute) else folder, os.W_OK)
    if os.path.isdir(absolute) or not os.path.isdir(folder) or not writable:
        raise UserError(f"cannot write {path}. Name a file in a folder that you can write to.")
    return absolute
