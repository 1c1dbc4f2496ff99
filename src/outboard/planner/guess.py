"""The first guess at how long a launch takes, from its operation counts and the device's kind.

`python -m training` fits the model and writes `model.json`.
"""

from pathlib import Path
from typing import NamedTuple

import msgspec

from outboard.protocol.messages import Description

Work = dict[str, float]
"""Operations that one work-item runs, by kind. Empty if that is not known."""

MODEL = Path(__file__).with_name("model.json")

_GPU = 4
_GPU_UNIT = 0.5
"""A GPU's compute unit, in vectorising CPU cores. Each device's own timings soon replace this."""


class Device(NamedTuple):
    key: str
    """What its timings are remembered under."""
    family: str
    """`scalar` for a compiler that runs one work-item at a time, else `vector`."""
    cores: float

    @staticmethod
    def described(member: str, description: Description | None) -> "Device":
        info = description.info if description else {}
        units, kind = info.get("MAX_COMPUTE_UNITS"), info.get("TYPE")
        cores = min(max(units, 1), 1 << 20) if isinstance(units, int) else 1
        key = f"{member}, {info.get('NAME')}, {cores}"
        if isinstance(kind, int) and kind & _GPU:
            return Device(key, "vector", cores * _GPU_UNIT)
        return Device(
            key, "scalar" if "pocl" in str(info.get("VERSION")).lower() else "vector", cores
        )


class Model(msgspec.Struct):
    version: int
    weights: dict[str, dict[str, float]]
    """For each family, one core's seconds for each of `features`."""
    usual: dict[str, float]
    """For each family, one core's seconds for a work-item of which nothing is known."""

    def seconds(self, device: Device, work: Work, items: int) -> float:
        weights = self.weights.get(device.family)
        if work and weights:
            each = sum(weights.get(name, 0) * count for name, count in features(work).items())
        else:
            each = self.usual[device.family]
        return each * items / device.cores


UNTRAINED = Model(1, {}, {"scalar": 1e-7, "vector": 1e-7})
"""Takes all work-items and all cores to be alike."""


def features(work: Work) -> Work:
    return {"item": 1.0, **work}


def trained() -> Model:
    return msgspec.json.decode(MODEL.read_bytes(), type=Model)
