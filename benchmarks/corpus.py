"""Whole programs that others wrote, timed from start to exit under `local`, `remote` and `auto`.

The client has PoCL on one core, and the server Intel's runtime on the other. Drivers' own caches of
compiled kernels are warm. A first run begins with Outboard's caches empty. A later one keeps what
the first has learned, but not the bytes that it sent. A ratio is `auto`'s time, less 0.2 s for its
start, over the better of the other two. Tune nothing on the programs that are set aside.

A `remote` run is ended once it has lost to `local`, and is then not tried on slower links.
Times are kept in the folder, so an interrupted study goes on where it stopped.
"""

import argparse
import json
import math
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.harness import ROOT, Command, Rig, parser, table
from benchmarks.pairs import POCL, Pair, intel
from benchmarks.workloads import ENVIRONMENT, PROGRAMS, WORKLOADS
from conformance.applications import APPLICATIONS, Application, Site, frames
from conformance.comparison import device_name, homes
from conformance.suites import CHECKS
from emulator.profiles import Profile

START_SECONDS = 0.2
LINKS = ["lan", "wifi", "lte"]
POLICIES = ("local", "remote", "auto")

_USELESS = Profile.steady(2, 2, 400)
"""A link over which `auto` runs everything on the local device."""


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


def _shrinking(_: Rig, site: Site) -> Command:
    frames(60, 1080, 1920).tofile(site.folder / "input")
    return [sys.executable, PROGRAMS / "shrinking.py", 60]


def _x264(_: Rig, site: Site) -> Command:
    frames(40, 540, 640).tofile(site.folder / "input")
    return ["x264", "--opencl", "--demuxer=raw", "--input-res=640x360", "-o", "output", "input"]


CORPUS = {
    **{name: _application(application) for name, application in APPLICATIONS.items()},
    **{name: _workload(name) for name in ("opencv", "ffmpeg", "tinygrad")},
    "pyclesperanto": Program(lambda *_: [sys.executable, CHECKS / "clesperanto_labels.py"], ""),
    "x264": Program(_x264, "output", {"OUTBOARD_TYPE": "gpu"}),
}

OURS = {"shrinking": Program(_shrinking, "output")}
"""These count in no mean."""

SET_ASIDE = ("boxtree", "fluidx3d", "lightgbm", "pyclesperanto", "reikna", "tinygrad")
"""Every third name, in alphabetical order."""


def runner(rig: Rig, name: str, policy: str, at: Path | None) -> Callable[..., float]:
    """Prepares a program. The result runs it over a link, with more variables, and times it."""
    program = (CORPUS | OURS)[name]
    common = homes(rig) | program.env | {"OUTBOARD_PATIENCE": "600"}
    device = device_name(rig, policy, "lan") if name == "darktable" else ""  # No other needs it.
    command = program.prepare(rig, Site(rig.folder, device, at))

    def run(link: Profile | str, limit: float = 600, **env: str) -> float:
        """Infinite if it passes its limit."""
        rig.settle()
        if (done := rig.run(command, policy, link, env=common | env, limit=limit)).status is None:
            return math.inf
        seconds = done.checked().seconds
        if program.outputs:
            if not (written := list(rig.folder.glob(program.outputs))):
                raise RuntimeError(f"{name} left no results under {policy}.")
            for path in written:
                path.unlink()
        return seconds

    return run


