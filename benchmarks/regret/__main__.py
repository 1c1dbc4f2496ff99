"""Regret: how much longer a policy takes than the best of the 21 fixed partitions.

steady     simulated, from the third launch on, on the four steady links
changing   simulated, likewise, on links with steps, fades and stalls
first      simulated, a first launch of 2 s or more
drop       simulated, launches until `auto` has adapted to a tenfold drop in speed
real       on real members, and how the simulation compares

Results are kept in the folder, so an interrupted study goes on where it stopped.
"""

import contextlib
import json
import statistics
import sys
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

from benchmarks import charts, pairs
from benchmarks.harness import ROOT, parser, table
from benchmarks.regret import cases
from benchmarks.regret.cases import PLANNERS, Case, Times
from emulator.profiles import CHANGES, PROFILES, Profile, Steady

POLICIES = {
    "auto": "auto",
    "untrained": "no trained model",
    "0": "local",
    "1": "remote",
    "0.5": "half",
}
REAL_CASES = 32
REAL_SECONDS = (0.05, 0.2)
"""Real cases are drawn from those whose local launches lie in this range, to save time."""


class Study:
    def __init__(self, folder: Path, intel: str | None, rounds: int = 5) -> None:
        self.folder, self._intel, self._rounds = folder, intel, rounds
        self._stack = contextlib.ExitStack()
        self._pairs: dict[str, pairs.Pair] = {}

    def close(self) -> None:
        self._stack.close()

    def _pair(self, pool: str) -> pairs.Pair:
        if pool not in self._pairs:
            device = pairs.intel(self._intel) if pool == "Intel" else ""
            self._pairs[pool] = self._stack.enter_context(pairs.Pair(self.folder / pool, device))
            self._pairs[pool].greet()
        return self._pairs[pool]

    def calibrate(self) -> None:
        for driver in ("pocl", "intel"):
            if not (path := self.folder / f"{driver}.npz").exists():
                device = {"OUTBOARD_DEVICE": pairs.intel(self._intel)} if driver == "intel" else {}
                command = [sys.executable, "-m", "benchmarks.regret.host", "calibrate", path]
                self._pair("equal").measure(command, "local", env=device)

    def _kept(self, kind: str, case: Case, measure: Callable[[], Times]) -> Times:
        path = self.folder / kind / f"{case}.json"
        if not path.exists():
            times = json.dumps(measure())
            path.parent.mkdir(exist_ok=True)
            path.write_text(times)
        return json.loads(path.read_text())

    def fixed(self, case: Case) -> Times:
        return self._kept("fixed", case, partial(cases.simulate, case, cases.fixed(), self.folder))

    def simulated(self, case: Case) -> Times:
        planned = partial(cases.simulate, case, list(PLANNERS), self.folder)
        return self.fixed(case) | self._kept("planned", case, planned)

    def real(self, case: Case) -> Times:
        """A sweep finds the best share. That and the planners then take turns in fresh runs."""

        def run(task: str) -> Any:
            return cases.run(case, self._pair(case.pool), task)

        swept = self._kept("swept", case, partial(run, "sweep"))
        winner = min(swept, key=swept.__getitem__)

        def race() -> Times:
            return {task: statistics.mean(run(task)[2:]) for task in (winner, *PLANNERS)}

        rounds = [self._kept(f"round {n}", case, race) for n in range(1, self._rounds + 1)]
        raced = {task: statistics.median(each[task] for each in rounds) for task in rounds[0]}
        # The sweep's other shares keep their distance from the winner.
        return {
            share: seconds * raced[winner] / swept[winner] for share, seconds in swept.items()
        } | raced

    def real_cases(self) -> list[Case]:
        """As many on equal members as on unequal, by lot."""
        candidates = cases.steady()
        Random(0).shuffle(candidates)
        least, most = REAL_SECONDS

        def short(case: Case) -> bool:
            ends = self._kept("ends", case, partial(cases.simulate, case, ["0", "1"], self.folder))
            return least < ends["0"] < most and ends["1"] < 2 * most

        return [
            case
            for pool in ("equal", "Intel")
            for case in islice(
                (c for c in candidates if c.pool == pool and short(c)), REAL_CASES // 2
            )
        ]


def best(times: Times) -> float:
    return min(seconds for policy, seconds in times.items() if policy not in PLANNERS)


def regret(times: Times, policy: str) -> float:
    """A policy that beats every fixed partition has none, and no credit to set against a loss."""
    return max(times[policy] / best(times) - 1, 0)


