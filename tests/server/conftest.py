import contextlib
import threading
from collections.abc import Callable
from typing import NamedTuple

import pytest

from outboard.config.address import Address
from outboard.config.quotas import Quotas
from outboard.server import tokens
from outboard.server.devices import Devices
from outboard.server.server import Server


class Inside(NamedTuple):
    address: Address
    token: str
    log: Callable[[], str]
    stop: Callable[[], None]


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTBOARD_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("OUTBOARD_CACHE", raising=False)
    return tmp_path / "home"


@pytest.fixture
def serve(home, capfd):
    """Starts a server on a thread of the test's process, where the test can lower fixed limits."""
    said = []

    def log():
        said.append(capfd.readouterr().err)
        return "".join(said)

    def serve(**quotas):
        token = tokens.issue("default").token().reveal()
        server = Server(Address("127.0.0.1", 0), Devices("", Quotas(**quotas)))
        thread = threading.Thread(target=server.run)
        thread.start()

        def stop():
            server.stop()
            thread.join()

        running.callback(stop)
        return Inside(server.address, token, log, stop)

    with contextlib.ExitStack() as running:
        yield serve


@pytest.fixture
def inside(serve):
    return serve()
