"""What `auto` costs when it has nothing to gain.

useless   launches of 20 ms or more beside a server that is absent, silent or too slow to use
launch    the client's time for one small launch that it has seen before
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import harness
from benchmarks.pairs import Pair
from benchmarks.regret import simulated
from benchmarks.regret.workloads import Workload
from emulator.profiles import PROFILES, Profile

ROUNDS = 3
WORKLOADS = (Workload("option_price", 192), Workload("matrix_product", 256))


def useless(_: argparse.Namespace) -> None:
    def row(workload: Workload) -> list[object]:
        command = [sys.executable, "-m", "benchmarks.regret.host", "auto", *workload, 25]

        def run(way: str) -> float:
            pair.unlearn()
            pair.link.refusing = way == "absent"
            pair.link.stall(3600 * (way == "silent"))
            link = Profile.steady(0.5, 0.5, 200)
            done = pair.measure(command) if way == "native" else pair.measure(command, "auto", link)
            return statistics.median(json.loads(done.output)[2:])

        times = [[run(way) for way in ways] for _ in range(ROUNDS)]
        native, *others = map(statistics.median, zip(*times, strict=True))
        return [workload.kernel, 1e3 * native, *(f"{each / native:.3f}x" for each in others)]

    ways = ("native", "absent", "silent", "slow")
    with tempfile.TemporaryDirectory() as folder, Pair(Path(folder)) as pair:
        harness.table(["launch", "native, ms", *ways[1:]], map(row, WORKLOADS))


def _program(workload: Workload, policy: str, seconds: float) -> simulated.Program:
    name = f"{workload.kernel} {workload.n}"
    timings = {f"{name} seconds": [seconds], f"{name} results": [bytearray(workload.out_bytes)]}
    local, server = (simulated.device(workload, timings, "pocl") for _ in range(2))
    return simulated.Program(workload, local, server, PROFILES["wifi"], policy)


def launch(_: argparse.Namespace) -> None:
    """Real time in the engine, with simulated members, so that nothing else runs meanwhile."""

    def row(policy: str) -> list[object]:
        program = _program(Workload("tone_map", 64), policy, 20e-6)
        issue, spans = program.engine.launch, []

        def timed(*arguments: object) -> None:
            began = time.perf_counter()
            issue(*arguments)
            spans.append(time.perf_counter() - began)

        program.engine.launch = timed
        for _ in range(5000):
            program.step()
        return [policy, 1e6 * statistics.median(spans), 1e6 * statistics.mean(spans)]

    harness.table(
        ["engine's time for a launch", "median, µs", "mean, µs"], map(row, ("split=0", "auto"))
    )


PARTS = {"useless": useless, "launch": launch}

if __name__ == "__main__":
    chosen = harness.parser(__doc__, PARTS).parse_args()
    for part in chosen.parts:
        PARTS[part](chosen)
