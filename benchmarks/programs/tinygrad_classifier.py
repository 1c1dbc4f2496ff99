"""A small convolutional classifier in tinygrad, on batches of colour patches."""

import sys

import numpy as np
from tinygrad import Tensor

with open("input", "rb") as given, open("output", "wb") as results:
    first, second, last = (
        Tensor(np.fromfile(given, np.float32, np.prod(shape)).reshape(shape)).realize()
        for shape in [(16, 3, 3, 3), (32, 16, 3, 3), (32 * 14 * 14, 100)]
    )
    for _ in range(int(sys.argv[1])):
        pixels = np.fromfile(given, np.uint8, 16 * 3 * 64 * 64).reshape(16, 3, 64, 64)
        features = Tensor(pixels.astype(np.float32) / 255).conv2d(first).relu().max_pool2d()
        scores = features.conv2d(second).relu().max_pool2d().flatten(1) @ last
        results.write(scores.numpy().tobytes())
