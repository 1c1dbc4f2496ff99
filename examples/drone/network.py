"""ResNet-18's files, as programs/resnet.cl reads them. They are downloaded on first use.

The weights are timm's `resnet18.a1_in1k`, by Ross Wightman and others, under Apache 2.0. It comes
with no names for ImageNet's classes, so those are from the settings of `microsoft/resnet-50`.
"""

import functools
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file

Floats = NDArray[np.float32]

GROUP = 16
FEATURES = 512
NAME_BYTES = 28


@functools.cache
def weights() -> dict[str, Floats]:
    return load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


@functools.cache
def names() -> list[str]:
    settings = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())
    labels = settings["id2label"]
    return [labels[str(kind)].partition(",")[0][: NAME_BYTES - 1] for kind in range(len(labels))]


def write(folder: Path) -> None:
    """Make `folder` one for `outboard serve --programs`, with all that classifier.c names."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).parent / "programs/resnet.cl", folder)
    dense = np.column_stack([weights()["fc.bias"], weights()["fc.weight"]])
    parts = [np.zeros(FEATURES), *(_folded(*layer) for layer in _layers()), dense]
    np.concatenate(parts, axis=None, dtype="<f4").tofile(folder / "resnet18.weights")
    np.array(names(), f"S{NAME_BYTES}").tofile(folder / "imagenet.names")


def _layers() -> Iterator[tuple[str, str]]:
    """Each convolution and its batch norm, in the order in which classifier.c launches them."""
    yield "conv1", "bn1"
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        yield f"{block}.conv1", f"{block}.bn1"
        if f"{block}.downsample.0.weight" in weights():
            yield f"{block}.downsample.0", f"{block}.downsample.1"
        yield f"{block}.conv2", f"{block}.bn2"


def _folded(convolution: str, norm: str) -> Floats:
    """Both as one. A group of filters has its biases, then weights by row, column and channel."""
    tensors = weights()
    scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
    bias = tensors[f"{norm}.bias"] - scale * tensors[f"{norm}.running_mean"]
    filters = tensors[f"{convolution}.weight"].transpose(0, 2, 3, 1).reshape(len(scale), -1)
    rows = np.column_stack([bias, filters * scale[:, None]])
    return rows.reshape(-1, GROUP, rows.shape[1]).transpose(0, 2, 1)
