"""Run suites and applications natively and through Outboard, and list the differences.

A suite's results are kept, and a case that has one is not run again unless --again says so. An
application always runs. The exit status is 1 if there is a difference.
"""

import argparse
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import ROOT, Rig, parser, table
from conformance.applications import APPLICATIONS
from conformance.comparison import Comparison
from conformance.results import WAYS, Difference, Results
from conformance.suites import SUITES, Cases


def main() -> int:
    options = parser(__doc__, SUITES | APPLICATIONS)
    add = options.add_argument
    add("--at", type=Path, metavar="FOLDER", help="the built CTS or FluidX3D, or pyopencl's source")
    add("--only", default="", metavar="REGEX", help="run only the cases that match")
    usual = "default: remote and local for a suite; remote, split and auto for an application"
    add("--ways", nargs="*", choices=list(WAYS)[1:], help=usual)
    add("--again", choices=["differences", "outboard", "all"])
    add("--results", type=Path, default=ROOT / "build/conformance", metavar="FOLDER")
    add("--limit", type=float, default=300, metavar="SECONDS", help="for each case")
    add(
        "--warm", action="store_true", help="for timing: fill the compiler's cache, rest the server"
    )
    add("--device", metavar="NAME", help="the server's device")
    add("--local", metavar="NAME", help="the client's device, for an application")
    add("--verbose", action="store_true", help="show each differing case's command and output")
    chosen = options.parse_args()
    suites = [name for name in chosen.parts if name in SUITES]
    applications = [name for name in chosen.parts if name in APPLICATIONS]
    serve = ["--device", chosen.device] if chosen.device else []
    with Rig(serve, folder=chosen.results.absolute() / "state") as rig:
        failed = bool(suites) and _suites(rig, suites, chosen)
        failed |= bool(applications) and _applications(rig, applications, chosen)
    return int(failed)


def _suites(rig: Rig, names: list[str], chosen: argparse.Namespace) -> bool:
    rows: list[list[object]] = []
    differing: list[list[object]] = []
    ways = ["remote", "local"] if chosen.ways is None else chosen.ways
    for name in names:
        cases = _cases(name, chosen)
        native = _results(rig, name, "native", cases, chosen)
        passes = len(native.passed(cases))
        for way in ["native", *ways]:
            results = _results(rig, name, way, cases, chosen, native)
            differences = results.differences(native, cases)
            seconds = sum(results.cases[case].seconds for case in cases)
            rows.append([name, way, f"{passes - len(differences)} of {passes}", seconds])
            differing += [[name, way, *difference] for difference in differences]
            if chosen.verbose:
                _explain(differences, results, cases)
    table(["suite", "way", "native passes that pass", "seconds"], rows)
    if differing:
        table(["suite", "way", "case", "test", "native", "through Outboard"], differing)
    return bool(differing)


def _applications(rig: Rig, names: list[str], chosen: argparse.Namespace) -> bool:
    comparison = Comparison(rig, chosen.limit, chosen.at, chosen.local, chosen.device)
    ways = ["remote", "split", "auto"] if chosen.ways is None else chosen.ways
    endings = []

    def rows() -> Iterator[list[object]]:
        for name in names:
            for way, run, launches, error, fault in comparison.trials(APPLICATIONS[name], ways):
                measured = [None] * 4 if way == "native" else [f"{error:.2g}", *launches]
                yield [name, way, fault or "pass", *measured, run.seconds]
                if fault:
                    endings.append(f"{name}, {way}:\n{run.output[-2000:]}{run.errors[-2000:]}")

    head = "application; way; outcome; error; local launches; server's; of both, parts; seconds"
    table(head.split("; "), rows())
    if chosen.verbose:
        print(*endings, sep="\n")
    return bool(endings)


def _cases(name: str, chosen: argparse.Namespace) -> Cases:
    suite = SUITES[name]
    if not (folder := chosen.at or suite.folder):
        sys.exit(f"{name} has no usual place. Say where it is with --at.")
    found = suite.cases(Path(folder).absolute())
    cases = {case: found[case] for case in found if re.search(chosen.only, case)}
    if not cases or not all(Path(str(command[0])).exists() for command in cases.values()):
        sys.exit(f"{folder} holds no such case of {name}. Check --at and --only, or install it.")
    return cases


def _results(
    rig: Rig,
    name: str,
    way: str,
    cases: Cases,
    chosen: argparse.Namespace,
    native: Results | None = None,
) -> Results:
    if native and way == "native":
        return native
    results = Results(chosen.results, name, way)
    due = cases.keys() - results.settled(chosen.limit)
    if chosen.again == "all" or (native and chosen.again == "outboard"):
        due = set(cases)
    elif native and chosen.again == "differences":
        due |= {difference.case for difference in results.differences(native, cases)}
    results.run(
        rig,
        SUITES[name],
        {case: cases[case] for case in cases if case in due},
        chosen.limit,
        chosen.warm,
    )
    return results


def _explain(differences: list[Difference], results: Results, cases: Cases) -> None:
    for case in dict.fromkeys(difference.case for difference in differences):
        print(f"{results.way}: {shlex.join(map(str, cases[case]))}\n{results.cases[case].ending}")


if __name__ == "__main__":
    sys.exit(main())
