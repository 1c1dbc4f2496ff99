import pytest

from tests.worker.peer import Peer


@pytest.fixture(scope="session")
def worker():
    with Peer() as peer:
        yield peer
