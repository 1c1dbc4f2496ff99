"""Multicast DNS, only ever between machines that these tests make."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import OUTBOARD, environment
from tests.machines import Network, until

HABITS = Path(__file__).parents[1] / "report/habits.c"


def serve(machine, home, *options):
    home.mkdir()
    env = environment(home)
    token = subprocess.check_output([*OUTBOARD, "token"], env=env, text=True)
    with (log := home / "log").open("w") as errors:
        machine.start([*OUTBOARD, "serve", "--listen", "0.0.0.0", *options], env=env, stderr=errors)
    until(lambda: "outboard: serving" in log.read_text())
    return token


@pytest.fixture
def network():
    with Network() as made:
        yield made


def test_a_server_is_listed_and_then_followed_by_its_certificate(network, tmp_path, compile_c, run):
    server, stranger, client = map(network.add, ("10.77.0.1", "10.77.0.2", "10.77.0.9"))
    token = serve(server, tmp_path / "server", "--announce")
    serve(stranger, tmp_path / "stranger", "--announce")
    env = environment(tmp_path / "client")

    listed = client.run([*OUTBOARD, "pair"], env=env, check=True).stdout.splitlines()
    assert sorted(line.split()[0] for line in listed) == ["10.77.0.1:7433", "10.77.0.2:7433"]
    assert (
        "not the server"
        in client.run([*OUTBOARD, "pair", "10.77.0.2"], env=env, input=token).stderr
    )
    client.run([*OUTBOARD, "pair", "10.77.0.1"], env=env, input=token, check=True)

    program = [compile_c(HABITS), "loop", "3"]
    command = [*OUTBOARD, "run", "--policy", "remote", "--", *program]
    expected = run(program, None).stdout
    server.move("10.77.0.30")
    assert client.run(command, env=env).stdout == expected

    # Another server now answers at both of its old addresses.
    server.move("10.77.0.31")
    stranger.ip("addr add 10.77.0.30/24 dev eth0", "addr add 10.77.0.1/24 dev eth0")
    client.ip("neigh flush all")
    until(lambda: "10.77.0.31" in client.run([*OUTBOARD, "pair"], env=env).stdout)
    assert client.run(command, env=env).stdout == expected


def test_a_server_is_neither_listed_nor_sought_unless_it_announces(network, tmp_path):
    server, client = map(network.add, ("10.77.0.1", "10.77.0.9"))
    token = serve(server, tmp_path / "server")
    env = environment(tmp_path / "client")
    client.run([*OUTBOARD, "pair", "10.77.0.1"], env=env, input=token, check=True)
    assert not (tmp_path / "client/announced").exists()
    result = client.run([*OUTBOARD, "pair"], env=env)
    assert (result.returncode, result.stdout) == (1, "")
    assert "no server is announcing itself" in result.stderr


ODD_RECORD = """
import socket, time
from zeroconf import DNSOutgoing, DNSPointer
answer = DNSOutgoing(0x8400)
for name in ("bell\\a", "x" * 60 + "." + "y" * 60):
    pointer = DNSPointer("_outboard._tcp.local.", 12, 1, 120, f"{name}._outboard._tcp.local.")
    answer.add_answer_at_time(pointer, 0)
with socket.socket(type=socket.SOCK_DGRAM) as sender:
    sender.bind(("10.77.0.2", 5353))
    while True:
        sender.sendto(answer.packets()[0], ("224.0.0.251", 5353))
        time.sleep(0.1)
"""


def test_an_oddly_named_record_hides_no_server(network, tmp_path):
    server, odd, client = map(network.add, ("10.77.0.1", "10.77.0.2", "10.77.0.9"))
    sender = odd.start([sys.executable, "-c", ODD_RECORD])
    serve(server, tmp_path / "server", "--announce")
    listed = client.run([*OUTBOARD, "pair"], env=environment(tmp_path / "client"))
    assert sender.poll() is None
    assert (listed.returncode, listed.stdout.split()[0]) == (0, "10.77.0.1:7433")
    assert "Traceback" not in listed.stderr


def test_announcing_loopback_is_refused(network, tmp_path):
    result = network.add("10.77.0.1").run(
        [*OUTBOARD, "serve", "--announce"], env=environment(tmp_path)
    )
    assert result.returncode == 1
    assert "Add `--listen 0.0.0.0:7433`" in result.stderr
