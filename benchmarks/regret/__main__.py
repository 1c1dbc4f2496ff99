"""Regret: how much longer `auto` takes than the best fixed share, on real members.

A case is a loop of write, launch and read. Its kernel, its server and its link are drawn by lot,
and its launches take from 5 ms to 2 s on the client. Each policy is timed in a new process with
nothing learned, from the program's build to its last result. Results are kept in the folder, so an
interrupted study goes on where it stopped.
"""

import argparse
import contextlib
import json
import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from statistics import mean
from typing import Any, NamedTuple

from benchmarks import pairs
from benchmarks.harness import ROOT, table
from benchmarks.regret.workloads import KINDS, Workload

SECONDS = (0.005, 0.017, 0.055, 0.18, 0.6, 2.0)
LOOP_SECONDS, LEAST_LAUNCHES = 3.0, 6
"""A loop takes at least this long on the client, and has at least so many launches."""

_START_SECONDS = 1.5


class Case(NamedTuple):
    kernel: str
    seconds: float
    server: str
    link: str


def cases(count: int) -> Iterator[Case]:
    chance = Random(0)
    for number in range(count):
        lots = chance.choice(list(KINDS)), chance.choice(["lan", "wifi", "lte"])
        server = ("pocl", "intel")[(number + number // len(SECONDS)) % 2]
        yield Case(lots[0], SECONDS[number % len(SECONDS)], server, lots[1])


class Trial:
    def __init__(self, case: Case, pair: pairs.Pair) -> None:
        self._case, self._pair = case, pair
        self.workload = Workload(*self._kept("size", self._size))
        self.launches = max(round(LOOP_SECONDS / case.seconds), LEAST_LAUNCHES)

    def _kept(self, what: str, measure: Callable[[], Any]) -> Any:
        path = self._pair.folder / " ".join(map(str, (*self._case, what)))
        if not path.exists():
            path.write_text(json.dumps(measure()))
        return json.loads(path.read_text())

    def _run(self, policy: str, task: str, *words: Any, limit: float = 600) -> Any:
        """None if it passes its limit."""
        self._pair.forget()
        command = [sys.executable, "-m", "benchmarks.regret.host", task, *words]
        done = self._pair.run(command, policy, self._case.link, limit=limit)
        return None if done.status is None else json.loads(done.checked().output)

    def _size(self) -> Workload:
        """The range is enlarged, up to 512 by 512 if the kernel's loop can be lengthened."""
        kernel, seconds, *_ = self._case
        areas = seconds / min(self._run("local", "time", kernel, 128, 1, 4)[2:])
        n = max(round(2 * areas**0.5), 1) * 64
        if n > 512 and KINDS[kernel].linear:
            return Workload(kernel, 512, round(areas / 16))
        return Workload(kernel, n)

    def share(self) -> float:
        repeats = 3 if self._case.seconds < 0.1 else 1
        return self._kept(
            "share", lambda: self._run("split=0.5", "search", *self.workload, repeats)
        )

    def times(self, policy: str, limit: float = 600) -> list[float]:
        """The build's and each launch's."""
        words = (*self.workload, self.launches)
        return self._kept(policy, lambda: self._run(policy, "time", *words, limit=limit)) or [
            math.inf
        ]


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    add = options.add_argument
    add("--folder", type=Path, default=ROOT / "build/regret")
    add("--intel", metavar="LIBRARY", help="Intel's libintelocl.so")
    add("--cases", type=int, default=12)
    chosen, regrets = options.parse_args(), []

    def row(case: Case, pair: pairs.Pair) -> list[object]:
        trial = Trial(case, pair)
        split = f"split={trial.share():g}"  # The search fills the drivers' caches too.
        auto = sum(trial.times("auto"))
        fixed = {split: sum(trial.times(split))}
        # A policy that takes this long, with its start, has lost.
        limit = fixed[split] + _START_SECONDS
        fixed |= {each: sum(trial.times(each, limit)) for each in ("local", "remote")}
        best = min(fixed, key=fixed.__getitem__)
        regrets.append(max(auto / fixed[best] - 1, 0))
        what = [case.kernel, 1e3 * case.seconds, trial.launches, case.server, case.link]
        return [*what, best, fixed[best], auto, f"{regrets[-1]:.1%}"]

    with contextlib.ExitStack() as stack:
        servers = {}
        for name, device in (("pocl", ""), ("intel", pairs.intel(chosen.intel))):
            servers[name] = stack.enter_context(pairs.Pair(chosen.folder.absolute() / name, device))
            servers[name].greet()
        head = (
            "kernel; launch, ms; launches; server; link; best fixed; its time, s; auto, s; regret"
        )
        table(head.split("; "), (row(case, servers[case.server]) for case in cases(chosen.cases)))
    print(f"Regret: {mean(regrets):.1%} in the mean, and {max(regrets):.1%} at worst.")


if __name__ == "__main__":
    main()
