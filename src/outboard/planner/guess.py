"""The first guess at how long a launch takes, from what is plain without reading its kernel.

`python -m training` fits the model to real programs' timings, and writes `model.json`.
"""

from math import prod
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from outboard.cl import constants as cl
from outboard.protocol import messages as m

MODEL = Path(__file__).with_name("model.json")

Family = Literal["scalar", "vector", "gpu"]
"""A CPU is `scalar` if its compiler runs one work-item at a time, as PoCL's mostly does."""


class Device(NamedTuple):
    key: str
    """What its timings are remembered under."""
    family: Family
    cores: float

    @staticmethod
    def described(member: str, description: m.Description | None) -> "Device":
        info = description.info if description else {}
        units, kind = info.get("MAX_COMPUTE_UNITS"), info.get("TYPE")
        cores = min(max(units, 1), 1 << 20) if isinstance(units, int) else 1
        key = f"{member}, {info.get('NAME')}, {cores}"
        if isinstance(kind, int) and kind & cl.DEVICE_TYPE_GPU:
            return Device(key, "gpu", cores)
        pocl = "pocl" in str(info.get("VERSION")).lower()
        return Device(key, "scalar" if pocl else "vector", cores)


class Features(NamedTuple):
    items: int
    data: int
    """The bytes of the launch's buffers and images."""

    @staticmethod
    def of(launch: m.Launch) -> "Features":
        named = [e for e in launch.arguments if isinstance(e, m.BufferArgument | m.ImageArgument)]
        return Features(max(prod(launch.size), 1), max(sum(e.end - e.start for e in named), 1))


class Model(msgspec.Struct):
    version: int
    scale: float
    powers: tuple[float, float]
    """One scalar core takes `scale` seconds, times each of the `Features` to its power."""
    speeds: dict[Family, float]
    """Of one core, or a GPU's compute unit, in scalar cores."""

    def speed(self, device: Device) -> float:
        return self.speeds[device.family] * device.cores

    def seconds(self, device: Device, features: Features) -> float:
        return self.scale * float(prod(map(pow, features, self.powers))) / self.speed(device)


UNTRAINED = Model(2, 1e-7, (1, 0), {"scalar": 1, "vector": 1, "gpu": 1})
"""Takes all work-items, and all cores, to be alike."""


def trained() -> Model:
    return msgspec.json.decode(MODEL.read_bytes(), type=Model)