def summary(groups: Iterable[tuple[str, dict[Case, Times]]]) -> None:
    head = ["cases", "count", "a split wins by 20%", *POLICIES.values(), "auto's time / best"]
    rows, worst = [], {}
    for title, results in groups:
        every = results.values()
        splits = sum(best(times) <= 0.8 * min(times["0"], times["1"]) for times in every)
        regrets = [[regret(times, policy) for times in every] for policy in POLICIES]
        cells = [f"{statistics.mean(each):.1%} / {max(each):.0%}" for each in regrets]
        ratio = statistics.geometric_mean(times["auto"] / best(times) for times in every)
        rows.append([title, len(every), f"{splits / len(every):.0%}", *cells, ratio])
        worst |= {
            f"{case}: {times['auto']:.4f} s against {best(times):.4f} s": None
            for case, times in results.items()
            if regret(times, "auto") > 0.15
        }
    print("Regret: mean / worst\n")
    table(head, rows)
    print(*worst, "", sep="\n")


def agreement(real: dict[Case, Times], simulated: dict[Case, Times]) -> None:
    rows = []
    for policy in ("best", "auto", "0", "1", "0.5"):
        pick = best if policy == "best" else lambda times, policy=policy: times[policy]
        ratios = sorted(pick(simulated[case]) / pick(real[case]) for case in real)
        deciles = statistics.quantiles(ratios, n=10)
        rows.append([POLICIES.get(policy, "best fixed"), deciles[0], deciles[4], deciles[8]])
    table(["simulated time / real time", "10th percentile", "median", "90th percentile"], rows)


def plot(path: Path, real: dict[Case, Times]) -> None:
    series = {
        POLICIES[policy]: {str(case): times[policy] / best(times) for case, times in real.items()}
        for policy in ("auto", "0", "1", "0.5")
    }
    charts.dots(path, "Real runs", "time / that of the best fixed share", {"": series})


def drop(study: Study, case: Case) -> int | None:
    """The launch, counted from the drop, from which `auto` stays within 15% of the best."""
    link = PROFILES[case.link]
    slow = Profile(Steady(link.up.rate / 10), Steady(link.down.rate / 10), link.round_trip)

    def after(policy: str) -> list[float]:
        running = cases.program(case, policy, study.folder)
        for _ in range(5 if policy == "auto" else 2):
            running.step()
        running.world.machines[1].pipe.change(slow)
        return [running.step() for _ in range(8 if policy == "auto" else 2)]

    limit = 1.15 * min(after(f"split={share}")[-1] for share in cases.fixed())
    steps = after("auto")
    return next((n + 1 for n in range(len(steps)) if max(steps[n:]) <= limit), None)


def main() -> None:
    options = parser(__doc__, ["steady", "changing", "first", "drop", "real"])
    options.add_argument("--folder", type=Path, default=ROOT / "build/regret")
    options.add_argument("--intel", metavar="LIBRARY", help="Intel's libintelocl.so")
    options.add_argument("--rounds", type=int, default=5, help="real runs of each case")
    options.add_argument("--plot", type=Path, metavar="FILE.svg", help="of the real runs")
    chosen = options.parse_args()
    with contextlib.closing(Study(chosen.folder.resolve(), chosen.intel, chosen.rounds)) as study:
        study.calibrate()

        def simulated(some: Iterable[Case]) -> dict[Case, Times]:
            return {case: study.simulated(case) for case in some}

        if "steady" in chosen.parts:
            groups = [(n, simulated(c for c in cases.steady() if c.link == n)) for n in PROFILES]
            summary([*groups, ("all steady", simulated(cases.steady()))])
        if "first" in chosen.parts:
            summary([("first launch", simulated(cases.first(study.folder)))])
        if "changing" in chosen.parts:
            groups = [(n, simulated(c for c in cases.unsteady() if c.change == n)) for n in CHANGES]
            summary([*groups, ("all changing", simulated(cases.unsteady()))])
            for name, results in groups:
                wins = sum(times["auto"] < best(times) for times in results.values())
                print(f"{name}: auto beats every fixed partition in {wins} of {len(results)} cases")
        if "drop" in chosen.parts:
            some = [c for c in cases.steady() if c.link == "wifi" and c.workload.n == 256]
            print(
                "\nAdapted by launch:", {case.workload.kernel: drop(study, case) for case in some}
            )
        if "real" in chosen.parts:
            real = {case: study.real(case) for case in study.real_cases()}
            groups = [
                (f"real, {pool}", {case: real[case] for case in real if case.pool == pool})
                for pool in ("equal", "Intel")
            ]
            summary([*groups, ("all real", real), ("the same, simulated", simulated(real))])
            agreement(real, simulated(real))
            if chosen.plot:
                plot(chosen.plot, real)


if __name__ == "__main__":
    main()
