"""Whole programs over slow links: Outboard, the ideal forwarder and PoCL-Remote.

Each time is a whole command's, from its start to its exit, with `outboard run`, connecting and
building in it. Input files are made beforehand. Every driver's compiler cache is warm, from a run
on other data. Outboard's own caches are then emptied for its first run. Its second run keeps them,
and has the same weights or matrix but fresh input. Both must give native's output, bit for bit.

The ideal forwarder is computed from the native run's calls: see programs/tally.c.
"""

import argparse
import math
import random
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks import charts, peer
from benchmarks.harness import ROOT, Command, Rig, Run, parser, table
from benchmarks.workloads import ENVIRONMENT, PROGRAMS, WORKLOADS, Workload, output
from emulator.profiles import PROFILES
from outboard.config import store

_VERSION = 1
_CHATTY_BYTES = 100_000
_BEST_RATIO = 10


class Row(NamedTuple):
    waits: int
    raw: int
    wire: int
    native: float
    ideal: float
    first: float
    second: float
    peer: float | str
    """Its time, or why it has none."""


def tally(rig: Rig, command: Command) -> tuple[int, int, int]:
    """The results that a command waits for, and its raw bytes up and down."""
    layer = rig.compile(PROGRAMS / "tally.c", "-shared", "-fPIC")
    # The loader in pyopencl's wheel takes no layers, so the system's goes in front of it.
    layered = {"OPENCL_LAYERS": str(layer), "LD_PRELOAD": "libOpenCL.so.1"}
    counts = rig.measure(command, env=ENVIRONMENT | layered).figures()
    if not counts.get("waits"):
        raise SystemExit("No calls were counted. The system's OpenCL loader must support layers.")
    return int(counts["waits"]), int(counts["up"]), int(counts["down"])


def measure(rig: Rig, workload: Workload, link: str, chosen: argparse.Namespace) -> Row:
    command = workload.command(rig, chosen.scale)
    seed = random.getrandbits(32)

    def through_outboard() -> Run:
        run = rig.measure(command, "remote", link, env=ENVIRONMENT)
        if output(rig) != expected:
            raise SystemExit(f"{workload.program} differs from native, with seed {seed}.")
        return run

    workload.prepare(rig, seed + 2, seed + 2, chosen.scale)
    rig.measure(command, env=ENVIRONMENT)
    rig.measure(command, "remote", "lan", env=ENVIRONMENT)
    rig.forget()

    workload.prepare(rig, seed, seed, chosen.scale)
    waits, up, down = tally(rig, command)
    native = min(rig.measure(command, env=ENVIRONMENT).seconds for _ in range(2))
    expected = output(rig)
    profile = PROFILES[link]
    ideal = native + waits * profile.round_trip + up / profile.up.rate + down / profile.down.rate
    first = through_outboard()
    rival = _peer(rig, command, link, expected, chosen) if chosen.peer else ""

    workload.prepare(rig, seed, seed + 1, chosen.scale)
    rig.measure(command, env=ENVIRONMENT)
    expected = output(rig)
    second = through_outboard()
    assert first.traffic
    wire = first.traffic.up + first.traffic.down
    return Row(waits, up + down, wire, native, ideal, first.seconds, second.seconds, rival)


def _peer(
    rig: Rig, command: Command, link: str, expected: bytes, chosen: argparse.Namespace
) -> float | str:
    for each, limit in (("lan", chosen.limit / 4), (link, chosen.limit)):  # The first warms it.
        run = peer.run(chosen.peer, rig, command, each, ENVIRONMENT, limit)
        if run.status != 0:
            return f"over {limit:g} s on {each}" if run.status is None else "failed"
    return run.seconds if output(rig) == expected else "wrong result"


def _cells(name: str, row: Row) -> list[object]:
    lead = row.peer / row.first if isinstance(row.peer, float) else None
    sizes = [row.waits, row.raw / 1e6, row.wire / 1e6]
    return [name, *sizes, *row[3:], row.ideal / row.first, row.ideal / row.second, lead]


def _summary(rows: list[Row]) -> Iterator[list[object]]:
    bulky = [row for row in rows if row.raw >= _CHATTY_BYTES]
    chatty = [row for row in rows if row.raw < _CHATTY_BYTES]
    rivalled = [(row, row.peer) for row in rows if isinstance(row.peer, float)]
    for label, pairs, cap in (
        ("ideal forwarder, 100 kB or more", [(row, row.ideal) for row in bulky], _BEST_RATIO),
        ("ideal forwarder, chatty", [(row, row.ideal) for row in chatty], _BEST_RATIO),
        ("PoCL-Remote, where it finished", rivalled, math.inf),
    ):
        if pairs:
            first = geometric_mean(min(other / row.first, cap) for row, other in pairs)
            second = geometric_mean(min(other / row.second, cap) for row, other in pairs)
            yield [label, len(pairs), first, second]


def _series(rows: dict[str, Row]) -> dict[str, dict[str, float]]:
    fields = {
        "Outboard": "first",
        "ideal forwarder": "ideal",
        "native": "native",
        "PoCL-Remote": "peer",
    }
    return {
        label: {n: t for n, row in rows.items() if isinstance(t := getattr(row, field), float)}
        for label, field in fields.items()
    }


_HEAD = (
    "program, waits, raw MB, MB on the wire, native s, ideal s, first run s, second run s,"
    " PoCL-Remote s, ideal / first, ideal / second, PoCL-Remote / first"
)


def main() -> None:
    options = parser(__doc__, WORKLOADS)
    add = options.add_argument
    add("--links", nargs="+", choices=PROFILES, default=["wifi", "lte"])
    add("--scale", type=int, default=1, help="multiply each program's count of frames or steps")
    add("--peer", type=Path, metavar="PREFIX", help="where PoCL-Remote is installed")
    add("--limit", type=float, default=60, metavar="SECONDS", help="for a run of PoCL-Remote")
    add("--resume", type=Path, metavar="FILE.json", help="keep rows here, and reuse those it has")
    add("--plot", type=Path, metavar="FILE.svg")
    chosen = options.parse_args()
    if chosen.peer:
        peer.check_isolated()
    known: dict[str, Row] = (
        chosen.resume and store.read(chosen.resume, dict[str, Row], _VERSION)
    ) or {}

    def row(name: str, link: str) -> Row:
        key = f"{name} {link} {chosen.scale}"
        if key not in known:
            known[key] = measure(rig, WORKLOADS[name], link, chosen)
            if chosen.resume:
                store.write(chosen.resume, known, _VERSION)
        return known[key]

    with Rig(folder=ROOT / "build/links" / "-".join(chosen.links)) as rig:
        for link in chosen.links:
            print(f"Over `{link}`:\n")
            table(_HEAD.split(", "), (_cells(name, row(name, link)) for name in chosen.parts))
            head = ["times as fast as (geometric mean)", "programs", "first run", "second run"]
            table(head, _summary([row(name, link) for name in chosen.parts]))
    if chosen.plot:
        panels = {link: _series({n: row(n, link) for n in chosen.parts}) for link in chosen.links}
        charts.dots(chosen.plot, "Whole programs over emulated links", "seconds", panels)


if __name__ == "__main__":
    main()
