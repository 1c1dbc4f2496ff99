"""What real launches have taught, in the form in which it is kept between runs."""

import math
from typing import Annotated, TypeVar

import msgspec

from outboard.planner.guess import Device, Model

VERSION = 1

T = TypeVar("T")
Positive = Annotated[float, msgspec.Meta(ge=1e-12, le=1e15)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=0)]

_KERNELS = 512
_SAMPLES = 8
_WITNESSES = 16
"""The latest kernels, which say how far a device is from the model."""


class Sample(msgspec.Struct, array_like=True):
    """A kernel's whole time at one size, with one set of the arguments that steer it."""

    items: Annotated[int, msgspec.Meta(ge=1)]
    work: dict[str, Annotated[float, msgspec.Meta(ge=0, le=1e300)]]
    seconds: dict[str, tuple[Positive, str, Positive]] = {}
    """By device key: the seconds, and the rest of that `Device`."""


class Record(msgspec.Struct, array_like=True):
    """One kernel."""

    samples: dict[str, Sample] = {}
    """The oldest first."""
    deciding: tuple[Count, ...] = ()
    launches: Count = 0
    """In the last run."""
    waits: Share = 1
    """The share of launches that the program waited for."""
    reads: dict[int, Share] = {}
    """By parameter, the share of what the kernel wrote that the program read."""
    squeezes: dict[str, tuple[Positive | None, Positive | None]] = {}
    """By device key, bytes on the wire for each byte of its inputs, and of its results."""
    parted: bool = False
    """Whether it has run in parts, which drivers compile for once."""

    def remember(self, name: str, sample: Sample) -> None:
        _newest(self.samples, name, sample, _SAMPLES)

    def timed_on(self, device: Device) -> bool:
        return any(device.key in sample.seconds for sample in self.samples.values())


class Learned(msgspec.Struct, array_like=True):
    kernels: dict[str, Record] = {}
    """The least recently used first."""
    links: dict[str, tuple[Positive, Positive, Positive]] = {}
    """By server: bytes a second up and down, and the round trip."""

    def record(self, kernel: str) -> Record:
        record = self.kernels.get(kernel) or Record()
        _newest(self.kernels, kernel, record, _KERNELS)
        return record

    def update(self, newer: "Learned") -> None:
        for kernel, record in newer.kernels.items():
            _newest(self.kernels, kernel, record, _KERNELS)
        for server, link in newer.links.items():
            _newest(self.links, server, link, _KERNELS)


class Estimator:
    """The model's guess, corrected by the nearest evidence that there is."""

    def __init__(self, model: Model, learned: Learned) -> None:
        self.model = model
        self.learned = learned

    def seconds(self, record: Record, name: str, launch: Sample, device: Device) -> float:
        nearest = sorted(record.samples.items(), key=lambda each: each[0] == name)[::-1]
        for _, sample in nearest:
            if device.key in sample.seconds:
                return self._scaled(sample, device.key, launch, device)
        for _, sample in nearest:
            for key, (_, family, cores) in sample.seconds.items():
                apart = self._bias(device, record) / self._bias(Device(key, family, cores), record)
                return self._scaled(sample, key, launch, device) * apart
        return self.model.seconds(device, launch.work, launch.items) * self._bias(device, record)

    def _scaled(self, sample: Sample, key: str, launch: Sample, device: Device) -> float:
        seconds, family, cores = sample.seconds[key]
        then = Device(key, family, cores)
        before = self.model.seconds(then, sample.work or launch.work, sample.items)
        return (
            seconds * self.model.seconds(device, launch.work or sample.work, launch.items) / before
        )

    def _bias(self, device: Device, without: Record) -> float:
        """How much slower than the model this device has been on other kernels."""
        errors = []
        for record in reversed(self.learned.kernels.values()):
            for sample in reversed(record.samples.values()):
                if record is not without and sample.work and device.key in sample.seconds:
                    guess = self.model.seconds(device, sample.work, sample.items)
                    errors.append(math.log(sample.seconds[device.key][0] / guess))
                    break
            if len(errors) == _WITNESSES:
                break
        errors = sorted([*errors, 0.0])  # The model has a vote too.
        return math.exp((errors[len(errors) // 2] + errors[(len(errors) - 1) // 2]) / 2)


def _newest(table: dict[str, T], key: str, value: T, most: int) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]
