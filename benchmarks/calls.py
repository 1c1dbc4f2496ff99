"""What single calls cost the program, and whether using objects over and over leaks memory."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.harness import Rig, parser, table

_SOURCE = Path(__file__).with_suffix(".c")
_CYCLES = 100_000


def costs(rig: Rig) -> None:
    command = [rig.compile(_SOURCE), "costs"]
    native, ours = (rig.measure(command, policy).figures() for policy in (None, "remote"))
    empty = next(iter(ours.values()))
    rows = ((name, native[name], cost, cost / empty) for name, cost in ours.items())
    table(["call", "native, µs", "Outboard, µs", "empty calls"], rows)


def cycles(rig: Rig) -> None:
    program = rig.compile(_SOURCE)
    rig.settle()
    samples: list[tuple[int, int]] = []
    with ThreadPoolExecutor() as threads:
        running = threads.submit(rig.run, [program, "cycles", _CYCLES], "remote")
        while wait([running], timeout=0.2).not_done:
            with suppress(psutil.Error, ValueError):
                children = psutil.Process().children(recursive=True)
                (client,) = (each for each in children if each.name() == program.name)
                worker = max(rig.processes()[1:], key=lambda each: each.cpu_times().user)
                samples.append((client.memory_info().rss, worker.memory_info().rss))
    running.result().checked()
    rows = [(f"{tenth}0%", *samples[len(samples) * tenth // 10]) for tenth in (1, 3, 5, 7, 9)]
    head = [f"time through {_CYCLES:,} cycles", "client, MB", "worker, MB"]
    table(head, ((when, client / 1e6, worker / 1e6) for when, client, worker in rows))


if __name__ == "__main__":
    parts = {"costs": costs, "cycles": cycles}
    chosen = parser(__doc__, parts).parse_args().parts
    with Rig() as rig:
        for part in chosen:
            parts[part](rig)
