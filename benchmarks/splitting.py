"""What splitting a launch costs and gains.

analysis  the time of a summary, and of a proof for a launch never seen before
equal     the client on one core and a server on another, over `lan`
unequal   the same, with a busy loop taking half of the server's core
halo      the bytes that each step of a split stencil moves
"""

import argparse
import contextlib
import statistics
import struct
import subprocess
import sys
import time
from collections.abc import Iterator

from benchmarks import harness, splitting_host
from benchmarks.harness import Command, Rig
from outboard.kernels.analyst import Analyst
from outboard.protocol.analysis import Analyse, Proof, Prove, Question
from outboard.protocol.messages import BufferArgument, Recipe, Unit

SIDES = {"product": 1008, "nbody": 20480, "mandelbrot": 160}
ONE_THREAD = {"POCL_MAX_PTHREAD_COUNT": "1"}
LAUNCHES = 3


def program(core: int, name: str, side: int, steps: int) -> Command:
    return ["taskset", "-c", core, sys.executable, splitting_host.__file__, name, side, steps]


def analysis(_: argparse.Namespace) -> None:
    analyst = Analyst()

    def median_ms(questions: list[Question]) -> float:
        times = []
        for question in questions:
            analyst.learned.clear()  # Or a summary would be made only once.
            began = time.perf_counter()
            answer = analyst.answer(question)
            times.append(time.perf_counter() - began)
            assert not isinstance(answer, Proof) or len(answer.parts) == len(question.shares)  # type: ignore[union-attr]
        return 1e3 * statistics.median(times)

    def launches(name: str, parts: int) -> Iterator[Question]:
        for side in range(2048, 2048 + 64 * 21, 64):
            size, group = ((side,), (64,)) if name == "nbody" else ((side, side), (16, 4))
            arguments = (*(BufferArgument(k, 0, 1 << 28) for k in (0, 1)), struct.pack("<i", side))
            yield Prove(1, name, arguments, None, size, group, (1 / max(parts, 1),) * parts)

    recipe = Recipe((Unit(splitting_host.SOURCE.encode(), ""),))
    print(f"Summary of four kernels: {median_ms([Analyse(1, recipe, None)] * 11):.1f} ms\n")
    harness.table(
        ["proof, ms", "whole", "2 parts", "32 parts"],
        (
            [name, *(median_ms(list(launches(name, parts))) for parts in (0, 2, 32))]
            for name in (*SIDES, "stencil")
        ),
    )


@contextlib.contextmanager
def busy_core(core: int) -> Iterator[None]:
    command = ["taskset", "-c", str(core), sys.executable, "-c", "while True: pass"]
    with subprocess.Popen(command) as rival:
        try:
            yield
        finally:
            rival.kill()


def speeds(arguments: argparse.Namespace, *, equal: bool) -> None:
    def row(name: str) -> list[object]:
        def seconds(core: int, policy: str | None = None) -> float:
            command = program(core, name, SIDES[name], LAUNCHES)
            figures = rig.measure(command, policy, policy and "lan", env=ONE_THREAD).figures()
            checksums.add(figures["checksum"])
            return figures["seconds"]

        checksums: set[float] = set()
        client = seconds(0)
        server = client if equal else seconds(1)
        pooled = [seconds(0, policy) for policy in arguments.policies]
        assert len(checksums) == 1, f"{name} gave different results"
        summed = 1 / client + 1 / server
        cells = (f"{s:.3f} s, {client / s:.2f}x, {1 / s / summed:.0%}" for s in pooled)
        return [name, client, server, *cells]

    rival = contextlib.nullcontext() if equal else busy_core(1)
    with Rig(prefix=["taskset", "-c", 1], server_env=ONE_THREAD) as rig, rival:
        head = [f"`{policy}`: time, speed-up, of summed speeds" for policy in arguments.policies]
        harness.table(["launch", "client, s", "server, s", *head], map(row, arguments.kernels))


def halo(_: argparse.Namespace) -> None:
    few, many = 10, 60

    def moved(side: int, steps: int) -> int:
        rig.forget()
        traffic = rig.measure(program(0, "stencil", side, steps), "split=0.5", "lan").traffic
        assert traffic
        return traffic.up + traffic.down

    with Rig() as rig:
        harness.table(
            ["side", "grid, bytes", "two rows, bytes", "on the wire each step, bytes"],
            (
                [side, 4 * side**2, 8 * side, (moved(side, many) - moved(side, few)) / (many - few)]
                for side in (256, 512, 1024)
            ),
        )


PARTS = {
    "analysis": analysis,
    "equal": lambda arguments: speeds(arguments, equal=True),
    "unequal": lambda arguments: speeds(arguments, equal=False),
    "halo": halo,
}

if __name__ == "__main__":
    parser = harness.parser(__doc__, PARTS)
    parser.add_argument("--policies", nargs="+", default=["split=0.5", "auto"])
    parser.add_argument("--kernels", nargs="+", default=list(SIDES), choices=list(SIDES))
    chosen = parser.parse_args()
    for part in chosen.parts:
        PARTS[part](chosen)
