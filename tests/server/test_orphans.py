"""A silent client's session is kept, until its time is up or something else needs what it holds."""

import contextlib
import os
import signal

import pytest

from outboard.config import limits
from outboard.protocol import messages as m
from tests.server.test_limits import holdings, sessions
from tests.transport.remote import Remote, eventually


@pytest.fixture(autouse=True)
def quick_to_notice(monkeypatch):
    monkeypatch.setattr(limits, "SILENT_SECONDS", 1.0)


@contextlib.contextmanager
def asleep(remote):
    """As a laptop with its lid closed: the connection stays, and nothing comes over it."""
    os.kill(remote.pid, signal.SIGSTOP)
    try:
        eventually(lambda: any(session.silent for session in sessions()))
        yield
    finally:
        os.kill(remote.pid, signal.SIGCONT)


def test_a_client_that_slept_finds_its_session(inside, home):
    with Remote(inside, home) as sleeper:
        buffer = sleeper.buffer(4, b"kept")
        with asleep(sleeper), Remote(inside, home) as other:
            assert other.read(other.buffer(2, b"ok")) == b"ok"
        assert sleeper.read(buffer) == b"kept"


def test_an_orphan_whose_time_is_up_leaves_nothing(serve, home):
    inside = serve(orphan_time=2)
    before = holdings()
    with Remote(inside, home) as remote:
        remote.upload(remote.buffer(100_000), os.urandom(100_000))
        os.kill(remote.pid, signal.SIGKILL)
    remote.memory.close()
    eventually(lambda: [session.connected for session in sessions()] == [False])
    eventually(lambda: not sessions() and holdings() == before)


def test_an_orphan_gives_up_its_place_among_a_tokens_sessions(serve, home):
    inside = serve(token_sessions=1)
    with Remote(inside, home) as sleeper:
        with asleep(sleeper), Remote(inside, home) as other:
            assert isinstance(other.notice, m.Ready)
        assert "its place was wanted" in sleeper.next_notice().reason


def test_an_orphan_pays_for_a_tokens_memory_though_it_is_smaller(serve, home, monkeypatch):
    inside, size = serve(token_memory=1200 * limits.MIB), 300 * limits.MIB
    with Remote(inside, home) as sleeper, Remote(inside, home) as busy:
        sleeper.run(m.Fill(sleeper.buffer(size).buffer, 0, size, b"\1"))
        with asleep(sleeper):
            for _ in range(3):
                assert busy.run(m.Fill(busy.buffer(size).buffer, 0, size, b"\2")) == []
            eventually(lambda: busy.run(m.Forget(1)) or "ended" in inside.log())
        assert "its memory was wanted" in sleeper.next_notice().reason
        assert busy.read(m.BufferArgument(1, 0, 2)) == b"\2\2"


def test_an_orphan_goes_when_the_machine_is_short_of_memory(inside, home, monkeypatch):
    with Remote(inside, home) as sleeper:
        with asleep(sleeper):
            monkeypatch.setattr(limits, "SHORT_MEMORY_SHARE", 1.0)
            eventually(lambda: "ended" in inside.log())
        assert "its memory was wanted" in sleeper.next_notice().reason


def test_an_orphan_does_not_keep_a_spare_worker_from_being_warmed(inside, home, monkeypatch):
    monkeypatch.setattr("outboard.server.tenant._SPARE_DELAY", 3600)
    one_spare = holdings().children
    with Remote(inside, home) as orphan:
        os.kill(orphan.pid, signal.SIGKILL)
    with Remote(inside, home):
        pass
    eventually(lambda: len(sessions()) == 1 and holdings().children == one_spare + 1)
