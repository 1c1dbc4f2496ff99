import threading
from typing import NamedTuple

import pytest

from outboard.config.address import Address
from outboard.server import tokens
from outboard.server.server import Server


class Inside(NamedTuple):
    address: Address
    token: str


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTBOARD_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("OUTBOARD_CACHE", raising=False)
    return tmp_path / "home"


@pytest.fixture
def inside(home):
    """A server on a thread of the test's process, where the test can lower its limits."""
    token = tokens.issue("default").token().reveal()
    server = Server(Address("127.0.0.1", 0))
    thread = threading.Thread(target=server.run)
    thread.start()
    yield Inside(server.address, token)
    server.stop()
    thread.join()
