"""A session that passes a limit ends alone, hears which limit, and leaves nothing behind."""

import gc
import os
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pytest

from outboard.config import limits, token
from outboard.config.address import Address
from outboard.config.quotas import READERS, Quotas
from outboard.config.say import UserError
from outboard.protocol import messages as m
from outboard.protocol.coding import digest_of
from outboard.server import disk, status, tokens
from outboard.server.content import ContentCache
from outboard.server.devices import Devices
from outboard.server.server import Server, check_confinement
from outboard.server.session import Session
from outboard.transport.probe import probe
from outboard.worker import confine
from tests.conftest import OUTBOARD, environment, serving
from tests.transport.remote import Remote, eventually
from tests.worker.peer import launch


def sessions():
    return status.running()[0].sessions


class Holdings(NamedTuple):
    files: int
    shared: int
    children: int


def holdings():
    """What this process has."""
    children = [path.read_text().split() for path in Path("/proc/self/task").glob("*/children")]
    shared = Path("/proc/self/maps").read_text().count("memfd:outboard")
    return Holdings(len(os.listdir("/proc/self/fd")), shared, sum(map(len, children)))


SPIN = "kernel void spin(global volatile int *a) { while (!a[0]); }"


def test_a_kernel_past_kernel_time_is_ended_while_another_session_goes_on(serve, home):
    compiling = serve()
    with Remote(compiling, home) as remote:
        remote.build(SPIN)
    compiling.stop()
    inside = serve(kernel_time=2)
    with Remote(inside, home) as spinner, Remote(inside, home) as other:
        (lost,) = spinner.run(launch(spinner.build(SPIN), "spin", spinner.buffer(4)))
        assert (lost.cause, "`kernel_time` of 2 s" in lost.reason) == ("crash", True)
        assert other.read(other.buffer(2, b"ok")) == b"ok"


def test_by_default_a_live_clients_kernel_runs_for_days(inside, home, monkeypatch):
    with Remote(inside, home) as spinner:
        spinner.send(launch(spinner.build(SPIN), "spin", spinner.buffer(4)))
        (session,) = [
            each for each in gc.get_objects() if type(each) is Session and each.state.name == "OPEN"
        ]
        eventually(lambda: session.end.issued > session.end.done)
        time.sleep(0.6)
        session._progress_at -= 7 * 86400
        sent = sessions()[0].sent
        eventually(lambda: sessions()[0].sent > sent + 100)  # Heartbeats.
        assert "ended" not in inside.log()


