"""A real courier and server, with a link between them that misbehaves."""

import os
import shutil
import socket
import time

import numpy as np
import pytest

from emulator.relay import ShapedLink
from outboard.config.address import Address
from outboard.protocol import messages as m
from outboard.protocol.coding import digest_of
from tests.conftest import serving
from tests.protocol import samples
from tests.transport.remote import Remote, eventually
from tests.worker.peer import launch


@pytest.fixture
def link(server):
    with ShapedLink(Address.parse(server.address), "wifi") as link:
        yield link


def test_cuts_in_either_direction_run_nothing_twice(server, link, tmp_path):
    with Remote(server, tmp_path, address=link.address) as remote:
        built = remote.build("kernel void count(global int *n) { ++*n; }")
        counter, buffer = remote.buffer(4), remote.buffer(300_000)
        for cut in range(1, 300_000, 37_501):
            data = os.urandom(300_000)
            link.cut_after(up=cut)
            remote.send(launch(built, "count", counter))
            remote.upload(buffer, data)
            link.cut_after(down=cut)
            remote.send(launch(built, "count", counter))
            assert remote.download(buffer) == data
        assert remote.read(counter) == (16).to_bytes(4, "little")


def test_a_three_second_stall_loses_nothing(server, link, tmp_path):
    with Remote(server, tmp_path, address=link.address, patience=4) as remote:
        buffer = remote.buffer(4, b"kept")
        link.stall(3)
        assert remote.read(buffer) == b"kept"


@pytest.mark.parametrize("cut", [False, True])
def test_a_silence_is_told_and_then_waited_out(server, link, tmp_path, cut):
    with Remote(server, tmp_path, address=link.address, patience=1.5) as remote:
        buffer = remote.buffer(4, b"kept")
        remote.stalls.clear()
        link.stall()
        remote.send(m.Read(buffer.buffer, (0, 4)))
        eventually(lambda: remote.listen(20) or remote.stalls)
        if cut:
            link.cut()
        time.sleep(2)
        link.stall(0)
        assert m.Data(b"kept") in m.decode_replies(remote.frames()[0].body)
    stalled, resumed = remote.stalls
    assert ("silent for 1.5 s" in stalled.reason, resumed) == (True, m.Resumed())


def test_a_stalled_session_is_lost_once_a_server_says_that_it_is_gone(server, link, tmp_path):
    with Remote(server, tmp_path, address=link.address, patience=1) as remote:
        link.stall()
        remote.send(m.Allocate(1, 4))
        eventually(lambda: remote.listen(20) or remote.stalls)
        shutil.copytree(server.home / "server", tmp_path / "restarted/server")
        with serving(tmp_path / "restarted") as restarted:
            link.target = Address.parse(restarted.address)
            link.cut()
            link.stall(0)
            lost = remote.next_notice()
    assert (lost.cause, "no longer has this session" in lost.reason) == ("link", True)


def test_a_driver_that_leaves_during_a_cut_leaves_no_orphan(tmp_path):
    with serving(tmp_path) as server, ShapedLink(Address.parse(server.address)) as link:
        with Remote(server, tmp_path, address=link.address, patience=0.5) as remote:
            link.refusing = True
            link.cut()
            eventually(lambda: remote.listen(20) or remote.stalls)
            remote.channel.close()
            link.refusing = False
        eventually(lambda: "its client left" in (tmp_path / "serve.log").read_text())


def test_a_crash_is_named_and_the_server_serves_on(server, tmp_path):
    with Remote(server, tmp_path) as remote:
        built = remote.build("kernel void wild(global int *a) { a[1L << 45] = 1; }")
        (lost,) = remote.run(launch(built, "wild", remote.buffer(4)))
    assert (lost.cause, "SIGSEGV" in lost.reason) == ("crash", True)
    with Remote(server, tmp_path) as remote:
        assert remote.read(remote.buffer(2, b"ok")) == b"ok"


def test_a_server_is_awaited_and_its_death_is_noticed_at_once(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        address = str(Address(*placeholder.getsockname()))
    with serving(tmp_path) as stopped:
        pass
    with Remote(stopped, tmp_path, address=address, patience=600, wait=False) as remote:
        eventually(lambda: remote.listen(20) or remote.absences)
        with serving(tmp_path, listen=address) as server:
            assert isinstance(remote.next_notice(), m.Ready)
            server.process.kill()
            assert remote.next_notice().cause == "link"
    assert "refused the connection. Run `outboard serve` there" in remote.absences[0]
    assert not any("does not answer" in reason for reason in remote.absences)


def test_a_second_run_sends_digests_and_a_damaged_entry_costs_a_resend(server, link, tmp_path):
    data = os.urandom(500_000)

    def sent():
        with Remote(server, tmp_path, address=link.address) as remote:
            remote.upload(buffer := remote.buffer(len(data)), data)
            assert remote.download(buffer) == data
        return remote.links[-1].sent

    assert sent() > len(data)
    assert sent() < 1000
    (entry,) = server.home.glob(f"cache/tokens/*/content/{digest_of(data).hex()}")
    entry.write_bytes(data[::-1])
    assert len(data) < sent() < len(data) + 1000
    assert sent() < 1000


def test_frames_are_filtered_in_both_directions(server, link, tmp_path):
    rng = np.random.default_rng(0)
    data = samples.colour(480, 640, rng).tobytes()
    with Remote(server, tmp_path, address=link.address) as remote:
        remote.upload(buffer := remote.buffer(len(data)), data)
        assert remote.download(buffer) == data
    notice = remote.links[-1]
    assert min(notice.plain_sent, notice.plain_received) > len(data)
    assert max(notice.sent, notice.received) < len(data) / 2
