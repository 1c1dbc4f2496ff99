"""Seeded data of the kinds that programs send."""

import numpy as np


def scene(height, width, time=0):
    y, x = np.mgrid[:height, :width]
    x = x + 3 * time
    return 120 + 50 * np.sin(x / 40) * np.cos(y / 30) + 40 * ((x // 37 + y // 53) % 2)


def photographed(light, rng, noise=2):
    return np.clip(light + rng.normal(0, noise, light.shape), 0, 255).round().astype("u1")


def colour(height, width, rng, time=0):
    light = scene(height, width, time)
    return photographed(np.dstack([light, 0.8 * light, 0.6 * light]), rng)


def field(height, width):
    y, x = np.mgrid[:height, :width]
    return (20 + 80 * np.exp(-((x - 100) ** 2 + (y - 150) ** 2) / 9000)).astype("f4")


def anything(rng, size):
    """`size` bytes of a kind picked at random."""
    width = int(rng.integers(17, 200))
    height = size // width + 1
    kinds = (
        lambda: rng.integers(0, 256, size, "u1"),
        lambda: photographed(scene(height, width), rng),
        lambda: photographed(scene(height, width), rng).astype("f4") / 255,
        lambda: colour(height, width, rng),
        lambda: field(height, width),
        lambda: rng.normal(size=size // 8 + 1),
        lambda: rng.integers(-5, 5, size // 4 + 1, "i4"),
        lambda: np.zeros(size, "u1"),
    )
    return kinds[rng.integers(len(kinds))]().tobytes()[:size]
