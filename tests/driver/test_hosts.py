"""Hosts that wait for programs: one that has stayed warm, and one that admits apps by a token."""

import socket
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from outboard.transport import telemetry
from tests.conftest import OUTBOARD

PROGRAM = Path(__file__).with_name("programs") / "host.c"


@pytest.fixture
def app(run, compile_c):
    def app(token, mode="sums", **options):
        return run([compile_c(PROGRAM), mode], "local", env={"OUTBOARD_HOST": token}, **options)

    return app


def refusal(result):
    (line,) = [line for line in result.stderr.splitlines() if line.startswith("outboard: ")]
    assert result.returncode == 1 and not result.stdout
    return line


@pytest.mark.parametrize(("mode", "printed"), [("prints", "hello\n"), ("forks", "")])
def test_an_app_with_the_token_is_served(app, token, mode, printed):
    result = app(token, mode)
    assert (result.stdout, result.stderr) == (printed, "")


def test_an_app_with_another_is_not(app, token):
    wrong = token[:-1] + "01"[token[-1] == "0"]
    assert "the host has another token" in refusal(app(wrong, check=False))
    assert "mistyped" in refusal(app(token[:-1], check=False))


def test_a_host_runs_no_call_without_a_proof(token):
    with socket.create_connection(("127.0.0.1", int(token.partition("-")[0]))) as connection:
        connection.sendall(bytes(16))
        proof = connection.recv(32, socket.MSG_WAITALL)[16:]
        connection.sendall(proof)  # The host's own proof is not the app's.
        assert connection.recv(1) == b""


def test_an_app_never_waits_long_for_a_host_that_is_absent_or_frozen(app):
    with socket.socket() as frozen:
        frozen.bind(("127.0.0.1", 0))
        token = f"{frozen.getsockname()[1]}-{'0' * 32}"
        assert "there is no host" in refusal(app(token, check=False))
        frozen.listen()
        assert "does not answer" in refusal(app(token, check=False))
        assert b"\0" * 16 not in frozen.accept()[0].recv(99)  # It has not shown its key.


def _warm_host(home):
    """The process and its socket's name, once it listens."""
    while True:
        for each in psutil.process_iter(["cmdline", "environ"]):
            words, variables = each.info["cmdline"] or (), each.info["environ"] or {}
            if "outboard.driver.hosting.warm" in words and variables["OUTBOARD_HOME"] == str(home):
                with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
                    probe.connect(f"\0{words[-1]}")
                    probe.recv(1)
                    return psutil.Process(telemetry.peer(probe)), words[-1]
        time.sleep(0.05)


def test_a_warm_host_serves_its_own_user_and_settings_and_then_ends(run, tmp_path):
    script = """if True:
        import ctypes, sys
        assert ctypes.CDLL("libOpenCL.so.1").clCreateContextFromType(0, ctypes.c_uint64(1), 0, 0, 0)
        print("embedded" if "outboard.driver.api" in sys.modules else "hosted")
    """

    def front(**variables):
        env = {"OUTBOARD_HOME": str(tmp_path), "OUTBOARD_WARM": "3"} | variables
        return run([OUTBOARD[0], "-c", script], "local", env=env).stdout.strip()

    assert front() == "embedded"
    process, name = _warm_host(tmp_path)
    assert front() == "hosted"
    if psutil.Process().uids().effective == 0:  # Only root can be somebody else.
        stranger = f"""if True:
            import os, socket
            connection = socket.socket(socket.AF_UNIX)
            os.setuid(65534)
            connection.connect("\\0{name}")
            print(connection.recv(1))
        """
        assert run([OUTBOARD[0], "-c", stranger], None).stdout == "b''\n"
    assert front(OUTBOARD_WARM="0") == "embedded"
    _, left = psutil.wait_procs([process, *process.children()], 30)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in left)
