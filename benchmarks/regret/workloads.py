"""The study's programs: a kernel, a size, and a loop of write, launch and read."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

GROUP = (64, 1)
STEPS = [step / 20 for step in range(21)]

_PRELUDE, *_BODIES = Path(__file__).with_name("kernels.cl").read_text().split("\n\n")
_SOURCES = {
    re.findall(r"(?:KERNEL\(|void )(\w+)", body)[0]: f"{_PRELUDE}\n{body}" for body in _BODIES
}

Count = Callable[[int, int], int]


class Kind(NamedTuple):
    k: int
    out: Count
    """Bytes, from n and k."""
    floats: Count | None = None
    pixels: Count | None = None
    """What `in` holds: random floats, or a noisy grey picture."""
    table: Count = lambda n, k: 1
    """Floats."""
    linear: bool = True
    """Whether `k` can grow freely, and the time with it."""


def _each(size: int) -> Count:
    return lambda n, k: size * n * n


_FILTER = {"out": _each(1), "pixels": _each(1), "linear": False}

KINDS = {
    "mandelbrot": Kind(1024, _each(4)),
    "raymarch": Kind(192, _each(1)),
    "matrix_product": Kind(768, _each(4), lambda n, k: n * k, None, lambda n, k: n * k, False),
    "nbody": Kind(384, _each(8), _each(2)),
    "convolution": Kind(12, table=lambda n, k: (2 * k + 1) ** 2, **_FILTER),
    "bilateral": Kind(4, **_FILTER),
    "rank_filter": Kind(14, **_FILTER),
    "stereo": Kind(32, _each(1), pixels=_each(1)),
    "option_price": Kind(128, _each(4), _each(1)),
    "kmeans": Kind(768, _each(2), _each(2), table=lambda n, k: 2 * k),
    "fourier": Kind(32, _each(8), lambda n, k: k),
    "fir": Kind(1024, _each(4), lambda n, k: n * n + k, table=lambda n, k: k),
    "key_stretch": Kind(256, _each(4)),
    "collatz": Kind(4, _each(2)),
    "divisors": Kind(1024, _each(1)),
    "coulomb": Kind(256, _each(4), table=lambda n, k: 3 * k),
    "backprojection": Kind(360, _each(4), None, lambda n, k: n * k, lambda n, k: 2 * k, False),
    "perceptron": Kind(48, _each(1), _each(2), table=lambda n, k: 3 * k),
    "heat": Kind(12, _each(4), _each(1), linear=False),
    "orbit_histogram": Kind(192, lambda n, k: 1024, _each(1)),
    "block_energy": Kind(12, lambda n, k: n * n // 16, pixels=_each(1), linear=False),
    "tone_map": Kind(8, _each(4), _each(1), linear=False),
}


class Workload(NamedTuple):
    kernel: str
    n: int
    stretch: int = 1
    """A factor on `k`, for long launches."""

    @property
    def source(self) -> str:
        return _SOURCES[self.kernel]

    @property
    def k(self) -> int:
        return KINDS[self.kernel].k * self.stretch

    @property
    def iterated(self) -> bool:
        """Whether each launch takes the last one's result, which the program never reads."""
        return self.kernel == "heat"

    @property
    def out_bytes(self) -> int:
        return KINDS[self.kernel].out(self.n, self.k)

    def table(self) -> bytes:
        count = KINDS[self.kernel].table(self.n, self.k)
        return np.random.default_rng(0).random(count, np.float32).tobytes()

    def input(self, seed: int) -> bytes:
        kind, chance = KINDS[self.kernel], np.random.default_rng(seed + 1)
        if kind.floats:
            return chance.random(kind.floats(self.n, self.k), np.float32).tobytes()
        if not kind.pixels:
            return b""
        y, x = np.ogrid[: kind.pixels(self.n, self.k) // self.n, : self.n]
        phase = 9 * chance.random()
        scene = 128 + 90 * np.sin(x / 23 + phase) * np.cos(y / 31 - phase)
        return (scene.astype(np.uint8) + chance.integers(0, 8, scene.shape, np.uint8)).tobytes()

    def values(self, seed: int) -> tuple[np.generic, ...]:
        """`n`, `k` and `t`."""
        return np.int32(self.n), np.int32(self.k), np.float32(seed * 0.618 % 1)
