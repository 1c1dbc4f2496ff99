"""A GPU behind `outboard serve`, and a client that is held to one core.

mandelbrot   1920 by 1080 counts over `wifi`, beside the ideal forwarder and one CPU thread
frames       a 1080p frame loop over `lan`, beside the rate that its slowest stage allows

The GPU must be the loader's first device. Every result must equal the GPU's native one, bit for
bit. The compiler's cache is warm, Outboard's caches are empty, and no input is ever used twice.
"""

import argparse
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import charts
from benchmarks.harness import Command, Rig, Run, parser, table
from benchmarks.workloads import output, video
from emulator.profiles import PROFILES

HERE = Path(__file__).parent
_ONE_CORE = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
_PICTURES, _PICTURE_BYTES = 12, 1920 * 1080 * 4
_FRAME = (1080, 1920, 3)


def _both(rig: Rig, command: Command, link: str | None) -> tuple[Run, Run, bytes]:
    """A native run, a run through Outboard, and the output of both."""
    native = rig.measure(command)
    expected = output(rig)
    rig.forget()
    ours = rig.measure([*_ONE_CORE, *command], "remote", link)
    if output(rig) != expected:
        raise SystemExit(f"{command} differs from native.")
    return native, ours, expected


def _alone(rig: Rig, program: Path, limit: int, vendors: Path, expected: bytes) -> float:
    """Seconds for the first picture. A CPU rounds differently, which moves a few counts."""
    env = {"OCL_ICD_VENDORS": f"{vendors}/", "OCL_ICD_FILENAMES": "", "POCL_MAX_PTHREAD_COUNT": "1"}
    rig.measure([program, 1, 1], env=env)
    run = rig.measure([*_ONE_CORE, program, 1, limit], env=env)
    counts = np.frombuffer(output(rig), np.int32)
    if (counts == np.frombuffer(expected, np.int32, len(counts))).mean() < 0.98:
        raise SystemExit("The CPU drew another picture.")
    return run.figures()["picture 0"]


def mandelbrot(rig: Rig, chosen: argparse.Namespace) -> None:
    program, link = rig.compile(HERE / "gpu_mandelbrot.c"), PROFILES["wifi"]
    forwarding = link.round_trip + _PICTURE_BYTES / link.down.rate
    series: dict[str, dict[str, float]] = defaultdict(dict)

    def rows() -> Iterator[list[object]]:
        for limit in chosen.limits:
            for count in (1, _PICTURES):  # The first warms the compilers.
                centres = np.random.default_rng().normal([-0.75, 0], 0.03, (count, 2))
                centres.astype(np.float32).tofile(rig.folder / "input")
                native, ours, expected = _both(rig, [program, count, limit], "wifi")
            alone = chosen.cpu and _alone(rig, program, limit, chosen.cpu, expected)
            assert ours.traffic
            for name, pictures in (("first", slice(1)), ("later, median", slice(1, None))):
                gpu, seconds = (
                    median([*run.figures().values()][pictures]) for run in (native, ours)
                )
                ideal = gpu + forwarding
                for label, time in (
                    ("Outboard", seconds),
                    ("ideal forwarder", ideal),
                    ("native GPU", gpu),
                ):
                    series[label][f"limit {limit}, {name}"] = 1e3 * time
                yield [
                    *(limit, name, ours.traffic.down / _PICTURES / 1e3),
                    *(time and time * 1e3 for time in (gpu, ideal, alone, seconds)),
                    *(time and time / seconds for time in (ideal, alone)),
                ]

    head = (
        "limit; picture; mean kB on the wire; native GPU, ms; ideal forwarder, ms;"
        " one CPU thread, ms; Outboard, ms; ideal / Outboard; CPU / Outboard"
    )
    table(head.split("; "), rows())
    if chosen.plot:
        charts.dots(chosen.plot, "A 1080p Mandelbrot picture over wifi", "ms", {"": series})


def frames(rig: Rig, chosen: argparse.Namespace) -> None:
    program, chance = rig.compile(HERE / "gpu_frames.c"), np.random.default_rng()
    transfer = np.prod(_FRAME) / PROFILES["lan"].up.rate
    loops = [("lan", 4, 0), ("lan", 4, chosen.work), ("lan", 1, 0), (None, 4, chosen.work)]
    contents = {
        "noise": lambda: chance.integers(0, 256, (chosen.frames, *_FRAME), np.uint8),
        "camera": lambda: np.stack([*video(chance, chosen.frames, *_FRAME)]),
    }

    def rows() -> Iterator[list[object]]:
        for content, make in contents.items():
            make().tofile(rig.folder / "input")
            for link, depth, work in loops:
                native, ours, _ = _both(rig, [program, chosen.frames, depth, work], link)
                kernel, rate = native.figures()["kernel"], ours.figures()["rate"]
                allowed = 1 / max(transfer if link else 0, kernel)
                yield [
                    content,
                    link or "loopback",
                    depth,
                    kernel * 1e3,
                    allowed,
                    rate,
                    rate / allowed,
                ]

    head = "frames; link; under way at once; kernel, ms; slowest stage, frames/s; Outboard; share"
    table(head.split("; "), rows())


def main() -> None:
    parts = {part.__name__: part for part in (mandelbrot, frames)}
    options = parser(__doc__, parts)
    add = options.add_argument
    add("--cpu", type=Path, metavar="FOLDER", help="a vendors folder that lists PoCL alone")
    add("--limits", type=int, nargs="+", default=[65536, 256], help="on Mandelbrot's iterations")
    add("--plot", type=Path, metavar="FILE.svg", help="of `mandelbrot`")
    add("--frames", type=int, default=40)
    add("--work", type=int, default=100_000, help="iterations for each byte, in the slow kernel")
    chosen = options.parse_args()
    with Rig() as rig:
        for name in chosen.parts:
            parts[name](rig, chosen)


if __name__ == "__main__":
    main()
