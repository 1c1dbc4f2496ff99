"""A session that passes a limit ends alone, hears which limit, and leaves nothing behind."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from outboard.config import limits, token
from outboard.config.address import Address
from outboard.config.say import UserError
from outboard.protocol import messages as m
from outboard.protocol.coding import digest_of
from outboard.server import status
from outboard.server.content import ContentCache
from outboard.server.server import Server, check_confinement
from outboard.transport.probe import probe
from outboard.worker import confine
from tests.transport.remote import Remote, eventually
from tests.worker.peer import launch


def sessions():
    return status.running()[0].sessions


def holdings():
    """This process's open files, shared memory and children."""
    children = [path.read_text().split() for path in Path("/proc/self/task").glob("*/children")]
    shared = Path("/proc/self/maps").read_text().count("memfd:outboard")
    return len(os.listdir("/proc/self/fd")), shared, sum(map(len, children))


def test_a_kernel_that_spins_is_ended_while_another_session_goes_on(inside, home, monkeypatch):
    with Remote(inside, home) as spinner, Remote(inside, home) as other:
        built = spinner.build("kernel void spin(global volatile int *a) { while (!a[0]); }")
        flag = spinner.buffer(4)
        monkeypatch.setattr(limits, "KERNEL_SECONDS", 0.5)
        (lost,) = spinner.run(launch(built, "spin", flag))
        assert lost.cause == "crash"
        assert "limit of 0.5 s on a kernel's run time" in lost.reason
        monkeypatch.setattr(limits, "KERNEL_SECONDS", 60)
        assert other.read(other.buffer(2, b"ok")) == b"ok"


def test_the_largest_session_pays_for_a_tokens_memory(inside, home, monkeypatch):
    with Remote(inside, home) as glutton, Remote(inside, home) as other:
        size = 256 * limits.MIB
        glutton.run(m.Fill(glutton.buffer(size).buffer, 0, size, b"\1\2\3\4"))
        eventually(lambda: len(sessions()) == 2 and max(s.memory for s in sessions()) > size)
        allowed = sum(session.memory for session in sessions()) - size // 2
        physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        monkeypatch.setattr(limits, "TOKEN_MEMORY_SHARE", allowed / physical)
        assert "MiB on memory" in glutton.next_notice().reason
        assert other.read(other.buffer(2, b"ok")) == b"ok"


def test_a_session_past_the_limit_waits_its_turn(inside, home, monkeypatch):
    monkeypatch.setattr(limits, "TOKEN_SESSIONS", 1)
    with Remote(inside, home) as first, Remote(inside, home, wait=False) as second:
        second.send(m.Allocate(1, 4), m.Write(1, (0, 4), b"once"))
        eventually(lambda: second.listen(20) or second.absences)
        assert "limit on sessions" in second.absences[0]
        first.channel.close()
        assert isinstance(second.next_notice(), m.Ready)
        assert second.read(m.BufferArgument(1, 0, 4)) == b"once"


def test_an_orphan_is_kept_for_a_while_and_then_leaves_nothing(inside, home, monkeypatch):
    before = holdings()
    with Remote(inside, home) as remote:
        remote.upload(remote.buffer(100_000), os.urandom(100_000))
        os.kill(remote.pid, signal.SIGKILL)
    remote.memory.close()
    eventually(lambda: [session.connected for session in sessions()] == [False])
    monkeypatch.setattr(limits, "ORPHAN_SECONDS", 0.1)
    eventually(lambda: not sessions() and holdings() == before)


def test_idle_strangers_are_evicted_and_keep_nobody_out(inside, monkeypatch):
    monkeypatch.setattr(limits, "STRANGERS", 3)
    strangers = [socket.create_connection(inside.address, 10) for _ in range(5)]
    assert strangers[0].recv(1) == strangers[1].recv(1) == b""
    assert probe(inside.address, token.parse(inside.token)).description.info["NAME"]
    monkeypatch.setattr(limits, "STRANGER_SECONDS", 0.1)
    assert strangers[-1].recv(1) == b""
    for stranger in strangers:
        stranger.close()


def test_many_clients_at_once_each_get_their_own_bytes(server, tmp_path):
    def client(_):
        with Remote(server, tmp_path, patience=60) as remote:
            data = os.urandom(200_000)
            remote.upload(buffer := remote.buffer(len(data)), data)
            return remote.download(buffer) == data

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(client, range(8)))


def test_the_content_cache_is_bounded_verified_and_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CONTENT_BYTES", 3000)
    old, used, damaged, new = (os.urandom(1000) for _ in range(4))

    def holds(cache, data):
        target = memoryview(bytearray(1000))
        return cache.load(digest_of(data), target) and target == data

    cache = ContentCache(tmp_path)
    for data in (used, old, damaged):
        cache.add(data)
    assert holds(cache, damaged) and holds(cache, used)
    cache.add(new)
    cache.close()
    (tmp_path / digest_of(damaged).hex()).write_bytes(old)
    cache = ContentCache(tmp_path)
    assert [holds(cache, data) for data in (old, used, damaged, new)] == [False, True, False, True]
    cache.add(damaged)
    assert holds(cache, damaged)
    cache.close()


def test_without_landlock_other_machines_are_served_only_when_told(home, monkeypatch, capfd):
    monkeypatch.setattr(confine, "available", lambda: False)
    with pytest.raises(UserError, match=r"no Landlock.*--unconfined"):
        check_confinement(Address("0.0.0.0"), allowed=False)
    assert check_confinement(Address("0.0.0.0"), allowed=True) is False
    assert check_confinement(Address("127.0.0.1"), allowed=False) is False
    assert capfd.readouterr().err.count("can read and write this user's files") == 2


def test_a_port_in_use_is_a_plain_error(server, home):
    with pytest.raises(UserError, match=r"cannot listen on .*in use\. Choose another"):
        Server(Address.parse(server.address))
