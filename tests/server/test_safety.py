"""What a stranger, an impostor and another token's holder cannot reach."""

import json
import os
import socket
import stat
import subprocess
import threading
from pathlib import Path

import pytest

from outboard.config import token
from outboard.config.address import Address
from outboard.protocol import greeting
from outboard.protocol import messages as m
from outboard.protocol.records import ANSWERS, Hello, Refusal
from outboard.server import identity
from outboard.transport import tls
from outboard.transport.probe import read_greeting
from outboard.worker import confine
from tests.conftest import OUTBOARD, environment, serving
from tests.transport.remote import Remote, eventually

needs_landlock = pytest.mark.skipif(not confine.available(), reason="this kernel has no Landlock")


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("own"), SOME_PASSWORD="hunter2") as server:
        yield server


def outboard(server, *arguments):
    command = [*OUTBOARD, *arguments]
    return subprocess.check_output(command, env=environment(server.home), text=True).strip()


def workers(server):
    tasks = Path(f"/proc/{server.process.pid}/task")
    return {pid for path in tasks.glob("*/children") for pid in path.read_text().split()}


def test_a_client_without_a_token_reaches_nothing_but_the_hello(own):
    before = workers(own)
    with tls.dial(Address.parse(own.address), 10).connection as connection:
        connection.sendall(greeting.pack(Hello(bytes(16), b"session")) + bytes(100_000))
        assert read_greeting(connection, greeting.Reader(ANSWERS, 100)) == Refusal("token")
        socket.socket.shutdown(connection, socket.SHUT_WR)
        assert connection.recv(100) == b""
    assert workers(own) == before


@pytest.mark.parametrize("opening", [b"GET / HTTP/1.1\r\n\r\n", b"\1\0\xff\xff\xff\x7f"])
def test_a_stranger_who_says_something_else_learns_nothing(own, opening):
    with tls.dial(Address.parse(own.address), 10).connection as connection:
        connection.sendall(opening)
        assert connection.recv(100) in (b"", greeting.pack(Refusal("version")))


def test_a_wrong_token_is_refused_in_plain_words(own, tmp_path):
    wrong = token.Token(token.parse(own.token).fingerprint, bytes(16)).reveal()
    with Remote(own, tmp_path, token=wrong) as remote:
        assert remote.notice.cause == "refused"
        assert "refused this token. Run `outboard token` there" in remote.notice.reason


def test_a_server_with_another_certificate_is_sent_nothing(own, home):
    heard = []

    def impostor():
        with identity.context().wrap_socket(listener.accept()[0], server_side=True) as connection:
            heard.append(connection.recv(100))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=impostor)
        thread.start()
        with Remote(own, home, address=Address(*listener.getsockname())) as remote:
            assert remote.notice.cause == "refused"
            assert "not the server that made this token" in remote.notice.reason
        thread.join()
    assert heard == [b""]


@needs_landlock
def test_a_session_reads_neither_the_servers_files_nor_another_tokens(own, tmp_path):
    theirs = set(own.home.glob("cache/tokens/*"))
    with Remote(own, tmp_path, token=outboard(own, "token", "guest")) as guest:
        (mine,) = set(own.home.glob("cache/tokens/*")) - theirs
        folders = [mine / "worker", mine / "content", own.home / "server"]
        folders += [folder / "worker" for folder in theirs]
        outcomes = []
        for folder in folders:
            folder.mkdir(exist_ok=True)
            (folder / "planted.h").write_text("#error DISCLOSED\n")
            logs = [
                guest.build(f'#include "{folder}/planted.h"').log,
                guest.build('#include "planted.h"', f"-I {folder}").log,
                guest.build("", f"-include {folder}/planted.h").log,
            ]
            outcomes.append(any("DISCLOSED" in log for log in logs))
            (folder / "planted.h").unlink()
    assert outcomes == [True] + [False] * (len(folders) - 1)  # Its own folder is the control.


def test_a_session_sees_neither_anothers_buffers_nor_its_content(own, tmp_path):
    secret = os.urandom(100_000)
    with Remote(own, tmp_path) as owner:
        owner.upload(held := owner.buffer(len(secret)), secret)
        with Remote(own, tmp_path, token=outboard(own, "token", "guest")) as guest:
            replies = guest.run(m.Read(held.buffer, (0, 1000)))
            assert m.Data(bytes(1000)) in replies
            assert any(isinstance(reply, m.Failed) for reply in replies)
            guest.upload(guest.buffer(len(secret)), secret)
            assert guest.links[-1].sent > len(secret)
            assert guest.download(guest.buffer(len(secret))) == bytes(len(secret))


def test_secrets_stay_in_private_files(own, tmp_path):
    with Remote(own, tmp_path) as remote:
        eventually(lambda: json.loads(outboard(own, "status", "--json"))[0]["sessions"])
        shown = [outboard(own, *words) for words in (["status"], ["token", "--list"])]
        assert all("default" in text for text in shown)
        shown += [outboard(own, "status", "--json"), (own.home / "serve.log").read_text()]
        shown += [Path(f"/proc/{pid}/cmdline").read_text() for pid in (remote.pid, *workers(own))]
        shown += [Path(f"/proc/{pid}/environ").read_text() for pid in workers(own)]
    assert not any(own.token[-30:] in text or "hunter2" in text for text in shown)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in own.home.glob("server/*")}
    assert modes == {"identity.pem": 0o600, "tokens.json": 0o600}


def test_revoking_a_token_ends_its_sessions_and_deletes_its_caches(own, tmp_path):
    before = set(own.home.glob("cache/tokens/*"))
    brief = outboard(own, "token", "brief")
    with Remote(own, tmp_path, token=brief) as remote:
        outboard(own, "token", "--revoke", "brief")
        assert "this token was revoked" in remote.next_notice().reason
    with Remote(own, tmp_path, token=brief) as remote:
        assert "refused this token" in remote.notice.reason
    eventually(lambda: set(own.home.glob("cache/tokens/*")) == before)
    assert outboard(own, "token", "brief") != brief


def test_sigterm_tells_clients_and_leaves_no_worker(tmp_path):
    with serving(tmp_path) as server, Remote(server, tmp_path) as remote:
        started = workers(server)
        server.process.terminate()
        lost = remote.next_notice()
        assert (lost.cause, "was stopped" in lost.reason) == ("link", True)
        assert server.process.wait(20) == 0
    assert started
    assert not any(Path(f"/proc/{pid}").exists() for pid in started)
    assert not list(tmp_path.glob("cache/running/*"))
