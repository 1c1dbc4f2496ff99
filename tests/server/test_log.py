"""What an operator and a client's user can see of a server."""

import re
import subprocess

import pytest

from outboard.config import token
from outboard.config.address import Address
from outboard.config.say import UserError
from outboard.protocol import messages as m
from outboard.transport.probe import probe
from tests.conftest import OUTBOARD, environment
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
