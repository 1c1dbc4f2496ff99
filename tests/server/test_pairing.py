"""`outboard pair`, with tokens and addresses as people paste them."""

import os
import pty
import subprocess

from outboard.config import pairings
from outboard.config.address import Address
from outboard.transport import descriptions
from tests.conftest import OUTBOARD, environment


def pair(home, *arguments, typed=""):
    command = [*OUTBOARD, "pair", *arguments]
    options = {"env": environment(home), "capture_output": True, "text": True}
    return subprocess.run(command, input=typed, **options)


def test_pairing_remembers_the_token_and_the_device(server, home):
    address = Address.parse(server.address)
    result = pair(home, server.address, typed=f" {server.token[:40]}\r\n  {server.token[40:]}\n")
    assert result.returncode == 0
    assert pairings.token_for(address).reveal() == server.token
    assert descriptions.remembered(server.address).info["NAME"] in result.stderr
    assert (home / "pairings.json").stat().st_mode & 0o777 == 0o600

    result = pair(home, server.address, typed=server.token[:-3])
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "cut short or mistyped" in result.stderr
    assert pairings.paired() == [address]

    assert pair(home, server.address, "--forget").returncode == 0
    assert pairings.paired() == []


def test_a_terminal_hides_the_token_and_takes_it_across_a_line_break(server, home):
    keyboard, terminal = pty.openpty()
    command = [*OUTBOARD, "pair", server.address]
    with subprocess.Popen(command, env=environment(home), stdin=terminal, stderr=terminal) as run:
        assert b"Token" in os.read(keyboard, 1000)
        os.write(keyboard, f"{server.token[:50]}\n{server.token[50:]}\n".encode())
        assert run.wait(30) == 0
    shown = os.read(keyboard, 1000)
    os.close(keyboard)
    os.close(terminal)
    assert b"paired with" in shown
    assert server.token[:20].encode() not in shown
