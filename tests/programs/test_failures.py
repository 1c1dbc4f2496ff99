"""Each gives the program an OpenCL error, and the user one line."""

import socket

import pytest

from outboard.cl import constants as c
from outboard.config import token as tokens

ADD = "a[0] += 1;"


def ending(done):
    """The step that failed, its error code, and Outboard's line."""
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert line.startswith("outboard: ")
    step, code = done.stdout.splitlines()[-1].split(": ")
    return step, int(code), line


def test_a_wrong_token(run, steps, server, tmp_path):
    right = tokens.parse(server.token)
    wrong = tokens.Token(right.fingerprint, bytes(len(right.secret)))
    env = {"OUTBOARD_TOKEN": wrong.reveal(), "OUTBOARD_HOME": str(tmp_path)}
    *failed, line = ending(run([steps, ADD, 1], check=False, env=env))
    assert failed == ["context", c.DEVICE_NOT_AVAILABLE]
    assert "refused this token" in line


def test_an_unreachable_server(run, steps):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        done = run([steps, ADD, 1], address=address, check=False, env={"OUTBOARD_PATIENCE": "0.5"})
    *failed, line = ending(done)
    assert failed == ["context", c.DEVICE_NOT_AVAILABLE]
    assert address in line


def test_no_device_at_all(run, steps, tmp_path):
    nothing = {"OCL_ICD_VENDORS": str(tmp_path), "OUTBOARD_HOME": str(tmp_path / "home")}
    *failed, line = ending(run([steps, ADD, 1], "local", check=False, env=nothing))
    assert failed == ["device", c.DEVICE_NOT_FOUND]
    assert "OpenCL" in line


def test_a_kernel_that_does_not_compile(run, steps):
    done = run([steps, "a[0] = unheard_of;", 1], check=False)
    assert ending(done)[:2] == ("build", c.BUILD_PROGRAM_FAILURE)
    assert "undeclared identifier 'unheard_of'" in done.stdout


@pytest.mark.parametrize("policy", ["remote", "local"])
def test_a_kernel_that_crashes_its_worker_harms_no_later_program(run, steps, policy):
    done = run([steps, "a[(long)a[0] + (1L << 44)] = 1;", 1], policy, check=False)
    step, code, line = ending(done)
    assert step == "read"
    assert code in (c.OUT_OF_RESOURCES, c.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
    assert "worker" in line
    assert run([steps, ADD, 3], policy).stdout == "3\n"
