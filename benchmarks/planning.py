"""Recorded programs under `auto`, in the simulator: against `local` and `remote`, and by ablation.

Make the recordings with `python -m benchmarks.corpus --record FOLDER`, once with
`--server pocl` and once for the server's device. All times are modelled.
A ratio is `auto`'s time, less 0.2 s for its start, over the better of the other two.

compare   each program on each link, in a first run and a later one
ablate    the same runs with one rule taken out at a time
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple
from unittest.mock import patch

from benchmarks.corpus import SET_ASIDE, START_SECONDS
from benchmarks.harness import parser, table
from emulator.profiles import PROFILES
from outboard.driver import recorder
from outboard.planner.guess import UNTRAINED
from outboard.planner.learned import Learned
from simulation.playback import Player, Seat
from simulation.world import World


def _nothing(*_: object) -> None:
    return None


RULES: dict[str, dict[str, Any]] = {
    "moving the working set": {"home.Home.charge": _nothing},
    "the usual program, at a first step": {"forecast.Forecast.usual": _nothing},
    "the last run's totals": {"forecast.Forecast.remaining": _nothing},
    "waiting for a better member": {"home._LEAST_WAIT": float("inf")},
    "counting compiles": {"members.MemberModel.compile_seconds": 0},
    "holding back untimed launches": {"auto.Auto._hold_untimed": _nothing},
    "exploring": {"excursions.Excursions._afford": _nothing},
    "steps away from home, and cuts": {"excursions.Excursions.choose": _nothing},
    "splitting": {"prospects.split_gain": lambda *_: 0},
    "the trained model": {"observer.trained": lambda: UNTRAINED},
}
"""What to replace in `outboard.planner`, to take each rule out."""


class Case(NamedTuple):
    folder: Path
    name: str
    server: str
    """The device of its recording. The client's is `pocl`."""
    link: str


class _Builds(dict):
    put = dict.__setitem__


@cache
def _recorded(folder: Path, name: str, side: str) -> recorder.Recorded:
    return recorder.read(folder / f"{name}.{side}.recording")


@cache
def _player(folder: Path, name: str) -> Player:
    return Player(_recorded(folder, name, "pocl"))


def play(case: Case, policy: str, runs: int = 1) -> list[float]:
    """The seconds of successive runs, of which the first begins with nothing learned."""
    player, learned, builds = _player(case.folder, case.name), Learned(), _Builds()
    server = _recorded(case.folder, case.name, case.server)
    seats = [Seat(player.recorded), Seat(server, PROFILES[case.link])]

    def prepare(world: World) -> None:
        world.engine.builds.cache = builds
        if policy == "auto":
            world.engine.planner.begin(learned=learned)

    times = []
    for _ in range(runs):
        world = player.play(policy, seats, prepare)
        times.append(world.clock())
        if policy == "auto":
            learned.update(world.engine.planner.conclude())
    return times


def _cases(chosen: argparse.Namespace) -> Iterator[Case]:
    for path in sorted(chosen.folder.glob(f"*.{chosen.server}.recording")):
        name = path.name.partition(".")[0]
        if name in chosen.only if chosen.only else (name in SET_ASIDE) == chosen.aside:
            yield from (Case(chosen.folder, name, chosen.server, link) for link in chosen.links)


def compare(chosen: argparse.Namespace) -> None:
    ratios: list[list[float]] = []

    def rows() -> Iterator[list[object]]:
        for case in _cases(chosen):
            local, remote, auto = (play(case, policy, 2) for policy in ("local", "remote", "auto"))
            runs = zip(local, remote, auto, strict=True)
            ratios.append([(seconds - START_SECONDS) / min(fixed) for *fixed, seconds in runs])
            yield [case.name, case.link, local[0], remote[0], *auto, *ratios[-1]]

    head = "program; link; local, s; remote, s; auto, s; auto later, s; ratio; ratio later"
    table(head.split("; "), rows())
    runs = zip(("first", "later"), zip(*ratios, strict=True), strict=True)
    table(["run", "geometric mean", "worst"], [[n, geometric_mean(r), max(r)] for n, r in runs])


def ablate(chosen: argparse.Namespace) -> None:
    def times() -> list[float]:
        return [seconds for case in _cases(chosen) for seconds in play(case, "auto", 2)]

    def rows() -> Iterator[list[object]]:
        whole = times()
        for rule, replacements in RULES.items():
            with ExitStack() as stack:
                for name, value in replacements.items():
                    stack.enter_context(patch(f"outboard.planner.{name}", value))
                ratios = [
                    without / seconds for without, seconds in zip(times(), whole, strict=True)
                ]
            yield [rule, geometric_mean(ratios[::2]), geometric_mean(ratios[1::2]), max(ratios)]

    table(["time without, over time with", "first run", "later run", "worst case"], rows())


PARTS = {"compare": compare, "ablate": ablate}


def main() -> None:
    options = parser(__doc__, PARTS)
    add = options.add_argument
    add("--folder", type=Path, required=True, help="of the recordings")
    add("--links", nargs="+", choices=list(PROFILES), default=["lan", "wifi", "lte"])
    add("--only", nargs="+", metavar="PROGRAM")
    add("--aside", action="store_true", help="the programs that are set aside, and no others")
    add("--server", default="intel", help="as it was named when it was recorded")
    chosen = options.parse_args()
    sys.setrecursionlimit(20_000)  # As the analyst's own process does.
    for part in chosen.parts:
        PARTS[part](chosen)


if __name__ == "__main__":
    main()
