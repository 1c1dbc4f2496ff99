"""Whole programs over slow links: Outboard, the ideal forwarder and PoCL-Remote.

Each time is a whole command's, from its start to its exit, with `outboard run`, connecting and
building in it. It is the median of first runs: drivers' compiler caches are warm, and Outboard's
own caches are empty. The client has the same driver as the server, so `auto` has little reason to
use the link. Workloads get fresh data for each run, and must give native's output, bit for bit. For
applications, that is the conformance runner's job. PoCL-Remote runs once.

The ideal forwarder is computed from the native run's calls: see programs/tally.c. A program is
bound by the link if that is at least half of the forwarder's time. No ratio to it counts above 10.
"""

import argparse
import math
import random
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

from benchmarks import charts, peer
from benchmarks.corpus import CORPUS
from benchmarks.harness import ROOT, Command, Rig, parser, table
from benchmarks.workloads import ENVIRONMENT, PROGRAMS, WORKLOADS, output
from conformance.applications import Site
from conformance.comparison import device_name, homes
from emulator.profiles import PROFILES
from outboard.config import store

_VERSION = 2
_BEST_RATIO = 10


class Row(NamedTuple):
    waits: int
    raw: int
    wire: int
    native: float
    ideal: float
    remote: float
    auto: float
    peer: float
    """0 if it did not finish with the right result."""


def tally(rig: Rig, command: Command, env: dict[str, str] = ENVIRONMENT) -> tuple[int, int, int]:
    """The results that a command waits for, and its raw bytes up and down."""
    layer = rig.compile(PROGRAMS / "tally.c", "-shared", "-fPIC")
    # The loader in pyopencl's wheel takes no layers, so the system's goes in front of it.
    layered = {"OPENCL_LAYERS": str(layer), "LD_PRELOAD": "libOpenCL.so.1"}
    counts = rig.measure(command, env=env | layered).figures()
    if not counts.get("waits"):
        raise SystemExit("No calls were counted. The system's OpenCL loader must support layers.")
    return int(counts["waits"]), int(counts["up"]), int(counts["down"])


class Program:
    """Each method makes one run, and returns its figures."""

    def __init__(self, rig: Rig, chosen: argparse.Namespace, name: str) -> None:
        self._rig, self._chosen, self._workload = rig, chosen, WORKLOADS.get(name)
        self._env = homes(rig) | (ENVIRONMENT if self._workload else CORPUS[name].env)
        self._command: Callable[[str | None], Command] = cache(partial(self._prepare, name))
        self._expected = b""

    def _prepare(self, name: str, policy: str | None) -> Command:
        rig = self._rig
        if self._workload:
            return self._workload.command(rig, self._chosen.scale)
        site = Site(rig.folder, device_name(rig, policy, policy and "lan"), self._chosen.at)
        return CORPUS[name].prepare(rig, site)

    def native(self) -> list[float]:
        """This also makes the data for the next run."""
        if self._workload:
            seed = random.getrandbits(32)
            self._workload.prepare(self._rig, seed, seed, self._chosen.scale)
        seconds = self._rig.measure(self._command(None), env=self._env).seconds
        self._expected = self._output()
        return [seconds]

    def calls(self) -> list[float]:
        self.native()
        return list(tally(self._rig, self._command(None), self._env))

    def outboard(self, policy: str, link: str) -> list[float]:
        if self._workload:
            self.native()
        command = self._command(policy)
        self._rig.forget()
        run = self._rig.measure(command, policy, link, env=self._env)
        if self._output() != self._expected:
            raise SystemExit(f"{command} differs from native, on the data in {self._rig.folder}.")
        assert run.traffic
        return [run.seconds, run.traffic.up + run.traffic.down]

    def peer(self, link: str) -> list[float]:
        self.native()
        command, limit = self._command(None), self._chosen.limit
        run = peer.run(self._chosen.peer, self._rig, command, link, self._env, limit)
        return [run.seconds if run.status == 0 and self._output() == self._expected else 0]

    def _output(self) -> bytes:
        return output(self._rig) if self._workload else b""


