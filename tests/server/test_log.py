"""What an operator and a client's user can see of a server."""

import re
import subprocess
import sys

import pytest

from outboard.config import token
from outboard.config.address import Address
from outboard.config.say import UserError
from outboard.protocol import messages as m
from outboard.transport.probe import probe
from tests.conftest import OUTBOARD, environment, serving
from tests.transport.remote import Remote, eventually


def stranger(inside):
    wrong = token.Token(token.parse(inside.token).fingerprint, b"not-the-secret!!")
    with pytest.raises(UserError, match="refused this token"):
        probe(inside.address, wrong)


def test_sessions_and_refusals_are_logged_with_times_and_no_secret(inside, home):
    with Remote(inside, home) as remote:
        remote.run(m.Allocate(1, 4))
    eventually(lambda: "ended" in inside.log())
    stranger(inside)
    expected = [
        r"session \d+ of default began, from 127.0.0.1, on device 0",
        r"session \d+ of default ended after [\d.]+ s and 1 commands: its client left.",
        r"refused 127.0.0.1: its token is not one of this server's",
    ]
    for line, words in zip(inside.log().splitlines(), expected, strict=True):
        assert re.fullmatch(rf"outboard: \d{{4}}-\d\d-\d\d \d\d:\d\d:\d\d {words}", line)


def test_strangers_cannot_fill_the_log(inside):
    for _ in range(50):
        stranger(inside)
    assert inside.log().count("\n") == 30


def test_the_debug_log_follows_both_sides_and_holds_no_secret(tmp_path):
    program = [sys.executable, "-c", "import pyopencl; pyopencl.create_some_context(False)"]
    with serving(tmp_path, OUTBOARD_DEBUG="1") as server:
        env = environment(tmp_path / "client", OUTBOARD_DEBUG="1", OUTBOARD_TOKEN=server.token)
        command = [*OUTBOARD, "run", "--policy", "remote", "--server", server.address, *program]
        client = subprocess.run(command, env=env, stderr=subprocess.PIPE, text=True).stderr
        eventually(lambda: "ENDED" in (tmp_path / "serve.log").read_text())
    both = client + (tmp_path / "serve.log").read_text()
    for line in ("courier.* to OPEN", "driver.*'joined'", "server.*OPEN to ENDED"):
        assert re.search(rf"^outboard: \d\d:\d\d:\d\d\.\d{{3}} {line}", both, re.MULTILINE)
    secret = token.parse(server.token).secret
    assert not any(each in both for each in (server.token[-20:], secret.hex(), repr(secret)))


def test_status_on_a_client_shows_its_servers(server, tmp_path):
    def outboard(*words, **options):
        command, env = [*OUTBOARD, *words], environment(tmp_path, **options.pop("env", {}))
        return subprocess.run(command, env=env, capture_output=True, text=True, **options)

    alone = outboard("status")
    assert (alone.returncode, "paired with none" in alone.stderr) == (1, True)
    outboard("pair", server.address, input=server.token, check=True)
    name = probe(Address.parse(server.address), token.parse(server.token)).description.info["NAME"]
    shown = outboard("status", check=True).stdout
    assert re.search(rf"{server.address}  {re.escape(name)} .* ms away", shown)
