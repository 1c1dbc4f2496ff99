"""Real workers run steps that the program never issues, and it cannot tell."""

import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from emulator.relay import ShapedLink
from outboard.config.address import Address
from outboard.engine.journal import Changed, Foretold, Journal
from tests.conftest import OUTBOARD, environment, serving

PROGRAM = Path(__file__).with_name("looping.py")
TRUSTING = (
    "import runpy, sys, outboard.engine.guesses as g; g.is_harmless = lambda _: True;"
    "runpy.run_path(sys.argv.pop(1))"
)


def records(folder, kind):
    journals = [
        msgspec.msgpack.decode(each.read_bytes(), type=Journal) for each in folder.iterdir()
    ]
    return [each for journal in journals for each in journal.records if isinstance(each, kind)]


@pytest.mark.parametrize("name", ["harmless", "crash", "hang", "scribble", "ranks"])
def test_the_step_after_the_last_leaves_no_trace(name, run, link, tmp_path):
    command = [sys.executable, PROGRAM, name]
    link.shape("lte")
    result = run(command, address=link.address, env={"OUTBOARD_JOURNAL": str(tmp_path)})
    assert result.stdout == run(command, None).stdout and "seen: True" in result.stdout
    assert not result.stderr
    assert [each.what for each in records(tmp_path, Changed)] == ["joined"]
    foretold = records(tmp_path, Foretold)
    assert sum(each.used for each in foretold) and sum(each.discarded for each in foretold)


def test_a_stray_write_would_show_if_it_were_undone_in_place(run, link):
    link.shape("lte")
    result = run([sys.executable, "-c", TRUSTING, PROGRAM, "scribble"], address=link.address)
    assert result.stdout != run([sys.executable, PROGRAM, "scribble"], None).stdout


def test_a_server_that_is_lost_in_the_middle_is_replayed(run, tmp_path):
    command = [sys.executable, PROGRAM, "crash"]
    journal = tmp_path / "journal"
    journal.mkdir()
    with serving(tmp_path) as first, ShapedLink(Address.parse(first.address)) as relay:
        relay.shape("lte")
        variables = {"OUTBOARD_TOKEN": first.token, "OUTBOARD_JOURNAL": str(journal)}
        program = subprocess.Popen(
            [
                *OUTBOARD,
                "run",
                "--policy",
                "remote",
                "--server",
                str(relay.address),
                "--",
                *command,
            ],
            env=environment(tmp_path / "client", PAUSE="30", **variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        before = "".join(program.stdout.readline() for _ in range(31))
        first.process.kill()
        first.process.wait()
        with serving(tmp_path, listen=first.address):
            after, _ = program.communicate("\n")
    assert before + after == run(command, None).stdout
    assert "lost" in [each.what for each in records(journal, Changed)]
    assert sum(each.used for each in records(journal, Foretold))