def test_the_largest_session_pays_for_a_tokens_memory(serve, home):
    inside, size = serve(token_memory=800 * limits.MIB), 380 * limits.MIB
    with Remote(inside, home) as glutton, Remote(inside, home) as other:
        other.run(m.Fill(other.buffer(size // 4).buffer, 0, size // 4, b"\1"))
        buffers = [glutton.buffer(size) for _ in range(2)]
        glutton.send(*(m.Fill(each.buffer, 0, size, b"\1\2\3\4") for each in buffers))
        assert "`token_memory` of 800 MiB" in glutton.next_notice().reason
        assert other.read(other.buffer(2, b"ok")) == b"ok"


def test_old_caches_make_way_and_a_session_that_fills_the_disk_ends(serve, home):
    inside = serve(token_disk=32 * limits.MIB)
    cache = tokens.issue("default").folder / "worker/cache"
    (old := cache / "old").write_bytes(os.urandom(20 * limits.MIB))
    with Remote(inside, home) as remote:
        eventually(lambda: not old.exists())
        assert remote.read(remote.buffer(2, b"ok")) == b"ok"
        (new := cache / "new").write_bytes(os.urandom(20 * limits.MIB))
        assert "`token_disk` of 32 MiB" in remote.next_notice().reason
    eventually(lambda: not new.exists())
    with Remote(inside, home) as remote:
        assert remote.build(SPIN).status == 0


def test_trimming_takes_the_oldest_and_follows_no_link(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (inner := tmp_path / "worker/cache/pocl").mkdir(parents=True)
    (inner / "link").symlink_to(outside)
    os.utime(inner / "link", (0, 0), follow_symlinks=False)
    for age, path in enumerate([outside / "kept", *(inner / name for name in "abcd")]):
        path.write_bytes(os.urandom(100_000))
        os.utime(path, (age, age))
    assert disk.trim(tmp_path / "worker", 500_000) and len(list(inner.iterdir())) == 5
    assert not disk.trim(tmp_path / "worker", 300_000, in_use_since=2)
    assert disk.trim(tmp_path / "worker", 300_000)
    assert [path.name for path in (*inner.iterdir(), *outside.iterdir())] == ["d", "kept"]


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("kernel_time", "10 min", 600),
        ("orphan_time", " None", float("inf")),
        ("token_sessions", "8", 8),
        ("token_memory", "50 %", 0.5),
        ("token_memory", "2G", 2 * limits.GIB),
        *((name, bad, None) for name in READERS for bad in (0, -1, "lots", True, "nan%", "101%")),
        ("token_memory", 0.5, None),
    ],
)
def test_a_quota_is_read_as_typed_or_refused(name, typed, value):
    if value is None:
        with pytest.raises(UserError):
            READERS[name](typed)
    else:
        assert READERS[name](typed) == value


def test_limits_come_from_flags_variables_and_the_settings_file(tmp_path):
    (tmp_path / "settings.toml").write_text("token_sessions = 1\n")
    with (
        serving(tmp_path) as server,
        Remote(server, tmp_path),
        Remote(server, tmp_path, wait=False) as second,
    ):
        eventually(lambda: second.listen(20) or "limit on sessions" in second.absences[-1])
    for flags, variables, origin in (
        (["--kernel-time", "soon"], {}, "--kernel-time"),
        ([], {"OUTBOARD_TOKEN_DISK": "3"}, "OUTBOARD_TOKEN_DISK"),
    ):
        command, env = (
            [*OUTBOARD, "serve", "--listen", "127.0.0.1:0", *flags],
            environment(tmp_path, **variables),
        )
        refused = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
        assert (refused.returncode, refused.stderr.split(": ")[1]) == (1, origin)


def test_a_server_that_is_still_trying_its_devices_says_so(home):
    trying, tried = threading.Event(), threading.Event()

    class Slow(Devices):
        def start(self, grants):
            trying.set()
            tried.wait(60)
            return super().start(grants)

    def serve():
        servers.append(Server(address, Slow("", Quotas())))
        servers[0].run()

    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        address, servers = Address(*placeholder.getsockname()), []
    secret = tokens.issue("default").token()
    (thread := threading.Thread(target=serve)).start()
    trying.wait(60)
    try:
        with Remote(None, home, address=address, token=secret.reveal(), wait=False) as remote:
            eventually(lambda: remote.listen(20) or "still starting" in remote.absences[-1])
            with pytest.raises(UserError, match="still starting"):
                probe(address, secret, patience=2)
            tried.set()
            assert isinstance(remote.next_notice(), m.Ready)
    finally:
        tried.set()
        eventually(lambda: servers)[0].stop()
        thread.join()


def test_a_session_past_the_limit_waits_its_turn(serve, home):
    inside = serve(token_sessions=1)
    with Remote(inside, home) as first, Remote(inside, home, wait=False) as second:
        second.send(m.Allocate(1, 4), m.Write(1, (0, 4), b"once"))
        eventually(lambda: second.listen(20) or "limit on sessions" in second.absences[-1])
        first.channel.close()
        assert isinstance(second.next_notice(), m.Ready)
        assert second.read(m.BufferArgument(1, 0, 4)) == b"once"


def test_idle_strangers_are_evicted_and_keep_nobody_out(inside, monkeypatch):
    monkeypatch.setattr(limits, "PENDING_CONNECTIONS", 3)
    strangers = [socket.create_connection(inside.address, 10) for _ in range(5)]
    assert strangers[0].recv(1) == strangers[1].recv(1) == b""
    assert probe(inside.address, token.parse(inside.token)).description.info["NAME"]
    monkeypatch.setattr(limits, "HELLO_SECONDS", 0.1)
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


def test_the_content_cache_is_bounded_verified_and_kept(tmp_path):
    old, used, damaged, new = (os.urandom(1000) for _ in range(4))

    def holds(cache, data):
        target = memoryview(bytearray(1000))
        return cache.load(digest_of(data), target) and target == data

    cache = ContentCache(tmp_path, 3000)
    for data in (used, old, damaged):
        cache.add(data)
    assert holds(cache, damaged) and holds(cache, used)
    cache.add(new)
    cache.close()
    (tmp_path / digest_of(damaged).hex()).write_bytes(old)
    cache = ContentCache(tmp_path, 3000)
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
        Server(Address.parse(server.address), Devices("", Quotas()))
