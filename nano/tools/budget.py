"""Prints a bare-metal library's flash, static RAM and worst stack, and fails past the budget.

usage: budget.py TOOL_PREFIX LIBRARY

The stack is the deepest path in the call graphs that gcc left beside the library. Calls through a
pointer go to the board's callbacks, whose own frames come on top.
"""

import re
import subprocess
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

BUDGET = {"flash": 12 * 1024, "static RAM": 2 * 1024, "stack": 512}


def deepest_path(folder: Path) -> tuple[int, tuple[str, ...]]:
    graphs = "".join(file.read_text() for file in folder.glob("*.ci"))
    if "(dynamic" in graphs:
        sys.exit("a function's frame has no fixed size")
    frames = dict(re.findall(r'title: "([^"]+)" label: "[^"]*\\n(\d+) bytes', graphs))
    callees = defaultdict(set)
    for caller, callee in re.findall(r'sourcename: "([^"]+)" targetname: "([^"]+)"', graphs):
        callees[caller].add(callee)

    @cache
    def deepest(name: str) -> tuple[int, tuple[str, ...]]:  # Recursion in C overflows this too.
        size, path = max(map(deepest, callees[name] & frames.keys()), default=(0, ()))
        return int(frames[name]) + size, (name.rpartition(":")[2], *path)

    return max(map(deepest, frames))


def main(tools: str, library: str) -> None:
    def output(tool: str, *options: str) -> list[str]:
        return subprocess.check_output([tools + tool, *options, library], text=True).splitlines()

    def symbols(which: str) -> set[str]:
        return {line.split()[-1] for line in output("nm", which) if " " in line}

    text, data, bss = map(int, output("size", "--totals")[-1].split()[:3])
    stack, path = deepest_path(Path(library).parent)
    used = {"flash": text + data, "static RAM": data + bss, "stack": stack}
    print(library)
    for name, size in used.items():
        print(f"  {name:10} {size:6} bytes of {BUDGET[name]}")
    print(f"  deepest path: {' > '.join(path)}")
    if outside := symbols("--undefined-only") - symbols("--defined-only"):
        sys.exit(f"the library must stand alone, but needs {', '.join(sorted(outside))}")
    if over := [name for name, size in used.items() if size > BUDGET[name]]:
        sys.exit(f"past the budget: {', '.join(over)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
