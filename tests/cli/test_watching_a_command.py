"""With a report to write, `run` stays beside its command. Neither side should be able to tell."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from tests.conftest import OUTBOARD, environment
from tests.machines import until

# It names each signal as it comes, and ends at the last that the tests send.
LISTENER = """
import os, signal
numbers = {signal.SIGRTMIN, signal.SIGRTMAX, signal.SIGINT, signal.SIGHUP}
signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
print(os.getpid(), flush=True)
while (number := signal.sigwait(numbers)) != signal.SIGRTMAX:
    print(int(number), flush=True)
"""


@pytest.fixture
def watched(tmp_path):
    @contextmanager
    def watched(*command, **options):
        words = [*OUTBOARD, "run", "--trace", tmp_path / "t.json", "--", *command]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options |= {"env": environment(tmp_path), "text": True, "process_group": 0}
        with subprocess.Popen(words, **pipes, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    return watched


def test_input_output_and_status_pass_untouched(watched):
    with watched("sh", "-c", "cat; echo complaint >&2; exit 7") as process:
        assert process.communicate("text") == ("text", "complaint\n")
        assert process.returncode == 7


def test_signal_masks_and_files_are_as_after_an_exec(watched, run):
    look = ["sh", "-c", "grep -E 'Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd"]
    options = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    with watched(*look, **options) as process:
        assert process.communicate()[0] == run(look, "local", **options).stdout


def test_a_pipe_that_the_command_closes_is_closed(watched):
    with watched("sh", "-c", "exec >&-; read line") as process:
        assert process.stdout.read() == ""
        assert process.poll() is None


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGPIPE])
def test_a_killed_command_is_seen_as_killed(watched, number):
    with watched("sh", "-c", f"kill -{int(number)} $$") as process:
        assert process.wait() == -number


def test_a_missing_command_has_the_shells_status(watched):
    with watched("no-such-command") as process:
        assert "cannot run no-such-command" in process.communicate()[1]
        assert process.returncode == 127


def test_each_signal_arrives_once(watched):
    with watched(sys.executable, "-c", LISTENER) as process:
        process.stdout.readline()
        until(lambda: len(psutil.Process(process.pid).children()) == 2)
        for send, number in (
            (os.kill, signal.SIGINT),
            (os.killpg, signal.SIGHUP),
            (os.killpg, signal.SIGRTMIN),  # These queue, so a second copy would show.
        ):
            send(process.pid, number)
            assert int(process.stdout.readline()) == number
        process.send_signal(signal.SIGRTMAX)
        assert process.stdout.read() == ""
        assert process.wait() == 0


def test_the_job_stops_and_goes_on_as_one(watched):
    with watched("sh", "-c", "echo $$; read line; echo $line") as process:
        command = psutil.Process(int(process.stdout.readline()))
        process.send_signal(signal.SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        assert command.status() == psutil.STATUS_STOPPED
        process.send_signal(signal.SIGCONT)
        assert process.communicate("on\n")[0] == "on\n"


def test_killing_run_kills_the_command(watched):
    with watched(sys.executable, "-c", LISTENER) as process:
        process.stdout.readline()
        until(lambda: len(psutil.Process(process.pid).children()) == 2)
        process.kill()
        assert process.stdout.read() == ""


def test_with_nothing_to_report_run_becomes_the_command(run):
    assert run(["sh", "-c", "echo $PPID"], "local").stdout == f"{os.getpid()}\n"
