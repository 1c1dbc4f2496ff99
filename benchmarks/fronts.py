"""What passing calls to a host costs, beside running the driver in the program.

real    whole runs of others' programs under `remote`; the median of three
calls   programs that do little but call, under `remote`: a step's time; the median of three
start   a short C program's whole run under `auto`, without `outboard run`'s own start: with no
        host, a second later, and in a loop with no pause; the median of five
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from statistics import median

from benchmarks.harness import ROOT, Command, Rig, Run, parser, table, timed
from conformance.applications import APPLICATIONS, Site

_PROGRAMS = ROOT / "benchmarks/programs"
_FRONTS = ("embedded", "host")
_HEAD = ["embedded", "host", "host / embedded"]


def _compared(rig: Rig, command: Command, figure: Callable[[Run], float]) -> list[float]:
    def run(front: str) -> float:
        return figure(rig.measure(command, "remote", env={"OUTBOARD_FRONT": front}))

    runs = [[run(front) for front in _FRONTS] for _ in range(3)]
    embedded, host = map(median, zip(*runs, strict=True))
    return [embedded, host, host / embedded]


def real(rig: Rig) -> None:
    def rows() -> Iterator[list[object]]:
        for name in ("gegl", "radix-sort", "reikna"):
            command = APPLICATIONS[name].prepare(Site(rig.folder, "Outboard"))
            env = APPLICATIONS[name].env
            yield [name, *_compared(rig, ["env", *map("=".join, env.items()), *command], _seconds)]

    table(["program, s", *_HEAD], rows())


def _seconds(run: Run) -> float:
    return run.seconds


def calls(rig: Rig) -> None:
    source = (_PROGRAMS / "steps.cl").read_text()
    hosts: dict[str, Command] = {
        "C": [rig.compile(_PROGRAMS / "steps.c")],
        "pyopencl": [sys.executable, _PROGRAMS / "steps.py"],
    }

    def rows() -> Iterator[list[object]]:
        for name, host in hosts.items():
            for kind in ("repeat", "anew"):
                command = [*host, kind, 300, source]
                yield [f"{name}, {kind}", *_compared(rig, command, _step)]
        yield [
            "C, a write, launch and read",
            *_compared(rig, [rig.compile(_TURNS), 2000, 256], _step),
        ]
        yield ["the same, of 16 MB", *_compared(rig, [rig.compile(_TURNS), 10, 1 << 24], _step)]

    table(["step, µs", *_HEAD], rows())


_TURNS = _PROGRAMS / "turns.c"


def _step(run: Run) -> float:
    return run.figures()["step"] * 1e6


def start(rig: Rig) -> None:
    command: Command = [rig.compile(_TURNS), 1, 256]

    def milliseconds(env: dict[str, str], pause: float) -> float:
        times = []
        for _ in range(6):
            time.sleep(pause)
            times.append(timed(command, env, 60).checked().seconds * 1e3)
        return median(times[1:])

    def row(link: str) -> list[object]:
        rig.measure(command, "remote", link)  # As pairing does, this shows it the server's device.
        words, variables = rig.client(["env", "-0"], "auto", linked=True)
        listed = subprocess.check_output(words, env=variables, text=True)
        cold = dict(entry.split("=", 1) for entry in listed.split("\0") if entry)
        warm = cold | {"OUTBOARD_WARM": "2"}
        native = milliseconds(dict(os.environ), 0.1)
        times = [milliseconds(*way) for way in ((cold, 0.5), (warm, 1.0), (warm, 0.0))]
        return [link, native, *times]

    table(["link", "native, ms", "first", "a second later", "in a loop"], map(row, ("wifi", "lte")))


if __name__ == "__main__":
    parts = {"real": real, "calls": calls, "start": start}
    chosen = parser(__doc__, parts).parse_args().parts
    with Rig() as rig:
        for part in chosen:
            parts[part](rig)
