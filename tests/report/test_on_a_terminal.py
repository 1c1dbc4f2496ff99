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


BAR = "\x1b7\x1b\\[\\d+G(.*?)\x1b8"


@pytest.fixture
def screen(server, client_home):
    def screen(profile, *program, policy="remote", paired=True, ahead="false"):
        env = environment(client_home, OUTBOARD_TOKEN=server.token, TERM="xterm")
        env["OUTBOARD_RUN_AHEAD"] = ahead
        with ShapedLink(Address.parse(server.address), profile) as link:
            flags = ["--policy", policy, *["--server", str(link.address)] * paired]
            words = [sys.executable, "-c", ON_A_TERMINAL, *OUTBOARD, "run", *flags, "--", *program]
            return subprocess.check_output(words, env=env, stdin=subprocess.DEVNULL, text=True)

    return screen


def closing(text):
    return re.findall("outboard: (.*)", re.sub(BAR, "", text))


def causes(lines):
    """The causes of waiting that the lines name, the costliest first."""
    (line,) = (line for line in lines if "it waited" in line)
    return re.findall(r"s for ([^,]+)", line)


@pytest.mark.parametrize(
    ("habit", "calls", "remedy"),
    [("loop", "blocking reads", "CL_FALSE"), ("events", "waits for events", "Queue more work")],
)
def test_a_verdict_comes_first_and_advice_for_the_author_last(screen, habits, habit, calls, remedy):
    verdict, where, waited, policy, link, author = closing(screen("lte", habits, habit, "40"))
    assert re.match(r"about [\d.]+ times as slow as the local device alone\. .* estimated", verdict)
    assert re.match(r"40 launches, on 127.0.0.1:\d+; sent [\d.]+ kB, received [\d.]+ kB", where)
    assert causes([waited])[0] == "the link"
    assert "Leave `--policy` out" in policy
    assert re.match(rf"round trips for \d+ {calls} cost .* nearer server", link)
    assert author.startswith("for the program's author: ") and remedy in author


def test_steps_that_ran_ahead_are_counted(screen, habits):
    lines = "\n".join(closing(screen("lte", habits, "loop", "40", ahead="true")))
    counts = re.search(r"ran (\d+) steps ahead of the program: (\d+) used, (\d+) thrown", lines)
    ran, used, discarded = map(int, counts.groups())
    assert 0 < used < 40 and ran == used + discarded


def test_a_compile_at_a_first_launch_is_not_the_links_doing(screen, habits):
    lines = closing(screen("lan", habits, "intricate", "150"))
    assert causes(lines)[0] == "compiling at first launches"
    assert "the link" not in causes(lines)


def test_builds_are_named_and_a_long_run_of_them_shows_a_clock(screen, habits):
    text = screen("lan", habits, "builds", "25")
    assert causes(closing(text))[0] == "builds"
    assert "not as macros" in closing(text)[-1]
    *clocks, last = re.findall(BAR, text)
    assert re.fullmatch(r" *outboard: \d+ s, building on 127.0.0.1:\d+", clocks[0])
    assert not last.strip()


def test_a_wait_that_ctrl_c_cuts_short_keeps_its_cause(screen, habits):
    interrupt = (
        "import subprocess, sys, time; p = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE);"
        "p.stdout.readline(); time.sleep(1.5); p.send_signal(2); p.wait()"
    )
    lines = closing(screen("lan", sys.executable, "-c", interrupt, habits, "endless", "1"))
    assert lines[0].startswith("no estimate, since the program ended in the middle of a wait")
    assert "kernels" in causes(lines)


def test_the_lines_say_when_there_was_nothing_to_offload_or_nowhere_to(screen, habits):
    (line,) = closing(screen("lan", "true"))
    assert line.startswith("the command never opened the OpenCL device")
    (line,) = closing(screen("lan", habits, "burst", "0"))
    assert line.startswith("the program launched no kernel")
    verdict, *_ = closing(screen("lan", habits, "burst", "1", policy="auto", paired=False))
    assert verdict.startswith("no server is paired") and "outboard pair" in verdict


def test_a_long_transfer_has_a_bar_that_is_gone_before_the_program_goes_on(screen, habits):
    text = screen("wifi", habits, "bulk", "20")
    *bars, last = re.findall(BAR, text)
    assert re.fullmatch(r" *outboard \[#*\.+\] .* MB of [\d.]+ MB", bars[0])
    assert not last.strip()
    after = text.rpartition("\x1b8")[2]
    assert re.match(r"\d+\n.*\noutboard: 1 launch, .*; sent 21 MB, received 21 MB", after)
    assert re.search("(up|down)loads cost about .* Use a faster link", after)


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
