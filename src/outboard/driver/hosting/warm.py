"""A warm host: `NAME`, which is the abstract Unix socket that it listens on."""

import os
import signal
import socket
import sys
from typing import NoReturn


def main(arguments: list[str]) -> NoReturn:
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(f"\0{arguments[0]}")
    except OSError:
        os._exit(0)  # Another has the name.
    from outboard.config import settings
    from outboard.driver.hosting import forking
    from outboard.transport import telemetry

    forking.load()
    sources = [name for module in list(sys.modules.values()) if (name := _source(module))]
    loaded, pid, patience = _changed(sources), os.getpid(), settings.load().warm

    def admit(connection: socket.socket) -> bool:
        if _changed(sources) != loaded:  # Outboard has been upgraded.
            os._exit(0)
        return telemetry.peer(connection) is not None and bool(connection.send(b"."))

    def retire() -> None:
        if os.getppid() == pid:
            os.kill(pid, signal.SIGKILL)

    os.chdir("/")
    listener.listen()  # Until now, a program does better to start the driver itself.
    forking.serve(listener, admit, patience, retire)
    os._exit(0)


def _source(module: object) -> str | None:
    own = getattr(module, "__name__", "").startswith("outboard.")
    return getattr(module, "__file__", None) if own else None


def _changed(paths: list[str]) -> list[int]:
    return [os.stat(path).st_mtime_ns for path in paths]
