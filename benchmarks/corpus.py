"""Whole programs that others wrote, timed from start to exit under `local`, `remote` and `auto`.

The client has PoCL on one core, and the server Intel's runtime on the other. Drivers' own caches of
compiled kernels are warm. A first run begins with Outboard's caches empty. A later one keeps what
the first has learned, but not the bytes that it sent. A ratio is `auto`'s time, less 0.2 s for its
start, over the better of the other two. Tune nothing on the programs that are set aside.
"""

import argparse
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

from benchmarks.harness import ROOT, Command, Rig, parser, table
from benchmarks.pairs import Pair, intel
from benchmarks.workloads import ENVIRONMENT, WORKLOADS
from conformance.applications import APPLICATIONS, Application, Site, frames
from conformance.comparison import device_name, homes
from conformance.suites import CHECKS

START_SECONDS = 0.2


class Program(NamedTuple):
    prepare: Callable[[Rig, Site], Command]
    """Writes its inputs, and returns its command."""
    outputs: str
    """A pattern for the files that it writes, if any."""
    env: dict[str, str] = {}


def _application(application: Application) -> Program:
    return Program(lambda _, site: application.prepare(site), application.outputs, application.env)


def _workload(name: str) -> Program:
    def prepare(rig: Rig, _: Site) -> Command:
        WORKLOADS[name].prepare(rig, kept=0, fresh=0, scale=3)
        return WORKLOADS[name].command(rig, scale=3)

    return Program(prepare, "output", ENVIRONMENT)


def _x264(_: Rig, site: Site) -> Command:
    frames(40, 540, 640).tofile(site.folder / "input")
    return ["x264", "--opencl", "--demuxer=raw", "--input-res=640x360", "-o", "output", "input"]


CORPUS = {
    **{name: _application(application) for name, application in APPLICATIONS.items()},
    **{name: _workload(name) for name in ("opencv", "ffmpeg", "tinygrad")},
    "pyclesperanto": Program(lambda *_: [sys.executable, CHECKS / "clesperanto_labels.py"], ""),
    "x264": Program(_x264, "output", {"OUTBOARD_TYPE": "gpu"}),
}

SET_ASIDE = ("boxtree", "fluidx3d", "lightgbm", "pyclesperanto", "reikna", "tinygrad")
"""Every third name, in alphabetical order."""


def runner(rig: Rig, name: str, policy: str, at: Path | None) -> Callable[..., float]:
    """Prepares a program. The result runs it over a link, with more variables, and times it."""
    program = CORPUS[name]
    common = homes(rig) | program.env | {"OUTBOARD_PATIENCE": "600"}
    command = program.prepare(rig, Site(rig.folder, device_name(rig, policy, "lan"), at))

    def run(link: str, **env: str) -> float:
        seconds = rig.measure(command, policy, link, env=common | env).seconds
        if program.outputs:
            if not (written := list(rig.folder.glob(program.outputs))):
                raise RuntimeError(f"{name} left no results under {policy}.")
            for path in written:
                path.unlink()
        return seconds

    return run


def _first_and_later(rig: Rig, run: Callable[..., float], link: str, repeats: int) -> list[float]:
    pairs = []
    for _ in range(repeats):
        rig.forget()
        first = run(link)
        rig.settle()
        for entry in rig.folder.glob("server/cache/tokens/*/content/*"):
            entry.unlink()
        shutil.rmtree(rig.folder / "client/cache/sent", ignore_errors=True)
        pairs.append((first, run(link)))
    return [median(times) for times in zip(*pairs, strict=True)]


def _times(rig: Rig, name: str, chosen: argparse.Namespace) -> dict[tuple[str, str], list[float]]:
    """By policy and link."""
    times = {}
    for policy in ("local", "remote", "auto"):
        run = runner(rig, name, policy, chosen.at)
        if policy != "auto":
            run("lan")  # For the driver's cache.
        for link in chosen.links:
            known = times.get((policy, chosen.links[0])) if policy == "local" else None
            times[policy, link] = known or _first_and_later(rig, run, link, chosen.repeats)
    return times


def _record(rig: Rig, name: str, server: str, chosen: argparse.Namespace) -> None:
    """On each of the two drivers, as the client's own device."""
    for side, env in (("client", {}), ("server", {"OUTBOARD_DEVICE": server})):
        run = runner(rig, name, "local", chosen.at)
        run("lan", **env)  # For the driver's cache.
        rig.forget()
        with tempfile.TemporaryDirectory() as folder:
            run("lan", OUTBOARD_RECORD=folder, **env)
            longest = max(Path(folder).iterdir(), key=lambda path: path.stat().st_size)
            shutil.move(longest, chosen.record / f"{name}.{side}.recording")


def main() -> None:
    options = parser(__doc__, CORPUS)
    add = options.add_argument
    add("--intel", metavar="PATH", help="Intel's runtime, or the name of another server device")
    add("--at", type=Path, metavar="FOLDER", help="the built FluidX3D")
    add("--links", nargs="+", choices=["lan", "wifi", "lte"], default=["lan", "wifi", "lte"])
    add("--only", choices=["tuned", "aside"], help="the programs to tune on, or the others")
    add("--repeats", type=int, default=1, help="each time is the median of this many")
    add("--folder", type=Path, default=ROOT / "build/corpus", help="for inputs and caches")
    add("--record", type=Path, metavar="FOLDER", help="time nothing, but record for the simulator")
    chosen = options.parse_args()
    groups = {name: "aside" if name in SET_ASIDE else "tuned" for name in chosen.parts}
    groups = {name: group for name, group in groups.items() if chosen.only in (None, group)}
    ratios: dict[tuple[str, str], list[float]] = defaultdict(list)

    def rows(rig: Rig) -> Iterator[list[object]]:
        for name, group in groups.items():
            times = _times(rig, name, chosen)
            for link in chosen.links:
                for turn, run in enumerate(("first", "later")):
                    local, remote, auto = (
                        times[p, link][turn] for p in ("local", "remote", "auto")
                    )
                    ratios[group, run].append((auto - START_SECONDS) / min(local, remote))
                    yield [name, group, link, run, local, remote, auto, ratios[group, run][-1]]

    with Pair(chosen.folder.absolute(), intel(chosen.intel)) as rig:
        if chosen.record:
            chosen.record.mkdir(parents=True, exist_ok=True)
            for name in groups:
                _record(rig, name, intel(chosen.intel), chosen)
            return
        rig.greet()
        head = "program; set; link; run; local, s; remote, s; auto, s; ratio"
        table(head.split("; "), rows(rig))
    summary = ([*key, len(each), geometric_mean(each), max(each)] for key, each in ratios.items())
    table(["set", "run", "cases", "geometric mean of ratios", "worst"], summary)


if __name__ == "__main__":
    main()
