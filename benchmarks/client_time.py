"""The client's processor time for a program of the corpus under `auto`, once all is warm.

The application's own time is that of its process when the driver runs in a host apart from it.
"""

import argparse
import ctypes
import os
import resource
from collections.abc import Callable
from pathlib import Path
from statistics import median

import psutil

from benchmarks import corpus
from benchmarks.harness import ROOT, Rig, table
from benchmarks.pairs import Pair, intel

ROUNDS = 3
_SET_CHILD_SUBREAPER = 36


def _children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def seconds(rig: Rig, run: Callable[[], float]) -> tuple[float, float]:
    """The program's process, and its helpers: the local worker, the courier and the analyst."""
    rig.forget_content()
    before = _children_seconds()
    run()
    own = _children_seconds()
    for helper in psutil.Process().children():
        if helper.pid != rig.server.pid:
            os.waitpid(helper.pid, 0)
    return own - before, _children_seconds() - own


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    add = options.add_argument
    add("program", nargs="?", default="darktable", choices=corpus.CORPUS)
    add("--intel", metavar="LIBRARY", help="Intel's libintelocl.so")
    add("--link", choices=corpus.LINKS, default="lan")
    add("--folder", type=Path, default=ROOT / "build/corpus", help="for inputs and caches")
    chosen = options.parse_args()
    # Helpers are started as orphans. Adopting them has their time counted here.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    with Pair(chosen.folder.absolute(), intel(chosen.intel)) as rig:
        rig.greet()
        run = corpus.runner(rig, chosen.program, "auto", None)

        def typical(**env: str) -> list[float]:
            rounds = [seconds(rig, lambda: run(chosen.link, **env)) for _ in range(1 + ROUNDS)]
            return [median(each) for each in zip(*rounds[1:], strict=True)]

        (process, helpers), (alone, _) = typical(), typical(OUTBOARD_FRONT="host")
    head = ["the application, s", "its process with the driver, s", "helpers, s", "ratio"]
    table(head, [[alone, process, helpers, (process + helpers) / alone]])


if __name__ == "__main__":
    main()
