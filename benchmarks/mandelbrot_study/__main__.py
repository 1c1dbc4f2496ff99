"""Mandelbrot at limits from 256 to 65536: time and modelled energy for a frame, with two plots.

The client is PoCL on one core, and the server Intel's runtime on the other, behind `lte`. Each run
starts with nothing learned, and its first two frames are left out. Results are kept in the folder.
"""

import json
import shutil
import statistics
import tempfile
from pathlib import Path

import msgspec
import numpy as np

from benchmarks import pairs
from benchmarks.harness import ROOT, parser, table
from benchmarks.mandelbrot_study import plots
from emulator.profiles import PROFILES
from outboard.engine.journal import Journal, Measured, Ran, Record
from outboard.planner.objectives import RADIOS

LIMITS = [256 << n for n in range(9)]
WAYS = ("java", "local", "remote", "auto", "energy")
LINK = "lte"
WATTS, RADIO = 5, RADIOS[LINK]
_PROBE_BYTES = 8192
HERE = Path(__file__).parent


def measure(pair: pairs.Pair, way: str, limit: int) -> dict[str, float]:
    pair.unlearn()
    records: list[Record] = []
    if way == "java":
        run = pair.measure(["java", HERE / "Frames.java", limit])
    elif way == "local":
        run = pair.measure([pair.compile(HERE / "frames.c"), limit])
    else:
        with tempfile.TemporaryDirectory() as folder:
            variables = {"OUTBOARD_JOURNAL": folder, "OUTBOARD_RADIO": LINK}
            run = pair.measure([pair.compile(HERE / "frames.c"), limit], way, LINK, env=variables)
            (path,) = Path(folder).iterdir()
            records = msgspec.msgpack.decode(path.read_bytes(), type=Journal).records
    frames = [tuple(map(float, line.split())) for line in run.output.splitlines()][2:]
    seconds = statistics.median(ended - began for began, ended in frames)
    if not records:
        mean = statistics.mean(ended - began for began, ended in frames)
        return {"seconds": seconds, "joules": WATTS * mean}
    start, end = frames[0][0], frames[-1][1]
    runs = [each for each in records if isinstance(each, Ran) and each.issued > start]
    far = [run for run in runs if run.member > 0 or way == "remote"]
    remote = sum(run.nanoseconds for run in far) / 1e9
    local = sum(run.nanoseconds for run in runs) / 1e9 - remote
    last_run = end if far and far[-1].issued > frames[-1][0] else far[-1].ended if far else 0
    joules = WATTS * local + radio_joules(records, start, end, last_run)
    moving = 1 - remote / (end - start)
    return {"seconds": seconds, "joules": joules / len(frames), "moving": moving}


def radio_joules(records: list[Record], start: float, end: float, last_run: float) -> float:
    """What the frames between two times add: their bytes, and putting off the radio's sleep.

    Connecting has woken the radio already, and LTE's tail outlasts every pause in a run.
    """
    links = [each for each in records if isinstance(each, Measured)]
    at, *totals = np.array([(each.at, each.link.sent, each.link.received) for each in links]).T
    probed = at[1:][np.diff(totals[0]) > _PROBE_BYTES]
    until = min(max(last_run, probed.max(initial=0)), end)
    if until <= start:
        return 0
    # The courier reports ten times a second, so its last report may be a little short of the end.
    known = min(until, at[-1]) if at[-1] > start else until
    up, down = (
        float(np.ptp(np.interp([start, known], at, each))) * (until - start) / (known - start)
        for each in totals
    )
    active = up / PROFILES[LINK].up.rate + down / PROFILES[LINK].down.rate
    moving = RADIO.up * up + RADIO.down * down + RADIO.active * active
    return moving + RADIO.tail * max(until - start - active, 0)


def crossing(local: list[float], remote: list[float]) -> float | None:
    """The limit from which offloading wins, between the two measured on either side of it."""
    gaps = np.log(local) - np.log(remote)
    for n in range(1, len(gaps)):
        if gaps[n - 1] < 0 <= gaps[n]:
            return float(2 ** np.interp(0, gaps[n - 1 : n + 1], np.log2(LIMITS[n - 1 : n + 1])))
    return None


def main() -> None:
    options = parser(__doc__, WAYS)
    options.add_argument("--folder", type=Path, default=ROOT / "build/mandelbrot")
    options.add_argument("--images", type=Path, default=ROOT / "benchmarks/results")
    options.add_argument("--intel", metavar="LIBRARY", help="Intel's libintelocl.so")
    chosen = options.parse_args()
    results: dict[str, list[dict[str, float]]] = {}
    with pairs.Pair(chosen.folder.resolve(), pairs.intel(chosen.intel)) as pair:
        pair.greet()
        for way in WAYS:
            path = chosen.folder / f"{way}.json"
            if not path.exists() and way in chosen.parts and (way != "java" or shutil.which(way)):
                path.write_text(json.dumps([measure(pair, way, limit) for limit in LIMITS]))
            if path.exists():
                results[way] = json.loads(path.read_text())

    def column(name: str, factor: float = 1) -> dict[str, list[float]]:
        return {way: [each[name] * factor for each in results[way]] for way in results}

    for name, unit in (("seconds", "ms"), ("joules", "modelled mJ")):
        values = column(name, 1e3)
        table(
            ["limit", *(f"{way}, {unit}" for way in values)],
            zip(LIMITS, *values.values(), strict=True),
        )
    if results.keys() >= set(WAYS[1:]):
        seconds = column("seconds")
        moving = [each["moving"] for each in results["remote"]]
        point = crossing(seconds["local"], seconds["remote"])
        print("The link's share of a remote frame:", ", ".join(f"{each:.0%}" for each in moving))
        print(f"Offloading wins from a limit of about {point:.0f}." if point else "No crossing.")
        plots.time(chosen.images / "mandelbrot-time.svg", LIMITS, seconds, moving, point)
        plots.energy(chosen.images / "mandelbrot-energy.svg", LIMITS, column("joules"))


if __name__ == "__main__":
    main()
