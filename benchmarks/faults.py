"""Faults with real processes: whether results survive them, how soon, and at what price.

schedules   programs under seeded cuts, stalls, killed workers and killed servers
large       the client's memory while a 4 GiB simulation loses its server
pauses      the longest pause in a stream of frames, for each kind of fault
protection  the corpus under `remote` on loopback, with and without the lineage, in turns
stream      the client's memory over 100,000 frames
crowd       50 clients at once, beside one that crashes, one that spins and one that stops reading
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from statistics import geometric_mean, median

import psutil

from benchmarks.corpus import CORPUS, runner
from benchmarks.harness import ROOT, Command, Rig, parser, table
from benchmarks.holdings import holdings
from emulator.profiles import Profile
from outboard.cl import constants as cl

_RANDOM = [sys.executable, ROOT / "tests/programs/random_programs.py"]
_SURVIVING = [sys.executable, ROOT / "tests/programs/surviving.py"]
_STREAM = ROOT / "benchmarks/programs/stream.c"
_STEPS = ROOT / "tests/programs/steps.c"
_LINK = Profile.steady(400, 400, 1)

SERVE = ["--token-memory", "600 MiB"]
"""For the schedules' server, so that it refuses the largest job's buffer."""

_JOBS: dict[str, Command] = {
    "compacted lists": ["frames"],
    "results of atomics": ["two_runs"],
    "refused allocations": ["too_large", 700, 2],
    "loops": ["loop"],
}


@contextlib.contextmanager
def running(
    rig: Rig, command: Command, policy: str, variables: Mapping[str, str] = {}
) -> Iterator[subprocess.Popen[str]]:
    """A client behind the rig's link, whose output can be watched. Its errors go to a file."""
    words, env = rig.client(command, policy, linked=True)
    pipe, env = subprocess.PIPE, env | dict(variables)
    with (
        (rig.folder / "errors").open("w") as log,
        subprocess.Popen(words, env=env, stdin=pipe, stdout=pipe, stderr=log, text=True) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def kill_workers(rig: Rig) -> None:
    for worker in rig.processes()[1:]:
        with contextlib.suppress(psutil.NoSuchProcess):
            worker.kill()


def run_schedule(rig: Rig, seed: int, other_driver: str = "") -> Counter[str]:
    """Raises unless a program prints native's lines. Counts the faults that it met."""
    chance = Random(seed)
    policy = chance.choice(["auto", "remote", "remote", "split=0.5"])
    variables, covered = {}, ["schedules"]
    if seed % 4 == 3:
        covered.append(name := [*_JOBS][seed // 4 % len(_JOBS)])
        command, expected = [*_SURVIVING, *_JOBS[name]], ["now", "right"]
        policy = "split=1" if name == "refused allocations" else policy
    else:
        command = [*_RANDOM, seed, 2, "--bytes", 300_000]
        expected = rig.run(command).checked().output.splitlines()
    if chance.random() < 0.5:
        variables["OUTBOARD_MEMORY"] = "256 KiB"
        covered.append("small budgets")
    if chance.random() < 0.5 and other_driver and policy != "remote":
        variables["OUTBOARD_DEVICE"] = other_driver
        covered.append("mixed pools")
    faults: dict[str, Callable[[], None]] = {
        "cuts": lambda: rig.link.cut_after(*[int(2 ** chance.uniform(0, 17)) for _ in "ud"]),
        "stalls": lambda: rig.link.stall(chance.uniform(0, 0.5)),
        "killed workers": lambda: kill_workers(rig),
        "killed servers": rig.restart,
    }
    # One killed worker at most: a launch that is running at two crashes is blamed for them.
    kinds = chance.choices(["cuts", "cuts", "stalls"], k=chance.randint(0, 3))
    kinds += chance.sample(["killed workers", "killed servers"], chance.randint(1, 2))
    due = [(chance.randrange(1, len(expected)), kind) for kind in kinds]
    rig.link.shape("wifi" if "loops" in covered else _LINK)
    printed: list[str] = []
    with running(rig, command, policy, variables) as process, ThreadPoolExecutor() as threads:
        assert process.stdin is not None and process.stdout is not None
        watchdog = threads.submit(_kill_if_hung, process)
        for line in process.stdout:
            printed.append(line.rstrip("\n"))
            for kind in [kind for lines, kind in due if lines == len(printed)]:
                process.send_signal(signal.SIGSTOP)  # Or it would finish before the fault fell.
                faults[kind]()
                process.send_signal(signal.SIGCONT)
            if line == "now\n":
                print(file=process.stdin, flush=True)
        watchdog.result()
    rig.link.cut_after()
    said = (rig.folder / "errors").read_text()
    failed = printed[-1:] == [f"error {cl.OUT_OF_RESOURCES}"]
    if failed and "results of atomics" in covered and "different results" in said:
        covered.append("errors, where two runs differed")
    elif printed != expected:
        which = f"schedule {seed} ({policy}, {variables}, {due})"
        raise RuntimeError(f"{which} differs from native, and ends {printed[-2:]}:\n{said}")
    return Counter([*covered, *kinds])


def _kill_if_hung(process: subprocess.Popen[str]) -> None:
    try:
        process.wait(100)
    except subprocess.TimeoutExpired:
        process.kill()
        raise


def schedules(seeds: range, other_driver: str) -> None:
    with Rig(SERVE) as rig:
        seen = sum((run_schedule(rig, seed, other_driver) for seed in seeds), Counter[str]())
    table([*seen], [[*seen.values()]])


def large(rig: Rig) -> None:
    def own(process: psutil.Process) -> int:
        memory = process.memory_info()
        return int(memory.rss - memory.shared)

    peaks = [0, 0, 0]
    words, env = rig.client([*_SURVIVING, "simulation", 4096], "remote", linked=False)
    pipe = subprocess.PIPE
    with subprocess.Popen(words, env=env, stdin=pipe, stdout=pipe, text=True) as process:
        assert process.stdout is not None

        def watch() -> None:
            with contextlib.suppress(OSError, psutil.Error):
                while process.poll() is None:
                    now = own(psutil.Process(process.pid)), *holdings(process.pid)
                    peaks[:] = map(max, peaks, now)
                    time.sleep(0.01)

        with ThreadPoolExecutor() as threads:
            threads.submit(watch)
            process.stdout.readline()
            rig.restart()
            result = process.communicate("\n")[0].strip()
    head = ["result", "the program's own memory, MiB", "shared memory, MiB", "on disk, MiB"]
    table(head, [[result, *[peak >> 20 for peak in peaks]]])


def pauses(rig: Rig) -> None:
    command = [rig.compile(_STREAM), 50, 20_000]
    checksum = rig.run(command).checked().output.splitlines()[-1]

    def lose_server() -> None:
        rig.link.refusing = True
        rig.link.cut()

    faults: list[tuple[str, str, Callable[[], None]]] = [
        ("none", "remote", lambda: None),
        ("connection reset", "remote", rig.link.cut),
        ("3 s stall", "remote", lambda: rig.link.stall(3)),
        ("worker killed", "remote", lambda: kill_workers(rig)),
        ("server killed and started again", "remote", rig.restart),
        ("every connection reset", "auto", lose_server),
        ("silence", "auto", rig.link.stall),
    ]

    def rows() -> Iterator[list[object]]:
        for name, policy, fault in faults:
            rig.link.shape("wifi")
            rig.settle()
            # One thread for the local device, so that `auto` has a reason to use the server.
            with running(rig, ["env", "POCL_MAX_PTHREAD_COUNT=1", *command], policy) as process:
                assert process.stdout is not None
                process.stdout.readline()
                before = rig.link.traffic()
                process.stdout.readline()
                used = rig.link.since(before).round_trips >= 10
                fault()
                *_, pause, result = process.stdout.read().splitlines()
            rig.link.refusing = False
            rig.link.stall(0)
            if result != checksum:
                raise RuntimeError(f"{name}: the result differs from native")
            yield [name, policy, "yes" if used else "no", float(pause.split()[1])]

    table(["fault", "policy", "server in use", "longest pause, s"], rows())


def protection(chosen: argparse.Namespace) -> None:
    ratios = []

    def rows(rig: Rig) -> Iterator[list[object]]:
        for name in chosen.programs:
            run = runner(rig, name, "remote", chosen.at)
            if not chosen.warm:
                run(None)
            times: dict[str, list[float]] = {"0": [], "256 MiB": []}
            for turn in range(chosen.repeats):
                for memory in sorted(times, reverse=bool(turn % 2)):
                    times[memory].append(run(None, OUTBOARD_MEMORY=memory))
            bare, protected = (median(seconds) for seconds in times.values())
            ratios.append(protected / bare)
            yield [name, bare, protected, protected / bare]
        yield ["geometric mean", None, None, geometric_mean(ratios)]

    with Rig(folder=chosen.folder.absolute()) as rig:
        table(["program", "unprotected, s", "protected, s", "ratio"], rows(rig))


def stream(rig: Rig) -> None:
    command = [rig.compile(_STREAM), 100_000, 0]
    run, native = rig.measure(command, "remote"), rig.measure(command)
    if run.errors or run.figures()["checksum"] != native.figures()["checksum"]:
        raise RuntimeError(f"the stream went wrong: {run.errors}")
    sizes = {name: size for name, size in run.figures().items() if name.startswith("after")}
    table(["frames", *sizes], [["resident, MB", *sizes.values()]])


def crowd(rig: Rig, clients: int = 50) -> None:
    steps, stream = rig.compile(_STEPS), rig.compile(_STREAM)
    commands = [[stream, 20 + 5 * number, 10] for number in range(clients)]
    expected = [rig.run(command).checked().figures()["checksum"] for command in commands]
    rig.settle()
    at_rest = len(rig.processes())
    rig.link.shape(_LINK)
    with (
        running(rig, [steps, "volatile int x = 1; while (x) a[0]++;", 1], "remote"),
        running(rig, [steps, "a[1L << 40] = 1;", 1], "remote") as crashing,
        running(rig, [stream, 10**6, 0], "remote") as deaf,
        ThreadPoolExecutor(clients) as threads,
    ):
        crashing.wait()
        os.kill(deaf.pid, signal.SIGSTOP)
        runs = list(threads.map(lambda command: rig.run(command, "remote"), commands))
    right = sum(
        run.figures().get("checksum") == checksum
        for run, checksum in zip(runs, expected, strict=True)
    )
    time.sleep(2)
    rig.settle()
    left = len(rig.processes()) - at_rest
    table(["clients", "right results", "processes left behind"], [[clients, right, left]])


def main() -> None:
    parts = {part.__name__: part for part in (large, pauses, stream, crowd)}
    options = parser(__doc__, ["schedules", "protection", *parts])
    add = options.add_argument_group("schedules").add_argument
    add("--seeds", nargs=2, type=int, default=(0, 200), metavar=("FIRST", "END"))
    add("--other-driver", default="", help="the local one in mixed pools")
    add = options.add_argument_group("protection").add_argument
    add("--programs", nargs="+", choices=CORPUS, default=list(CORPUS), metavar="NAME")
    add("--at", type=Path, metavar="FOLDER", help="the built FluidX3D")
    add("--repeats", type=int, default=5, help="each time is the median of this many")
    add("--folder", type=Path, default=ROOT / "build/protection", help="for inputs and caches")
    add("--warm", action="store_true", help="an earlier run has filled the compiler's cache")
    chosen = options.parse_args()
    for name in chosen.parts:
        if name == "schedules":
            schedules(range(*chosen.seeds), chosen.other_driver)
        elif name == "protection":
            protection(chosen)
        else:
            with Rig() as rig:
                parts[name](rig)


if __name__ == "__main__":
    main()
