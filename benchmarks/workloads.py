"""Whole programs, and fresh data for each. All of the data is synthetic.

A program takes a count, reads the file `input` and writes the file `output`. What a user would keep
between runs (a model's weights, a solver's matrix) comes from `kept`, and all else from `fresh`.
"""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.harness import Command, Rig

PROGRAMS = Path(__file__).parent / "programs"

ENVIRONMENT = {"OPENCV_OPENCL_DEVICE": ":ALL:", "OPENCV_OPENCL_RAISE_ERROR": "1", "DEV": "CL"}
"""What makes OpenCV and tinygrad use whichever OpenCL device there is, or fail."""

Array = NDArray[Any]


class Workload(NamedTuple):
    program: str
    units: int
    data: Callable[[Generator, Generator, int], Iterable[Array]]
    """From `kept`, `fresh` and the count."""

    def command(self, rig: Rig, scale: int = 1) -> Command:
        if self.program == "ffmpeg":
            return _FFMPEG.split()
        source = PROGRAMS / self.program
        start: Command = (
            [rig.compile(source)] if source.suffix == ".c" else [sys.executable, source]
        )
        return [*start, self.units * scale]

    def prepare(self, rig: Rig, kept: int, fresh: int, scale: int = 1) -> None:
        seeded = np.random.default_rng([0, kept]), np.random.default_rng([1, fresh])
        with (rig.folder / "input").open("wb") as file:
            for array in self.data(*seeded, self.units * scale):
                array.tofile(file)


def output(rig: Rig) -> bytes:
    """Take the last run's results, so that no later run can be credited with them."""
    results = (rig.folder / "output").read_bytes()
    (rig.folder / "output").unlink()
    return results


def _scene(chance: Generator, height: int, width: int) -> Array:
    """Texture whose strength falls with its frequency, as in photographs, and hard-edged shapes."""
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width)).clip(0.002)
    spectrum = np.fft.rfft2(chance.standard_normal((height, width))) / frequency**1.4
    scene: Array = np.fft.irfft2(spectrum, (height, width))
    scene *= 30 / scene.std()
    scene += 125
    for _ in range(40):
        y, x = chance.integers(height), chance.integers(width)
        scene[y : y + chance.integers(90), x : x + chance.integers(90)] += chance.normal(0, 30)
    return scene


def video(
    chance: Generator, count: int, height: int, width: int, tints: int = 1
) -> Iterator[Array]:
    """A camera that pans over a scene, with sensor noise of 2.5 levels in every sample."""
    scene = _scene(chance, height + 200, width + 200)[..., None] * chance.uniform(0.8, 1.1, tints)
    for n in range(count):
        y, x = round(100 + 99 * np.sin(n / 50)), round(100 + 99 * np.sin(n / 30))
        view = scene[y : y + height, x : x + width]
        yield (view + chance.normal(0, 2.5, view.shape)).clip(0, 255).astype(np.uint8)


def _floats(chance: Generator, *shape: int) -> Array:
    return chance.standard_normal(shape, np.float32)


def _solver(kept: Generator, fresh: Generator, _: int) -> list[Array]:
    rows = 128 * 128
    columns = (np.arange(rows)[:, None] + [0, -128, -1, 1, 128]) % rows
    values = -kept.uniform(0.5, 1.5, (rows, 5)).astype(np.float32)
    values[:, 0] = 0.1 - values[:, 1:].sum(axis=1)
    return [columns.astype(np.int32), values, _floats(fresh, rows)]


def _mandelbrot(_: Generator, fresh: Generator, __: int) -> list[Array]:
    return [fresh.normal([-0.745, 0.11], 0.01).astype(np.float32)]


def _stencil(_: Generator, fresh: Generator, __: int) -> list[Array]:
    return [(_scene(fresh, 512, 512) + _floats(fresh, 512, 512)).astype(np.float32)]


def _editor(_: Generator, fresh: Generator, count: int) -> list[Array]:
    return [*video(fresh, 1, 480, 640, 3), fresh.integers(0, 256, (count, 3), np.uint8)]


def _network(kept: Generator, fresh: Generator, count: int) -> list[Array]:
    weights = [0.05 * _floats(kept, *shape) for shape in itertools.pairwise([784, 512, 256, 10])]
    return [*weights, *video(fresh, count, 64 * 28, 28)]


def _kmeans(_: Generator, fresh: Generator, __: int) -> list[Array]:
    return [2 * _floats(fresh, 8, 4)[fresh.integers(0, 8, 100_000)] + _floats(fresh, 100_000, 4)]


def _tinygrad(kept: Generator, fresh: Generator, count: int) -> list[Array]:
    weights = 0.05 * _floats(kept, 16 * 27 + 32 * 144 + 32 * 14 * 14 * 100)
    return [weights, *video(fresh, count, 16 * 3 * 64, 64)]


_FFMPEG = (
    "ffmpeg -v error -y -init_hw_device opencl=cl -filter_hw_device cl"
    " -f rawvideo -pix_fmt yuv420p -s 640x360 -i input"
    " -vf hwupload,avgblur_opencl=1,unsharp_opencl,hwdownload,format=yuv420p -f rawvideo output"
)

WORKLOADS = {
    "camera": Workload("camera.c", 100, lambda _, fresh, count: video(fresh, count, 244, 324)),
    "solver": Workload("solver.c", 20, _solver),
    "mandelbrot": Workload("mandelbrot.c", 4, _mandelbrot),
    "stencil": Workload("stencil.c", 10, _stencil),
    "dense": Workload("dense.c", 1, lambda _, fresh, count: [_floats(fresh, count << 21)]),
    "editor": Workload("editor.c", 12, _editor),
    "network": Workload("network.py", 30, _network),
    "kmeans": Workload("kmeans.py", 25, _kmeans),
    "opencv": Workload(
        "opencv_video.py", 10, lambda _, fresh, count: video(fresh, count, 480, 640, 3)
    ),
    "ffmpeg": Workload("ffmpeg", 20, lambda _, fresh, count: video(fresh, count, 540, 640)),
    "tinygrad": Workload("tinygrad_classifier.py", 8, _tinygrad),
    "control": Workload("control.c", 200, lambda _, fresh, count: [_floats(fresh, count, 64)]),
    "relax": Workload("relax.c", 100, lambda _, fresh, __: [_floats(fresh, 1024)]),
}