class Study:
    def __init__(self, rig: Rig, chosen: argparse.Namespace) -> None:
        self._rig, self._chosen = rig, chosen
        self._runner = cache(partial(runner, rig, at=chosen.at))

    def warm(self, name: str, policy: str) -> None:
        """Fill the drivers' caches and the program's own. Each policy has them compile anew."""
        if not (mark := self._path(name, policy, "warm")).exists():
            for link in [_USELESS] * (policy == "auto") + ["lan"]:
                self._runner(name, policy)(link)
            mark.touch()

    def times(self, name: str, policy: str, link: str) -> list[float]:
        """Those of a first run and a later one."""
        path = self._path(name, policy, "lan" if policy == "local" else link)
        if not path.exists():
            limit = max(self.times(name, "local", link)) if policy == "remote" else 600
            faster = [self._path(name, policy, each) for each in LINKS[: LINKS.index(link)]]
            if any(each.exists() and min(json.loads(each.read_text())) > limit for each in faster):
                return [math.inf] * 2
            self.warm(name, policy)
            run = partial(self._runner(name, policy), link, limit)
            self._rig.forget()
            first = run()
            self._rig.forget_content()
            path.write_text(json.dumps([first, run() if first < math.inf else first]))
        return json.loads(path.read_text())

    def _path(self, *words: str) -> Path:
        (folder := self._rig.folder / f"times.{self._chosen.server}").mkdir(exist_ok=True)
        return folder / " ".join(words)

    def record(self, name: str, side: str, device: str, into: Path) -> None:
        """On one driver, as the client's own device."""
        run = partial(self._runner(name, "local"), "lan", OUTBOARD_DEVICE=device)
        run()  # For the driver's cache.
        self._rig.forget()
        with tempfile.TemporaryDirectory() as folder:
            run(OUTBOARD_RECORD=folder)
            longest = max(Path(folder).iterdir(), key=lambda path: path.stat().st_size)
            shutil.move(longest, into / f"{name}.{side}.recording")


def main() -> None:
    options = parser(__doc__, CORPUS | OURS)
    add = options.add_argument
    add("--server", default="intel", help="`intel`, `pocl` or, as `serve --device` takes it, a GPU")
    add("--intel", metavar="LIBRARY", help="Intel's libintelocl.so")
    add("--at", type=Path, metavar="FOLDER", help="the built FluidX3D")
    add("--links", nargs="+", choices=LINKS, default=LINKS)
    add("--sample", action="store_true", help="time each program on one link only, in turn")
    add("--warm", action="store_true", help="time nothing: only fill the caches")
    add("--folder", type=Path, default=ROOT / "build/corpus", help="for inputs, caches and times")
    add("--record", type=Path, metavar="FOLDER", help="time nothing: record on the server's device")
    chosen = options.parse_args()
    device = intel(chosen.intel) if chosen.server == "intel" else chosen.server
    ratios: dict[tuple[str, str], list[float]] = defaultdict(list)

    def rows(study: Study) -> Iterator[list[object]]:
        for name in chosen.parts:
            group = "set aside" if name in SET_ASIDE else "tuned on"
            turn = sorted(CORPUS | OURS).index(name)
            for link in [LINKS[(turn + turn // 3) % 3]] if chosen.sample else chosen.links:
                times = [study.times(name, each, link) for each in POLICIES]
                for run, *fixed, auto in zip(("first", "later"), *times, strict=True):
                    ratio = (auto - START_SECONDS) / min(fixed)
                    for among in (group, "all") if name in CORPUS else ():
                        ratios[among, run].append(ratio)
                    yield [
                        name,
                        link,
                        run,
                        *[e if e < math.inf else "slower" for e in fixed],
                        auto,
                        ratio,
                    ]

    with Pair(chosen.folder.absolute(), POCL if device == "pocl" else device) as rig:
        study = Study(rig, chosen)
        if chosen.record:
            chosen.record.mkdir(parents=True, exist_ok=True)
            for name in chosen.parts:
                study.record(name, chosen.server, rig.device, chosen.record)
            return
        rig.greet()
        if chosen.warm:
            for name, policy in product(chosen.parts, POLICIES):
                study.warm(name, policy)
            return
        table(["program", "link", "run", "local, s", "remote, s", "auto, s", "ratio"], rows(study))
    summary = [[*key, len(each), geometric_mean(each), max(each)] for key, each in ratios.items()]
    table(["programs", "run", "cases", "geometric mean of ratios", "worst"], sorted(summary))


if __name__ == "__main__":
    main()
