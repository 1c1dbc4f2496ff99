"""What `--policy remote` costs beside native and beside a bare TLS socket.

small     a step of write, launch and read, and 1000 launches; the median of five runs
heavy     whole Mandelbrot programs under `auto`, beside a useless server; the median of three
bulk      256 MB of noise each way, and a read beside a busy Python loop
noise     incompressible transfers on each link, against the same bytes sent raw
start     a C program's whole run, to its first result and exit; the median of nine
memory    the peak of all of the client's processes, and of the server's
scaling   time and memory for whole programs at one and ten times the data, over `lan`
"""

import ctypes
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks import bare, features
from benchmarks.harness import ROOT, Command, Rig, parser, table
from benchmarks.workloads import WORKLOADS
from emulator.profiles import PROFILES, Profile
from outboard.config.limits import MIB

_PR_SET_CHILD_SUBREAPER = 36


def small(rig: Rig) -> None:
    labels = {"step:256": "write, launch and read", "launches:256": "1000 launches and a read"}
    runs = [features.compare(rig, "c", list(labels), ["remote"]) for _ in range(5)]
    rows = []
    for label, name in labels.items():
        native, ours = (median(run[label][way] for run in runs) * 1e6 for way in (0, 1))
        rows.append([name, native, ours, ours / native])
    table(["256 bytes", "native, µs", "Outboard, µs", "/ native"], rows)


def heavy(rig: Rig) -> None:
    def row(scale: int) -> list[object]:
        workload, useless = WORKLOADS["mandelbrot"], Profile.steady(0.5, 0.5, 400)
        workload.prepare(rig, 0, 0, scale)
        command, ways = workload.command(rig, scale), [(None, None), ("auto", useless)]
        runs = [[rig.measure(command, *way).seconds for way in ways] for _ in range(3)]
        native, ours = map(median, zip(*runs, strict=True))
        return [command[-1], native, ours, ours / native]

    table(["pictures", "native, s", "`auto`, s", "/ native"], map(row, (1, 5)))


def _transfers(rig: Rig, link: str | None, up: int, down: int) -> Iterator[list[object]]:
    labels = {f"write:{up}": (up, 4), f"read:{down}": (4, down)}
    ours = rig.measure(features.command(rig, "c", list(labels)), "remote", link).figures()
    rig.settle()
    for label, sizes in labels.items():
        raw, megabytes = bare.exchange(rig.folder / "bare", *sizes, link), max(sizes) / 1e6
        name = f"{label.partition(':')[0]} {max(sizes) / MIB:g} MiB, {link or 'loopback'}"
        yield [name, megabytes / raw, megabytes / ours[label], raw / ours[label]]


_SPEEDS = ["transfer", "bare TLS, MB/s", "Outboard, MB/s", "share of its speed"]


def bulk(rig: Rig) -> None:
    table(_SPEEDS, _transfers(rig, None, 256 * MIB, 256 * MIB))
    labels = [f"{name}:{64 * MIB}" for name in ("read", "read_beside_python")]
    figures = rig.measure(features.command(rig, "pyopencl", labels), "remote").figures()
    alone, beside = (64 * MIB / 1e6 / figures[label] for label in labels)
    head = ["pyopencl", "alone, MB/s", "beside a busy loop, MB/s", "share of its speed"]
    table(head, [["read 64 MiB", alone, beside, beside / alone]])


def noise(rig: Rig) -> None:
    def rows() -> Iterator[list[object]]:
        for link, profile in PROFILES.items():
            # The largest power of two that takes under 0.7 s.
            up, down = (1 << int(0.7 * way.rate).bit_length() - 1 for way in profile[:2])
            yield from _transfers(rig, link, up, down)

    table(_SPEEDS, rows())


def start(rig: Rig) -> None:
    workload = WORKLOADS["control"]
    workload.prepare(rig, 0, 0)
    command = [workload.command(rig)[0], 1]
    ways = [(None, None), ("remote", None), ("remote", "wifi"), ("remote", "lte"), ("local", None)]

    def ms(policy: str | None, link: str | None) -> float:
        return 1e3 * median(rig.measure(command, policy, link).seconds for _ in range(9))

    times = {" over ".join(filter(None, way)) or "native": ms(*way) for way in ways}
    rig.link.stall(3600)
    times["auto, with a silent server"] = ms("auto", "wifi")
    rig.link.stall(0)
    rows = ([name, each, each - times["native"]] for name, each in times.items())
    table(["start, one result and exit", "ms", "added, ms"], rows)


class Peaks(NamedTuple):
    """In MB. `program` is its process's resident set; the others count shared pages once."""

    program: float
    client: float
    server: float


def _peaks(rig: Rig, command: Command, policy: str | None, link: str | None = None) -> Peaks:
    # The courier is nobody's child. This makes it ours.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    rig.settle()
    before = psutil.Process().children(recursive=True)
    samples = []
    with ThreadPoolExecutor() as threads:
        running = threads.submit(rig.run, command, policy, link)
        while not running.done():
            with suppress(psutil.Error):
                server = rig.processes()
                client = set(psutil.Process().children(recursive=True)) - {*before, *server}
                program = [
                    each.memory_info().rss for each in client if each.exe() == str(command[0])
                ]
                shares = (
                    sum(each.memory_full_info().pss for each in side) for side in (client, server)
                )
                samples.append((sum(program), *shares))
            time.sleep(0.01)
    running.result().checked()
    return Peaks(*(max(column) / 1e6 for column in zip(*samples, strict=True)))


_PEAKS = ["program's process, MB", "whole client, MB", "server, MB"]


def memory(rig: Rig) -> None:
    labels = ["step:256", f"write:{256 * MIB}", f"read:{256 * MIB}"]
    rows = (
        [label, policy or "native", *_peaks(rig, features.command(rig, "c", [label]), policy)]
        for label in labels
        for policy in (None, "remote")
    )
    table(["use (the program has its own copy)", "way", *_PEAKS], rows)


def scaling(rig: Rig) -> None:
    def rows() -> Iterator[list[object]]:
        for name in ("camera", "solver", "stencil", "dense"):
            for scale in (1, 10):
                command = WORKLOADS[name].command(rig, scale)
                WORKLOADS[name].prepare(rig, 0, 0, scale)
                rig.forget()
                peaks = _peaks(rig, command, "remote", "lan")
                rig.forget()
                yield [name, scale, rig.measure(command, "remote", "lan").seconds, *peaks]

    table(["program", "data", "seconds", *_PEAKS], rows())


def main() -> None:
    parts = {part.__name__: part for part in (small, heavy, bulk, noise, start, memory, scaling)}
    chosen = parser(__doc__, parts).parse_args()
    with Rig(folder=ROOT / "build/overhead") as rig:
        for name in chosen.parts:
            parts[name](rig)


if __name__ == "__main__":
    main()
