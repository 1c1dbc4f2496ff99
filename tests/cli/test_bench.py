import re
import subprocess

from emulator.relay import ShapedLink
from outboard.cli.bench import verdict
from outboard.config.address import Address
from outboard.transport.timing import Figures
from tests.conftest import OUTBOARD, environment

LOCAL = Figures("slow", 1e9, 1e-4, 1e9, 1e9)


def test_bench_measures_the_link_and_names_a_server_that_refuses(server, client_home):
    env = environment(client_home, OUTBOARD_TOKEN=server.token)
    target = Address.parse(server.address)
    with ShapedLink(target, "drone") as link, ShapedLink(target) as broken:
        broken.refusing = True
        servers = ["--server", str(broken.address), "--server", str(link.address)]
        result = subprocess.run(
            [*OUTBOARD, "bench", *servers], env=env, capture_output=True, text=True
        )
    assert result.returncode == 1
    assert str(broken.address) in result.stderr
    assert re.search(r"^the local device .* \d+ [µm]s$", re.sub(r"\.\d+", "", result.stdout), re.M)
    row = re.search(
        rf"^{link.address} .* (\S+) ms +(\S+) Mbit/s +(\S+) Mbit/s$", result.stdout, re.M
    )
    step, up, down = map(float, row.groups())
    # A busy machine can only make the link seem slower; compressible data would make it faster.
    assert step >= 10 and up < 7 and down < 7


def test_a_job_must_save_more_compute_than_its_transfers_cost():
    server = Figures("fast", 2e9, 0.005, 1e6, 4e6)
    heading, sizes, times = verdict("lab", server, LOCAL)
    assert "2.0 times as fast" in heading
    assert re.split(" {2,}", sizes.strip())[1:4] == ["1 kB", "100 kB", "1 MB"]
    assert re.split(" {2,}", times.strip())[1:4] == ["12.5 ms", "260 ms", "2.51 s"]


def test_a_server_that_is_no_faster_is_only_good_for_splitting():
    text = " ".join(verdict("lab", Figures("same", 1e9, 0.005, 1e6, 1e6), LOCAL))
    assert "gains nothing" in text and "up to 2 times" in text


def test_with_no_local_device_the_costs_are_given():
    assert "6.25 ms" in verdict("lab", Figures("fast", 2e9, 0.005, 1e6, 4e6), None)[-1]
