"""Run suites natively and through Outboard, and list what passes natively but not through it.

Results are kept, and a case that has one is not run again unless --again says so. The exit status
is 1 if there is a difference.
"""

import argparse
import re
import shlex
import sys
from pathlib import Path

from benchmarks.harness import ROOT, Rig, parser, table
from conformance.results import WAYS, Difference, Results
from conformance.suites import SUITES, Cases


def main() -> int:
    options = parser(__doc__, SUITES)
    add = options.add_argument
    add("--at", type=Path, metavar="FOLDER", help="the built CTS, or pyopencl's unpacked source")
    add("--only", default="", metavar="REGEX", help="run only the cases that match")
    add("--ways", nargs="*", choices=list(WAYS)[1:], default=["remote", "local"])
    add("--again", choices=["differences", "outboard", "all"])
    add("--results", type=Path, default=ROOT / "build/conformance", metavar="FOLDER")
    add("--limit", type=float, default=300, metavar="SECONDS", help="for each case")
    add(
        "--warm", action="store_true", help="for timing: fill the compiler's cache, rest the server"
    )
    add("--device", metavar="NAME", help="the server's device")
    add("--verbose", action="store_true", help="show each differing case's command and output")
    chosen = options.parse_args()
    rows: list[list[object]] = []
    differing: list[list[object]] = []
    serve = ["--device", chosen.device] if chosen.device else []
    with Rig(serve, folder=chosen.results.absolute() / "state") as rig:
        for name in chosen.parts:
            cases = _cases(name, chosen)
            native = _results(rig, name, "native", cases, chosen)
            passes = len(native.passed(cases))
            for way in ["native", *chosen.ways]:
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
    return 1 if differing else 0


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
