"""Fit the planner's first guess to training/timings.csv, and write src/outboard/planner/model.json.

The fit leaves out the programs that the corpus sets aside, and is judged on those.
"""

import argparse
import csv
from collections import Counter, defaultdict
from collections.abc import Iterator
from math import log
from pathlib import Path
from statistics import median
from typing import get_args

import msgspec
import numpy as np
from sklearn.linear_model import HuberRegressor

from benchmarks.corpus import SET_ASIDE
from benchmarks.harness import table
from outboard.driver import recorder
from outboard.planner import guess
from outboard.planner.guess import Device, Family, Features, Model
from outboard.protocol.messages import Launch

TIMINGS = Path(__file__).with_name("timings.csv")

_TELLING_SECONDS = 20e-6
"""A shorter launch is mostly the device's overhead."""


class Row(msgspec.Struct):
    """One kernel's launches of one shape, on one device."""

    program: str
    family: Family
    cores: int
    items: int
    data: int
    launches: int
    seconds: float
    """Their median."""

    @property
    def device(self) -> Device:
        return Device("", self.family, self.cores)

    @property
    def features(self) -> Features:
        return Features(self.items, self.data)


def recorded_rows(path: Path) -> Iterator[Row]:
    recorded = recorder.read(path)
    times = defaultdict(list)
    for run in recorded.entries:
        if isinstance(run, recorder.Run) and isinstance(run.command, Launch) and run.seconds:
            launch = run.command
            times[launch.program, launch.kernel, Features.of(launch)].append(run.seconds)
    _, family, cores = Device.described("", recorded.device)
    for (*_, features), seconds in times.items():
        typical = float(f"{median(seconds):.3g}")
        yield Row(path.name.partition(".")[0], family, int(cores), *features, len(seconds), typical)


def read() -> list[Row]:
    lines = csv.DictReader(TIMINGS.read_text().splitlines())
    return msgspec.convert(list(lines), list[Row], strict=False)


def speeds(rows: list[Row], family: Family) -> list[float]:
    """For each program that ran on both: one of a family's cores, in scalar cores."""
    totals: Counter[tuple[str, str]] = Counter()
    for row in rows:
        totals[row.program, row.family] += row.seconds * row.launches * row.cores
    both = [name for name, kind in totals if kind == family and totals[name, "scalar"]]
    return [totals[name, "scalar"] / totals[name, family] for name in both]


def fit(rows: list[Row]) -> Model:
    """A robust regression on logarithms, in which each program has an equal say."""
    speed = {kind: median(speeds(rows, kind)) for kind in get_args(Family)}
    rows = [row for row in rows if row.seconds > _TELLING_SECONDS]
    counts = Counter(row.program for row in rows)
    regression = HuberRegressor(max_iter=1000).fit(
        np.log([row.features for row in rows]),
        [log(row.seconds * row.cores * speed[row.family]) for row in rows],
        [1 / counts[row.program] for row in rows],
    )
    scale, *powers = (float(f"{n:.3g}") for n in (np.exp(regression.intercept_), *regression.coef_))
    speed = {kind: round(each, 2) for kind, each in speed.items()}
    return Model(guess.UNTRAINED.version, scale, tuple(powers), speed)


def misses(model: Model, rows: list[Row], family: Family) -> tuple[float, float]:
    """The median factor by which it misses a program's launches, and its speed on a family."""
    factors = defaultdict(list)
    for row in rows:
        if row.family == family:
            ratio = model.seconds(row.device, row.features) / row.seconds
            factors[row.program].append(max(ratio, 1 / ratio))
    ratios = [each / model.speeds[family] for each in speeds(rows, family)]
    return median(map(median, factors.values())), median(max(each, 1 / each) for each in ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recordings", type=Path, metavar="FOLDER", help="take timings from these")
    if folder := parser.parse_args().recordings:
        found = [row for path in sorted(folder.glob("*.recording")) for row in recorded_rows(path)]
        lines = [Row.__struct_fields__, *map(msgspec.structs.astuple, found)]
        TIMINGS.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    rows = read()
    model = fit([row for row in rows if row.program not in SET_ASIDE])
    guess.MODEL.write_bytes(msgspec.json.format(msgspec.json.encode(model)) + b"\n")
    unseen = [row for row in rows if row.program in SET_ASIDE]
    table(
        ["family", "a launch's time", "the device's speed", "time, untrained", "speed, untrained"],
        [
            [kind, *misses(model, unseen, kind), *misses(guess.UNTRAINED, unseen, kind)]
            for kind in get_args(Family)
        ],
    )


if __name__ == "__main__":
    main()
