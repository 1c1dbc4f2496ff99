import json
import os
import re
import shlex
import subprocess
import sys

import msgspec
import pytest

from emulator.relay import ShapedLink
from outboard.config.address import Address
from outboard.driver.progress import Progress
from outboard.engine.journal import Ended, Journal, Ran
from tests.conftest import OUTBOARD, environment
from tests.machines import until

ON_A_TERMINAL = "import pty, sys; sys.exit(bool(pty.spawn(sys.argv[1:])))"


@pytest.fixture
def screen(server, client_home):
    def screen(profile, *program):
        env = environment(client_home, OUTBOARD_TOKEN=server.token, TERM="xterm")
        with ShapedLink(Address.parse(server.address), profile) as link:
            command = [*OUTBOARD, "run", "--policy", "remote", "--server", str(link.address), "--"]
            words = [sys.executable, "-c", ON_A_TERMINAL, *command, *program]
            return subprocess.check_output(words, env=env, stdin=subprocess.DEVNULL, text=True)

    return screen


def test_closing_lines_name_the_place_and_the_costly_habit(screen, habits):
    _, where, moved, waited, advice = screen("lte", habits, "loop", "30").splitlines()
    assert re.fullmatch(r"outboard: 30 launches in .*, on 127.0.0.1:\d+", where)
    assert re.match(r"outboard: sent [\d.]+ kB, received [\d.]+ kB", moved)
    assert float(re.match(r"outboard: waited ([\d.]+) s for the link", waited)[1]) > 1
    assert advice.startswith("outboard: a blocking read in a loop cost")


def test_a_long_transfer_has_a_bar_that_is_gone_before_the_program_goes_on(screen, habits):
    text = screen("wifi", habits, "bulk", "20")
    *bars, last = re.findall("\x1b7\x1b\\[\\d+G(.*?)\x1b8", text)
    assert re.fullmatch(r" *outboard \[#*\.+\] .* MB of [\d.]+ MB", bars[0])
    assert not last.strip()
    assert re.match(
        r"\d+\noutboard: 1 launch .*\noutboard: sent 21 MB, received 21 MB",
        text.rpartition("\x1b8")[2],
    )


def test_a_stream_of_short_transfers_has_no_bar():
    progress = Progress()
    assert not any(progress.follow(tick / 10, tick << 20, 2 << 20) for tick in range(100))


def test_several_processes_add_up_and_a_killed_one_is_not_lost(habits, tmp_path):
    """The last process is killed at rest, once its journal shows that its records have left."""
    program, journals = shlex.quote(str(habits)), tmp_path / "journals"
    journals.mkdir()
    script = f"{program} burst 50 & {program} burst 70; wait; exec {program} frames 1 pause"
    command = [
        *OUTBOARD,
        "run",
        "--policy",
        "local",
        "--trace",
        tmp_path / "t",
        "--",
        "sh",
        "-c",
        script,
    ]

    def read():
        found = {}
        for file in journals.iterdir():
            found[int(file.stem)] = msgspec.msgpack.decode(file.read_bytes(), type=Journal).records
        return found

    env = environment(tmp_path, OUTBOARD_JOURNAL=str(journals))
    with subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        until(lambda: process.stdout.readline() == b"half-way\n")

        def runs():
            try:
                return {pid: sum(isinstance(r, Ran) for r in each) for pid, each in read().items()}
            except msgspec.DecodeError:  # In the middle of a write.
                return {}

        until(lambda: sorted(runs().values()) == [2, 50, 70])
        (living,) = (pid for pid, each in read().items() if Ended not in map(type, each))
        os.kill(living, 9)
        assert process.wait() == -9
    events = json.loads((tmp_path / "t").read_text())["traceEvents"]
    assert sum(event["ph"] == "X" for event in events) == 122
