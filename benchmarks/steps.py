"""What a step of 25 small launches, each with eight arguments, and one read costs on loopback.

repeat    the same step each time, but for a counter
anew      likewise, with its ten buffers made anew each time
unique    kernels and buffers in a random order, so that no step repeats

Each figure is the median of three runs of 2000 steps. Every run must give native's result.
"""

import sys
from statistics import median

from benchmarks.harness import ROOT, Command, Rig, parser, table

_PROGRAMS = ROOT / "benchmarks/programs"
_KINDS = ("repeat", "anew", "unique")
_POLICIES = (None, "remote", "auto")
_STEPS, _LAUNCHES, _RUNS = 2000, 25, 3


def _row(rig: Rig, host: Command, kind: str) -> list[float]:
    command = [*host, kind, _STEPS, (_PROGRAMS / "steps.cl").read_text()]
    runs = [[rig.measure(command, each).figures() for each in _POLICIES] for _ in range(_RUNS)]
    if len({figures["sum"] for run in runs for figures in run}) > 1:
        raise RuntimeError(f"the results of `{kind}` differ")
    native, remote, auto = (median(f["step"] for f in way) for way in zip(*runs, strict=True))
    _, *costs = (median(f["processor"] for f in way) for way in zip(*runs, strict=True))
    return [native * 1e6, remote / native, auto / native, *[c * 1e6 / _LAUNCHES for c in costs]]


def main() -> None:
    kinds = parser(__doc__, _KINDS).parse_args().parts
    with Rig() as rig:
        hosts = {
            "C": [rig.compile(_PROGRAMS / "steps.c")],
            "pyopencl": [sys.executable, _PROGRAMS / "steps.py"],
        }
        head = ["step", "through", "native, µs", "`remote` / native", "`auto` / native"]
        head += ["processor a launch, µs: `remote`", "`auto`"]
        rows = ([kind, name, *_row(rig, hosts[name], kind)] for kind in kinds for name in hosts)
        table(head, rows)


if __name__ == "__main__":
    main()
