"""Every feature, at every size, through every interface, beside native.

Each figure is the median time of one use, over loopback, on noise that was never sent before. A use
ends with a result from the device in hand: see programs/features.c. Results must equal native's.
The part `programs` times whole commands instead, start-up included.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator, Sequence

from benchmarks.harness import ROOT, Command, Rig, parser, table
from benchmarks.workloads import ENVIRONMENT, PROGRAMS, WORKLOADS, output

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
_OTHERS = {"calls": ["calls", "costs"], "replay": ["faults", "pauses"], "nano": ["nano"]}
"""Parts that another benchmark measures."""


def command(rig: Rig, interface: str, labels: Sequence[str]) -> Command:
    """Each label is FEATURE:BYTES."""
    if interface == "c":
        return [rig.compile(PROGRAMS / "features.c"), PROGRAMS / "features.cl", *labels]
    return [sys.executable, PROGRAMS / "features.py", PROGRAMS / "features.cl", *labels]


def compare(
    rig: Rig, interface: str, labels: Sequence[str], policies: Sequence[str]
) -> dict[str, list[float]]:
    """For each label, the seconds that it takes natively and then under each policy."""
    runs = [
        rig.measure(command(rig, interface, labels), way).figures() for way in (None, *policies)
    ]
    for label in labels:
        if len({figures[f"{label} digest"] for figures in runs}) != 1:
            raise SystemExit(f"{label} through {interface} gives results that differ from native.")
    return {label: [figures[label] for figures in runs] for label in labels}


def _rows(rig: Rig, interface: str, chosen: argparse.Namespace) -> Iterator[list[object]]:
    sized, small = _INTERFACES[interface]
    for size in chosen.sizes:
        names = sized + small if size == "64B" else sized
        names = [name for name in names if name in (chosen.features or names)]
        labels = {f"{name}:{SIZES[size]}": name for name in names}
        for label, times in compare(rig, interface, list(labels), chosen.policies).items():
            yield [labels[label], size, *_beside(*times)]


def _programs(rig: Rig, chosen: argparse.Namespace) -> Iterator[list[object]]:
    """Whole commands, with three times their usual data. Each way's first run is not timed."""
    for name in ("mandelbrot", "network", "ffmpeg", "tinygrad"):
        program = WORKLOADS[name].command(rig, 3)
        WORKLOADS[name].prepare(rig, 0, 0, 3)
        times, results = [], set()
        for way in (None, *chosen.policies):
            runs = [rig.measure(program, way, env=ENVIRONMENT) for _ in range(3)]
            times.append(min(run.seconds for run in runs[1:]))
            results.add(output(rig))
        if len(results) != 1:
            raise SystemExit(f"{name} gives results that differ from native.")
        yield [name, "", *_beside(*times)]


def _beside(native: float, *ours: float) -> list[float]:
    return [native * 1e6, *(each for seconds in ours for each in (seconds * 1e6, seconds / native))]


def main() -> None:
    options = parser(__doc__, [*_INTERFACES, "programs", *_OTHERS])
    add = options.add_argument
    add("--features", nargs="+", choices=[name for names in _INTERFACES["c"] for name in names])
    add("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    add("--policies", nargs="+", default=["local", "remote"], help="split=0.5 times splits")
    chosen = options.parse_args()
    head = [each for policy in chosen.policies for each in (f"`{policy}`, µs", "/ native")]
    with Rig(folder=ROOT / "build/features") as rig:
        for part in chosen.parts:
            if part in _OTHERS:
                module, *arguments = _OTHERS[part]
                subprocess.run(
                    [sys.executable, "-m", f"benchmarks.{module}", *arguments], check=True
                )
            else:
                rows = _programs(rig, chosen) if part == "programs" else _rows(rig, part, chosen)
                table([part, "size", "native, µs", *head], rows)


if __name__ == "__main__":
    main()
