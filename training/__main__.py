"""Fit the planner's first guess to training/timings.csv, and write src/outboard/planner/model.json.

With --measure, first time the training kernels again on the devices named.
"""

import argparse
import csv
import os
import struct
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut

from outboard.kernels.analyst import Analyst
from outboard.planner import guess
from outboard.protocol import analysis
from outboard.protocol import messages as m
from training.measure import GROUP, ITEMS, SOURCE

TIMINGS = Path(__file__).with_name("timings.csv")

_ITEM_NANOSECONDS = 0.3
"""The first feature is the work-item itself, and no work-item is free."""

Array = NDArray[np.float64]


def measure(devices: dict[str, str]) -> None:
    lines = ["family,kernel,k,nanoseconds"]
    for family, device in devices.items():
        run = [sys.executable, "-m", "outboard", "run", "--policy", "local", "--"]
        variables = os.environ | {"OUTBOARD_DEVICE": device}
        rows = subprocess.check_output(
            [*run, sys.executable, "-m", "training.measure"], env=variables, text=True
        )
        lines += [f"{family},{row}" for row in rows.split()]
    TIMINGS.write_text("\n".join(lines) + "\n")


def fit(counts: Array, seconds: Array) -> Array:
    """Weights that are never negative, so that more work never seems to take less time.

    Errors count as ratios, and large ones no more than in proportion: each round weighs a row by
    its time and by how far off the last round was.
    """
    scale = seconds
    for _ in range(30):
        regression = LinearRegression(positive=True, fit_intercept=False)
        weights: Array = regression.fit(counts / scale[:, None], seconds / scale).coef_
        guessed = np.maximum(counts @ weights, seconds / 100)
        scale = np.sqrt(scale * np.sqrt(guessed * (np.abs(guessed - seconds) + 0.2 * seconds)))
    weights[0] = max(weights[0], _ITEM_NANOSECONDS)
    return weights


def train() -> tuple[guess.Model, dict[str, Array]]:
    """The model, and for each family the factors by which it misses kernels left out of the fit."""
    analyst = Analyst()
    analyst.answer(analysis.Analyse(0, m.Recipe((m.Unit(SOURCE.encode(), ""),)), None))
    buffers = [m.BufferArgument(n, 0, 4 * ITEMS) for n in range(2)]

    def features(row: dict[str, str]) -> guess.Work:
        arguments = (*buffers, struct.pack("<i", int(row["k"])))
        proof = analyst.answer(
            analysis.Prove(0, row["kernel"], arguments, None, (ITEMS,), (GROUP,), ())
        )
        assert isinstance(proof, analysis.Proof) and proof.work, row
        return guess.features(proof.work)

    timings = list(csv.DictReader(TIMINGS.read_text().splitlines()))
    model, misses = guess.Model(1, {}, {}), {}
    for family in sorted({row["family"] for row in timings}):
        rows = [row for row in timings if row["family"] == family]
        described = [features(row) for row in rows]
        counts = np.array([list(each.values()) for each in described])
        nanoseconds = np.array([int(row["nanoseconds"]) / ITEMS for row in rows])
        weights = fit(counts, nanoseconds)
        model.weights[family] = {
            name: float(f"{w:.3g}e-9") if w > 1e-4 else 0
            for name, w in zip(described[0], weights, strict=True)
        }
        model.usual[family] = float(f"{np.median(nanoseconds) * 1e-9:.3g}")
        guessed = np.empty(len(rows))
        for kept, left in LeaveOneGroupOut().split(counts, groups=[row["kernel"] for row in rows]):
            guessed[left] = counts[left] @ fit(counts[kept], nanoseconds[kept])
        for name, estimate in ((family, guessed), (f"{family}, untrained", np.median(nanoseconds))):
            misses[name] = np.maximum(estimate / nanoseconds, nanoseconds / estimate)
    return model, misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--measure",
        nargs=2,
        metavar=("SCALAR", "VECTOR"),
        help="as for OUTBOARD_DEVICE: PoCL, and a driver that vectorises",
    )
    if devices := parser.parse_args().measure:
        measure(dict(zip(("scalar", "vector"), devices, strict=True)))
    model, misses = train()
    guess.MODEL.write_bytes(msgspec.json.format(msgspec.json.encode(model)) + b"\n")
    for name, factors in misses.items():
        median, ninth = np.quantile(factors, [0.5, 0.9])
        print(
            f"{name}: off by {median:.2f}x in the median, and {ninth:.2f}x at the 90th percentile"
        )


if __name__ == "__main__":
    main()
