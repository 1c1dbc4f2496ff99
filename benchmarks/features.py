"""Every feature, at every size, through every interface, beside native.

Each figure is the median time of one use, over loopback, on noise that was never sent before. A use
ends with a result from the device in hand: see programs/features.c. Results must equal native's.
Below 256 MB it is also the median of five processes, since times depend on where threads settle.
The part `programs` times whole commands instead, start-up included.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from benchmarks import charts
from benchmarks.harness import ROOT, Command, Rig, parser, table
from benchmarks.workloads import ENVIRONMENT, PROGRAMS, WORKLOADS, output
from outboard.config import words

SIZES = {
    "64B": 64,
    "4kB": 1 << 12,
    "256kB": 1 << 18,
    "16MB": 1 << 24,
    "256MB": 1 << 28,
    "1GB": 1 << 30,
}

_SIZED = ["write", "read", "step", "create", "map", "rectangle", "sub_buffer", "image"]
_SMALL = ["launches", "event", "callback"]
_ONLY_C = ["finish", "user_event", "out_of_order", "threads", "new_build", "known_build"]
_INTERFACES = {"c": ([*_SIZED, "copy"], _SMALL + _ONLY_C), "pyopencl": (_SIZED, _SMALL)}
_LONG_LAUNCHES = ["mandelbrot", "network", "ffmpeg", "tinygrad"]
_ROUNDS = 5
_OTHERS = {
    "calls": ["calls", "costs"],
    "splits": ["splitting", "equal", "unequal"],
    "replay": ["faults", "pauses"],
    "nano": ["nano"],
}
"""Parts that another benchmark measures."""


def command(rig: Rig, interface: str, labels: Sequence[str]) -> Command:
    """Each label is FEATURE:BYTES."""
    if interface == "c":
        return [rig.compile(PROGRAMS / "features.c"), PROGRAMS / "features.cl", *labels]
    return [sys.executable, PROGRAMS / "features.py", PROGRAMS / "features.cl", *labels]


def compare(
    rig: Rig, interface: str, labels: Sequence[str], policies: Sequence[str], rounds: int = 1
) -> dict[str, list[float]]:
    """For each label, the seconds that it takes natively and then under each policy."""
    program = command(rig, interface, labels)
    runs = [
        [rig.measure(program, way).figures() for way in (None, *policies)] for _ in range(rounds)
    ]
    for label in labels:
        if len({figures[f"{label} digest"] for each in runs for figures in each}) != 1:
            raise SystemExit(f"{label} through {interface} gives results that differ from native.")
    return {
        label: [median(figures[label] for figures in way) for way in zip(*runs, strict=True)]
        for label in labels
    }


def _interface(rig: Rig, interface: str, chosen: argparse.Namespace) -> None:
    sized, small = (
        [n for n in names if n in (chosen.features or names)] for names in _INTERFACES[interface]
    )

    def measure(names: list[str], size: int) -> dict[str, list[float]]:
        labels = [f"{name}:{size}" for name in names]
        rounds = _ROUNDS if size < SIZES["256MB"] else 1
        found = compare(rig, interface, labels, chosen.policies, rounds) if names else {}
        return dict(zip(names, found.values(), strict=True))

    table([interface, *_head(chosen)], ([n, *_beside(*t)] for n, t in measure(small, 64).items()))
    sizes = [measure(sized, SIZES[size]) for size in chosen.sizes]
    print(f"Native's time; then, over that, {' and '.join(f'`{p}`' for p in chosen.policies)}:\n")
    table([interface, *chosen.sizes], ([n, *(_cell(*each[n]) for each in sizes)] for n in sized))
    if chosen.plots:
        panels = {
            policy: {name: [each[name][index] / each[name][0] for each in sizes] for name in sized}
            for index, policy in enumerate(chosen.policies, 1)
        }
        path, title = chosen.plots / f"features-{interface}.svg", f"Transfers through {interface}"
        charts.curves(path, title, "time / native's", chosen.sizes, panels)


def _programs(rig: Rig, chosen: argparse.Namespace) -> Iterator[list[object]]:
    """Whole commands, with three times their usual data. Each way's first run is not timed."""
    for name in chosen.programs:
        program = WORKLOADS[name].command(rig, 3)
        WORKLOADS[name].prepare(rig, 0, 0, 3)
        times, results = [], set()
        for way in (None, *chosen.policies):
            runs = [rig.measure(program, way, env=ENVIRONMENT) for _ in range(3)]
            times.append(min(run.seconds for run in runs[1:]))
            results.add(output(rig))
        if len(results) != 1:
            raise SystemExit(f"{name} gives results that differ from native.")
        yield [name, *_beside(*times)]


def _head(chosen: argparse.Namespace) -> list[str]:
    return ["native", *(each for policy in chosen.policies for each in (f"`{policy}`", "/ native"))]


def _beside(native: float, *ours: float) -> list[object]:
    pairs = ((words.duration(seconds), seconds / native) for seconds in ours)
    return [words.duration(native), *(each for pair in pairs for each in pair)]


def _cell(native: float, *ours: float) -> str:
    return f"{words.duration(native)}; {', '.join(f'{each / native:.1f}' for each in ours)}"


def main() -> None:
    options = parser(__doc__, [*_INTERFACES, "programs", *_OTHERS])
    add = options.add_argument
    add("--features", nargs="+", choices=[name for names in _INTERFACES["c"] for name in names])
    add("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    add("--programs", nargs="+", choices=WORKLOADS, default=_LONG_LAUNCHES)
    add("--policies", nargs="+", default=["local", "remote"])
    add("--plots", type=Path, metavar="FOLDER")
    chosen = options.parse_args()
    with Rig(folder=ROOT / "build/features") as rig:
        for part in chosen.parts:
            if part in _OTHERS:
                module, *arguments = _OTHERS[part]
                subprocess.run(
                    [sys.executable, "-m", f"benchmarks.{module}", *arguments], check=True
                )
            elif part == "programs":
                table(["program", *_head(chosen)], _programs(rig, chosen))
            else:
                _interface(rig, part, chosen)


if __name__ == "__main__":
    main()
