"""timm's ResNet-18 in plain numpy: a source of real tensors, and the reference for the drone's."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from benchmarks.workloads import Array
from examples.drone.classify import SEEN
from examples.drone.network import weights

_MEAN, _DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def normalised(picture: Array) -> Array:
    return ((picture.astype("f4") / 255 - _MEAN) / _DEVIATION).transpose(2, 0, 1)


def best(frame: Image.Image) -> tuple[int, float]:
    """The best class for one of the drone's frames, and its share of the softmax."""
    *_, last = stages(normalised(np.asarray(frame.crop(SEEN).convert("RGB"))))
    scores = weights()["fc.weight"] @ last.mean((1, 2)) + weights()["fc.bias"]
    return int(scores.argmax()), float(1 / np.exp(scores - scores.max()).sum())


def _windows(x: Array, size: int, stride: int) -> Array:
    padded = np.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2))
    return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]


def _layer(x: Array, convolution: str, norm: str, stride: int = 1) -> Array:
    kernel = weights()[f"{convolution}.weight"]
    y = np.tensordot(kernel, _windows(x, kernel.shape[-1], stride), ((1, 2, 3), (0, 3, 4)))
    mean, variance, scale, shift = (
        weights()[f"{norm}.{name}"][:, None, None]
        for name in ("running_mean", "running_var", "weight", "bias")
    )
    return (y - mean) / np.sqrt(variance + 1e-5) * scale + shift


def stages(x: Array) -> Iterator[Array]:
    """The outputs of ResNet-18's stem and of its four stages."""
    x = _windows(np.maximum(_layer(x, "conv1", "bn1", 2), 0), 3, 2).max((3, 4))
    yield x
    for stage in range(1, 5):
        for block in range(2):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and not block else 1
            y = np.maximum(_layer(x, f"{name}.conv1", f"{name}.bn1", stride), 0)
            if stride > 1:
                x = _layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            x = np.maximum(x + _layer(y, f"{name}.conv2", f"{name}.bn2"), 0)
        yield x
