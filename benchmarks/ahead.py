"""Loops that wait for a result in each step, with and without running ahead.

residual    a solver that checks its residual: two buffers that swap
waves       a simulation that passes its step number: three buffers in turn
control     new readings in each step, which cannot be foretold
water       OpenMM's molecular dynamics; give the server a GPU with --device

The first two time their loop from its first result, which compiles, to the download of the whole
state, which undoes the last guesses. `control` is timed from start to exit. The ideal forwarder
takes native's time and one round trip for each step. Each figure is a median, of runs with
Outboard's caches empty. All but `water`, whose sums vary, must give native's bytes.
"""

import random
import sys
from statistics import median

from benchmarks.harness import ROOT, Command, Rig, parser, table
from emulator.profiles import PROFILES

_PROGRAMS = ROOT / "benchmarks/programs"
_STEPS = {"residual": 50, "waves": 50, "control": 200, "water": 500}


def _time(rig: Rig, command: Command, link: str | None, **env: str) -> tuple[float, bytes]:
    rig.forget()
    (rig.folder / "output").write_bytes(b"")
    run = rig.measure(command, link and "remote", link, env=env)
    figures = run.figures()
    seconds = figures.get("loop") or figures.get("step", 0) * int(str(command[-1])) or run.seconds
    return seconds, (rig.folder / "output").read_bytes()


def _row(rig: Rig, name: str, link: str, runs: int, scale: int) -> list[object]:
    steps = _STEPS[name] * scale
    command: Command = [sys.executable, _PROGRAMS / "water.py", steps]
    if name != "water":
        command = [rig.compile(_PROGRAMS / f"{name}.c"), steps]
    (rig.folder / "input").write_bytes(bytes(n % 63 for n in random.randbytes(256 * steps)))
    _time(rig, command, "lan")  # The server's compiler has its own cache.
    ways = [(None, {}), (link, {}), (link, {"OUTBOARD_RUN_AHEAD": "false"})]
    results = [[_time(rig, command, each, **env) for each, env in ways] for _ in range(runs)]
    if len({output for run in results for _, output in run}) > 1:
        raise RuntimeError(f"the results of `{name}` differ")
    native, ahead, plain = (median(s for s, _ in way) for way in zip(*results, strict=True))
    ideal = native + steps * PROFILES[link].round_trip
    return [name, link, steps, native, ideal, plain, ahead, ideal / ahead, plain / ahead]


def main() -> None:
    options = parser(__doc__, _STEPS)
    options.add_argument("--links", nargs="+", choices=PROFILES, default=["wifi", "lte"])
    options.add_argument("--device", default="", help="the server's")
    options.add_argument("--runs", type=int, default=3)
    options.add_argument("--scale", type=int, default=1, help="multiply the counts of steps")
    chosen = options.parse_args()
    head = ["program", "link", "steps", "native, s", "ideal, s", "not ahead, s", "ahead, s"]
    with Rig(["--device", chosen.device] * bool(chosen.device)) as rig:
        cases = ((name, link) for name in chosen.parts for link in chosen.links)
        rows = (_row(rig, *case, chosen.runs, chosen.scale) for case in cases)
        table([*head, "ideal / ahead", "not ahead / ahead"], rows)


if __name__ == "__main__":
    main()
