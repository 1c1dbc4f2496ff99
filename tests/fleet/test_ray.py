"""The tests share one cluster and run in order: the last ones take it apart."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from outboard.worker import confine
from tests.conftest import OUTBOARD, environment
from tests.fleet.cluster import HEAD, NODE, cluster
from tests.machines import until

HABITS = Path(__file__).parents[1] / "report/habits.c"
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)

INCLUDING = """
import sys, pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
source = f'#define FILE "{sys.argv[1]}"\\n#include FILE\\nkernel void k() {{}}'
cl.Program(context, source).build(cache_dir=False)
"""


@pytest.fixture(scope="module")
def fleet():
    with cluster() as running:
        yield running


@pytest.fixture(scope="module")
def job(compile_c, run):
    """A program that stops half-way, and what it prints at its end."""
    program = [compile_c(HABITS), "frames", "4"]
    return [*program, "pause"], run(program, None).stdout


def half_way(fleet, job):
    process = fleet.client.start(fleet.command(job[0]), env=fleet.on_client, **PIPES)
    assert process.stdout.readline() == "half-way\n", process.stderr.read()
    return process


def nodes(fleet):
    return [session["client"].rpartition(" on ")[2] for session in fleet.sessions()]


@pytest.mark.parametrize(
    ("mode", "advice"), [("disabled", "Set RAY_AUTH_MODE=token"), ("token", "Set RAY_USE_TLS=1")]
)
def test_serving_without_rays_authentication_or_tls_is_refused(fleet, tmp_path, mode, advice):
    command = [*OUTBOARD, "serve", "--listen", "127.0.0.1:0", "--ray", f"{HEAD}:6379"]
    result = fleet.head.run(command, env=environment(tmp_path, RAY_AUTH_MODE=mode))
    assert result.returncode == 1
    assert advice in result.stderr


@pytest.mark.skipif(not confine.available(), reason="this kernel has no Landlock")
def test_a_kernel_cannot_read_a_nodes_files(fleet):
    # The client would send a header that it can see, so this one is gone from its view.
    hidden = fleet.folder / "hidden"
    hidden.mkdir()
    (hidden / "secret.h").write_text("#error SWORDFISH\n")
    assert not fleet.client.run(["mount", "-t", "tmpfs", "none", hidden]).returncode
    program = [sys.executable, "-c", INCLUDING, hidden / "secret.h"]
    assert "SWORDFISH" in fleet.head.run(program, env=fleet.on_head).stderr
    result = fleet.client.run(fleet.command(program), env=fleet.on_client)
    assert re.search("Permission denied|file not found", result.stderr)
    assert "SWORDFISH" not in result.stderr


def test_sessions_get_a_device_each_and_outlive_their_node(fleet, job):
    until(lambda: not nodes(fleet))
    first = half_way(fleet, job)
    (first_node,) = until(lambda: nodes(fleet))
    second = half_way(fleet, job)
    until(lambda: sorted(nodes(fleet)) == [HEAD, NODE])
    on_head, on_node = (first, second) if first_node == HEAD else (second, first)

    impatient = fleet.on_client | {"OUTBOARD_PATIENCE": "4"}
    third = fleet.client.run(fleet.command(job[0]), env=impatient, input="\n")
    assert third.returncode == 3
    assert "has no free device yet" in third.stderr

    assert on_head.communicate("\n") == (job[1], "")
    fleet.node.kill()
    assert on_node.communicate("\n") == (job[1], "")
    until(lambda: "its node or its actor has gone" in (fleet.folder / "serve-7433.log").read_text())


def test_revoking_a_token_ends_its_session_and_clears_the_nodes(fleet, job):
    process = half_way(fleet, job)
    caches = fleet.folder / "head/cache/tokens"
    # The server's own trial of a device may have left a folder here too.
    folders = len(list(caches.glob("*/worker")))
    assert folders and workers(fleet.head)
    fleet.head.run([*OUTBOARD, "token", "--revoke", "default"], env=fleet.on_head)
    until(lambda: not workers(fleet.head))
    assert "refused this token" in process.communicate("\n")[1]
    until(lambda: len(list(caches.glob("*/worker"))) == folders - 1)


def workers(machine):
    listed = machine.run(["ps", "-eww", "-o", "args"], check=True).stdout
    return listed.count("outboard.worker.main")