class Study:
    """Runs are kept in a file, so that an interrupted study goes on where it stopped."""

    def __init__(self, rig: Rig, chosen: argparse.Namespace) -> None:
        self._chosen, self._path = chosen, rig.folder / "runs.json"
        self._runs = store.read(self._path, dict[str, list[list[float]]], _VERSION) or {}
        self._program = cache(partial(Program, rig, chosen))

    def _medians(self, count: int, name: str, method: str, *arguments: str) -> list[float]:
        runs = self._runs.setdefault(" ".join([name, method, *arguments]), [])
        while len(runs) < count:
            runs.append(getattr(self._program(name), method)(*arguments))
            store.write(self._path, self._runs, _VERSION)
        return [median(column) for column in zip(*runs, strict=True)]

    def row(self, name: str, link: str) -> Row:
        once, often = (
            partial(self._medians, 1, name),
            partial(self._medians, self._chosen.runs, name),
        )
        waits, up, down = once("calls")
        for policy in ("remote", "auto"):  # These fill the compilers' caches.
            once("outboard", policy, "lan")
        (native,), profile = often("native"), PROFILES[link]
        (remote, wire), (auto, _) = (often("outboard", each, link) for each in ("remote", "auto"))
        (rival,) = once("peer", link) if self._chosen.peer and once("peer", "lan")[0] else (0,)
        ideal = native + waits * profile.round_trip + up / profile.up.rate
        ideal += down / profile.down.rate
        return Row(int(waits), int(up + down), int(wire), native, ideal, remote, auto, rival)


def _cells(name: str, row: Row) -> list[object]:
    sizes = [row.waits, row.raw / 1e6, row.wire / 1e6]
    leads = [row.ideal / row.remote, row.peer / row.remote or None]
    return [name, *sizes, *row[3:-1], row.peer or None, *leads]


def _summary(rows: dict[str, Row]) -> Iterator[list[object]]:
    others = [row for name, row in rows.items() if name in CORPUS]
    ours = [row for name, row in rows.items() if name not in CORPUS]
    for whose, some in (("all", ours + others), ("others'", others), ("ours", ours)):
        bound = [row for row in some if row.ideal >= 2 * row.native]
        for label, pairs, cap in (
            ("ideal forwarder, bound by the link", [(r, r.ideal) for r in bound], _BEST_RATIO),
            ("ideal forwarder, the rest", [(r, r.ideal) for r in some if r not in bound], math.inf),
            ("PoCL-Remote, where it finished", [(r, r.peer) for r in some if r.peer], math.inf),
        ):
            if pairs:
                remote = geometric_mean(min(other / row.remote, cap) for row, other in pairs)
                auto = geometric_mean(min(other / row.auto, cap) for row, other in pairs)
                yield [label, whose, len(pairs), remote, auto]


def _series(rows: dict[str, Row]) -> dict[str, dict[str, float]]:
    fields = {
        "Outboard, remote": "remote",
        "ideal forwarder": "ideal",
        "native": "native",
        "PoCL-Remote": "peer",
    }
    return {
        label: {name: time for name, row in rows.items() if (time := getattr(row, field))}
        for label, field in fields.items()
    }


_HEAD = (
    "program, waits, raw MB, MB on the wire, native s, ideal s, `remote` s, `auto` s,"
    " PoCL-Remote s, ideal / `remote`, PoCL-Remote / `remote`"
)


def main() -> None:
    options = parser(__doc__, WORKLOADS | CORPUS)
    add = options.add_argument
    add("--links", nargs="+", choices=PROFILES, default=["wifi", "lte"])
    add("--runs", type=int, default=3)
    add("--scale", type=int, default=1, help="multiply each workload's count of frames or steps")
    add("--at", type=Path, metavar="FOLDER", help="the built FluidX3D")
    add("--peer", type=Path, metavar="PREFIX", help="where PoCL-Remote is installed")
    add("--limit", type=float, default=60, metavar="SECONDS", help="for a run of PoCL-Remote")
    add("--folder", type=Path, default=ROOT / "build/links", help="for inputs, caches and times")
    add("--plot", type=Path, metavar="FILE.svg")
    chosen = options.parse_args()
    if chosen.peer:
        peer.check_isolated()
    panels = {}
    with Rig(folder=chosen.folder.absolute() / str(chosen.scale)) as rig:
        study = Study(rig, chosen)
        for link in chosen.links:
            print(f"Over `{link}`:\n")
            table(_HEAD.split(", "), (_cells(name, study.row(name, link)) for name in chosen.parts))
            rows = {name: study.row(name, link) for name in chosen.parts}
            head = ["times as fast as (geometric mean)", "whose", "programs", "`remote`", "`auto`"]
            table(head, _summary(rows))
            panels[link] = _series(rows)
    if chosen.plot:
        charts.dots(chosen.plot, "Whole programs over emulated links", "seconds", panels)


if __name__ == "__main__":
    main()
