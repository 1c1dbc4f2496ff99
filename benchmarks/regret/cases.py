"""The study's cases, and how each is measured in simulation and for real."""

import json
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.pairs import Pair
from benchmarks.regret import simulated
from benchmarks.regret.workloads import KINDS, SIZES, STEPS, Workload
from emulator.profiles import CHANGES, PROFILES, Profile, changing

POOLS = {"equal": ("pocl", 1), "Intel": ("intel", 1), "three cores": ("pocl", 3)}
"""The server's driver and its cores. The client has PoCL on one core."""

PLANNERS = ("auto", "untrained")
LAUNCHES = 7
LONG_SECONDS = 2.0
CHANGING_SECONDS = 16.0

Times = dict[str, float]
"""Seconds for a launch, by a planner's name or by the server's fixed share."""


class Case(NamedTuple):
    workload: Workload
    pool: str
    link: str
    change: str = ""
    first: bool = False
    """Whether it is the first launch that counts, and not those from the third on."""

    def __str__(self) -> str:
        words = (*self.workload[:2], self.pool, self.link, self.change, "first" * self.first)
        return " ".join(str(word) for word in words if word)


def _grid(links: list[Any], sizes: tuple[int, ...] = SIZES) -> Iterator[tuple[Workload, str, Any]]:
    """Every kernel at every size on every link. The pools take turns."""
    for (a, kernel), (b, n), (c, link) in product(*map(enumerate, (KINDS, sizes, links))):
        yield Workload(kernel, n), list(POOLS)[(a + b + c) % len(POOLS)], link


def steady() -> list[Case]:
    return [Case(*each) for each in _grid(list(PROFILES))]


def unsteady() -> list[Case]:
    """Each kernel at its largest, on each kind of change. The slower links take turns."""
    return [
        Case(workload, pool, ("wifi", "lte", "drone")[(number + number // 9) % 3], change)
        for number, (workload, pool, change) in enumerate(_grid(list(CHANGES), SIZES[-1:]))
    ]


def first(folder: Path) -> list[Case]:
    """Kernels whose loops can be lengthened, until even both members together need 2 s."""
    cases = []
    for workload, pool, link in _grid(list(PROFILES), SIZES[-1:]):
        driver, cores = POOLS[pool]
        name = f"{workload.kernel} {workload.n} seconds"
        speed = (
            1 / timings(folder, "pocl")[name].sum() + cores / timings(folder, driver)[name].sum()
        )
        if KINDS[workload.kernel].linear:
            stretched = workload._replace(stretch=int(LONG_SECONDS * speed) + 1)
            cases.append(Case(stretched, pool, link, first=True))
    return cases


@cache
def timings(folder: Path, driver: str) -> dict[str, Any]:
    return dict(np.load(folder / f"{driver}.npz"))


def program(case: Case, policy: str, folder: Path) -> simulated.Program:
    driver, cores = POOLS[case.pool]
    local = simulated.device(case.workload, timings(folder, "pocl"), "pocl")
    server = simulated.device(case.workload, timings(folder, driver), driver, cores, seed=1)
    estimate, proof = _proofs(folder)[case.workload.kernel]
    analyst = {"estimate_seconds": estimate, "analysis_seconds": proof}
    return simulated.Program(case.workload, local, server, _link(case), policy, **analyst)


@cache
def _proofs(folder: Path) -> dict[str, tuple[float, float]]:
    """A first proof is the slowest, so each is timed in a process of its own."""
    if not (path := folder / "proofs.json").exists():
        workloads = [Workload(kernel, SIZES[-1]) for kernel in KINDS]
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
            seconds = processes.map(simulated.first_proof_seconds, workloads)
            path.write_text(json.dumps(dict(zip(KINDS, seconds, strict=True))))
    return json.loads(path.read_text())


@cache
def _link(case: Case) -> Profile:
    if not case.change:
        return PROFILES[case.link]
    return _changing(case.link, case.change, list(KINDS).index(case.workload.kernel) % 4)


@cache
def _changing(link: str, change: str, seed: int) -> Profile:
    return changing(PROFILES[link], change, seed, CHANGING_SECONDS)


def simulate(case: Case, policies: list[str], folder: Path) -> Times:
    times = {}
    for policy in policies:
        running = program(case, policy if policy in PLANNERS else f"split={policy}", folder)
        steps = [running.step() for _ in range(1 if case.first else LAUNCHES)]
        while case.change and sum(steps) < CHANGING_SECONDS:
            steps.append(running.step())
        times[policy] = steps[0] if case.first else statistics.mean(steps[2:])
    return times


def fixed() -> list[str]:
    return [f"{share:g}" for share in STEPS]


def run(case: Case, pair: Pair, task: str) -> Any:
    """`task` is `sweep`, a share or a planner's name. A planner starts with nothing learned."""
    pair.unlearn()
    command = [sys.executable, "-m", "benchmarks.regret.host", task, *case.workload, LAUNCHES]
    policy = "auto" if task in PLANNERS else "split=0.5" if task == "sweep" else f"split={task}"
    return json.loads(pair.measure(command, policy, case.link).output)
