"""Record the launches of real programs, then run them with poisoned bytes to check their proofs."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import msgspec

from benchmarks.harness import OUTBOARD, ROOT, table, timed
from conformance.audit import recording
from conformance.audit.verdicts import NATIVELY, Verdict

_HEAD = ["recording", "kernels", "compared", "with a claim", "run in parts", "different"]
_HEAD += ["launches", "that split", "kernels with launches", "that always split"]


def main() -> int:
    options = argparse.ArgumentParser(prog="python -m conformance.audit", description=__doc__)
    commands = options.add_subparsers(dest="action", required=True)
    add = commands.add_parser("record", help="run a command, and keep its launches").add_argument
    add("folder", type=Path, metavar="FOLDER", help="where to add them")
    add("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="put -- before it")
    add = commands.add_parser("check", help="exit with 1 if any result differs").add_argument
    add("folders", type=Path, nargs="+", metavar="FOLDER")
    add("--limit", type=float, default=600, metavar="SECONDS", help="for each program")
    add("--verbose", action="store_true", help="say why each kernel does not always split")
    chosen = options.parse_args()
    if chosen.action == "record":
        return _record(chosen.folder.absolute(), chosen.command)
    if empty := [folder for folder in chosen.folders if not any(folder.glob("*/launches"))]:
        options.error(f"{empty[0]} holds no recorded launch")
    return _check(chosen.folders, chosen.limit, verbose=chosen.verbose)


def _record(folder: Path, command: list[str]) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        python = Path(scratch, "python")
        words = shlex.join([sys.executable, "-I", recording.__file__])
        python.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        python.chmod(0o700)
        env = ["env", f"OUTBOARD_PYTHON={python}", "OUTBOARD_WARM=0", f"AUDIT_FOLDER={folder}"]
        return subprocess.call([*OUTBOARD, "run", "--policy", "local", "--", *env, *command])


def _check(folders: list[Path], limit: float, *, verbose: bool) -> int:
    rows, notes, failed = [], [], False
    for folder in folders:
        # Programs that are built many times with other options count once for each kernel's name.
        kernels: defaultdict[str, list[Verdict]] = defaultdict(list)
        for program in sorted(path.parent for path in folder.glob("*/launches")):
            for name, verdict in _audit(program.absolute(), limit).items():
                kernels[name].append(verdict)
                notes += (f"DIFFERENT {program}: {each}" for each in verdict.differences)
                failed |= bool(verdict.differences)
                if verbose and verdict.splitting < verdict.launches:
                    notes.append(f"{program} {name}: {verdict.obstacle}")
        rows.append([folder.name, *_counts(list(kernels.values()))])
    total = ["all", *(sum(column) for column in list(zip(*rows, strict=True))[1:])]
    table(_HEAD, [*rows, total])
    print(*notes, sep="\n")
    return int(failed)


def _audit(program: Path, limit: float) -> dict[str, Verdict]:
    # With one thread, atomics happen in the same order in each run.
    env = os.environ | {"POCL_MAX_PTHREAD_COUNT": "1"}
    run = timed([sys.executable, "-m", "conformance.audit.verdicts", program], env, limit, ROOT)
    if run.status and run.status < 0 and run.output.strip().endswith(NATIVELY):
        print(f"{program} is left out: it crashes with no proof involved", file=sys.stderr)
        return {}
    if run.status != 0:
        ending = "passed its time limit" if run.status is None else f"exited {run.status}"
        last = " ".join(text.strip().rpartition("\n")[2] for text in (run.output, run.errors))
        return {program.name: Verdict(differences=[f"the audit {ending} at: {last}"])}
    return msgspec.json.decode((program / "verdicts.json").read_bytes(), type=dict[str, Verdict])


def _counts(kernels: list[list[Verdict]]) -> list[int]:
    def having(field: str) -> int:
        return sum(any(getattr(verdict, field) for verdict in kernel) for kernel in kernels)

    launches = [sum(verdict.launches for verdict in kernel) for kernel in kernels]
    splitting = [sum(verdict.splitting for verdict in kernel) for kernel in kernels]
    always = sum(0 < a == b for a, b in zip(launches, splitting, strict=True))
    found = map(having, ("samples", "claims", "split", "differences"))
    return [len(kernels), *found, sum(launches), sum(splitting), having("launches"), always]


if __name__ == "__main__":
    sys.exit(main())
