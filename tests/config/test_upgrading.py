"""What release 0.1.0 stored still opens.

That release wrote all of `stored_by_0.1.0`, but for the settings: its `token`, `serve` and `pair`,
then `binaries.py save` and `examples/gravity.py` under `auto`. The key and tokens guard nothing.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from outboard.config import settings
from outboard.config.address import Address
from tests.conftest import OUTBOARD, environment
from tests.machines import Network

HERE = Path(__file__).parent
PROGRAM = [sys.executable, HERE / "binaries.py", "load"]


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(HERE / "stored_by_0.1.0", tmp_path / "stored")


def test_settings_keep_their_meaning(stored, monkeypatch):
    monkeypatch.setattr("os.environ", {"OUTBOARD_HOME": str(stored / "client")})
    assert settings.load() == settings.Settings(
        servers=(Address("127.0.0.1"),),
        memory=512 << 20,
        patience=30,
        device="Portable",
        watts=3,
        radio="lte",
        listen=Address("0.0.0.0", 9000),
    )


def test_an_old_pairing_runs_an_old_binary_on_an_old_server_and_old_costs_are_kept(stored):
    server, client = environment(stored / "server"), environment(stored / "client")
    costs = stored / "client/cache/costs.msgpack"

    def learned():
        """The names of the kernels that it holds, whatever its format, and all of its numbers."""
        return repr(msgspec.msgpack.decode(costs.read_bytes()))

    timed = "0.003729312066059044"
    assert timed in learned()
    with Network() as network:  # Where the pairing's port is free.
        machine = network.add("10.0.0.1")
        assert (
            machine.run([*OUTBOARD, "token"], env=server).stdout == (stored / "token").read_text()
        )
        assert "phone" in machine.run([*OUTBOARD, "token", "--list"], env=server).stdout
        serving = machine.start([*OUTBOARD, "serve"], env=server, stderr=subprocess.PIPE)
        assert any("serving" in line for line in serving.stderr)
        for policy in ("remote", "auto"):
            command = [*OUTBOARD, "run", "--policy", policy, "--", *PROGRAM, stored / "square.bin"]
            result = machine.run(command, env=client)
            assert (result.stdout, result.stderr) == ("332833500\n", "")
    assert costs.read_bytes() != (HERE / "stored_by_0.1.0/client/cache" / costs.name).read_bytes()
    assert " fall'" in learned() and timed in learned()
    assert learned().count(" square'") == 1, "the binary's kernel is no longer known by its name"
