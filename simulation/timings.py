"""How long a recording's builds and launches took, as a model of the device that it was made on."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from math import prod

from outboard.driver.recorder import Build, Recorded, Run
from outboard.protocol import messages as m

_TOGETHER = 1e-4
"""Launches that ended this close to one another were reported together."""


class Timings:
    """Programs go by the order of their builds, since a source may differ from device to device."""

    def __init__(self, recorded: Recorded) -> None:
        builds = [entry for entry in recorded.entries if isinstance(entry, Build)]
        self.numbers = {build.program: number for number, build in enumerate(builds)}
        self.builds = [build.seconds for build in builds]
        runs = [
            entry
            for entry in recorded.entries
            if isinstance(entry, Run) and isinstance(entry.command, m.Launch) and entry.ended
        ]
        self.total = sum(run.seconds for run in runs)
        self._seconds: dict[object, float] = defaultdict(float)
        self._items: dict[object, int] = defaultdict(int)
        for run in runs:
            for key in _keys(self.numbers[run.command.program], run.command):
                self._seconds[key] += run.seconds
                self._items[key] += prod(run.command.size)
        self.first = dict(self._first_launches(runs))
        """By program and kernel: a CPU driver compiles each at its first launch."""

    def launch(self, program: int, launch: m.Launch) -> float | None:
        """From the recorded launches that are most like it, in proportion to its work-items."""
        for key in _keys(program, launch):
            if self._items.get(key):
                return self._seconds[key] / self._items[key] * prod(launch.size)
        return None

    def _first_launches(self, runs: list[Run]) -> Iterator[tuple[tuple[int, str], float]]:
        seen: set[tuple[int, str]] = set()
        free = 0.0
        for _, together in groupby(runs, lambda run: run.ended // _TOGETHER):
            batch = list(together)
            new = {(self.numbers[run.command.program], run.command.kernel) for run in batch} - seen
            busy = batch[-1].ended - max(free, batch[0].given)
            unexplained = max(busy - sum(run.seconds for run in batch), 0)
            yield from ((kernel, unexplained / len(new)) for kernel in new)
            seen |= new
            free = batch[-1].ended


def _keys(program: int, launch: m.Launch) -> list[object]:
    """From the most alike to the least."""
    values = tuple(each for each in launch.arguments if type(each) is bytes)
    kernel = program, launch.kernel
    return [(kernel, values, launch.size), (kernel, launch.size), kernel, launch.kernel]
