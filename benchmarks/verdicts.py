"""The report's estimate of the local device's time, against a timed `local` run.

The programs and the two machines are those of `benchmarks.corpus`, with drivers' caches warm and
Outboard's empty. Each case runs twice: first with nothing known of the local device, and then after
the timed `local` run, whose timings the report has kept. Times are the report's own.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.corpus import runner
from benchmarks.harness import ROOT, Rig, parser, table
from benchmarks.pairs import Pair, intel

CASES = {
    "sasmodels": [("auto", "wifi"), ("remote", "lan")],
    "reikna": [("auto", "lan")],
    "ffmpeg": [("auto", "lan")],
    "silx": [("auto", "wifi")],
    "radix-sort": [("auto", "wifi")],
    "gegl": [("auto", "wifi")],
    "pyfai": [("auto", "lte"), ("remote", "wifi")],
    "opencv": [("auto", "wifi"), ("remote", "wifi")],
}


class Judged(NamedTuple):
    kind: str
    seconds: float
    likely: float = 0
    low: float = 0
    high: float = 0


def _judge(rig: Rig, run: Callable[..., float], link: str, name: str) -> Judged:
    page = rig.folder / f"{name}.html"
    rig.forget()
    run(link, OUTBOARD_REPORT=str(page))
    kind, figures = re.findall(
        r'id="verdict" class="(\w+)" data-seconds="(.*?)"', page.read_text()
    )[0]
    return Judged(kind, *map(float, figures.split()))


def _rows(rig: Rig, name: str) -> Iterator[list[object]]:
    timings = rig.folder / "client/cache/timings"
    runs = {policy: runner(rig, name, policy, None) for policy in ("local", *dict(CASES[name]))}
    first = []
    for policy, link in CASES[name]:
        timings.unlink(missing_ok=True)
        first.append(_judge(rig, runs[policy], link, f"{name}-{policy}-first"))
    timings.unlink(missing_ok=True)
    local = _judge(rig, runs["local"], "lan", f"{name}-local").seconds
    for (policy, link), judged in zip(CASES[name], first, strict=True):
        later = _judge(rig, runs[policy], link, f"{name}-{policy}-later")
        cells: list[object] = [name, policy, link, local]
        for each in (judged, later):
            estimate = f"{each.likely:.2f} ({each.low:.2f} to {each.high:.2f})"
            cells += [each.seconds, each.kind, estimate, f"{each.likely / local - 1:+.0%}"]
        yield cells


def main() -> None:
    options = parser(__doc__, CASES)
    add = options.add_argument
    add("--intel", metavar="PATH", help="Intel's runtime, or the name of another server device")
    add("--folder", type=Path, default=ROOT / "build/corpus", help="for inputs, caches and pages")
    add("--warm", action="store_true", help="the drivers' caches in the folder are warm already")
    chosen = options.parse_args()
    with Pair(chosen.folder.absolute(), intel(chosen.intel)) as rig:
        rig.greet()
        for name in () if chosen.warm else chosen.parts:
            for policy in ("local", "remote", "auto"):
                runner(rig, name, policy, None)("lan")
        each = ["verdict", "estimate, s", "error"]
        head = ["program", "policy", "link", "local, s", "first run, s", *each, "later, s", *each]
        table(head, (row for name in chosen.parts for row in _rows(rig, name)))


if __name__ == "__main__":
    main()
