"""What real launches have taught, in the form in which it is kept between runs."""

import math
from collections import defaultdict
from itertools import permutations
from typing import Annotated, TypeVar

import msgspec

from outboard.planner.guess import Device, Family, Model

VERSION = 1

K = TypeVar("K")
T = TypeVar("T")
Positive = Annotated[float, msgspec.Meta(ge=1e-12, le=1e15)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e300)]
Count = Annotated[int, msgspec.Meta(ge=0)]

_KERNELS = 512
_SAMPLES = 8
_EVIDENCE = 16
"""So many of the latest kernels say how far a device is from the model."""

_TELLING_SECONDS = 0.001
"""A shorter launch says little about a device's speed."""


class Sample(msgspec.Struct, array_like=True):
    """A kernel's whole time at one size, with one set of the arguments that steer it."""

    items: Annotated[int, msgspec.Meta(ge=1)]
    work: dict[str, Amount]
    """One work-item's operations by kind, if a proof has counted them."""
    seconds: dict[str, tuple[Positive, Family, Positive]] = {}
    """By device key: the seconds, and the rest of that `Device`."""


class Totals(msgspec.Struct, array_like=True):
    """What a whole run asked of the members, wherever it ran."""

    launches: Count
    compute: dict[str, Amount]
    builds: dict[str, Amount]
    """By device key, the seconds that its launches, and building its programs, take there."""
    up: Amount
    down: Amount
    waits: Amount


class KernelCosts(msgspec.Struct, array_like=True):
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
    compression: dict[str, tuple[Positive | None, Positive | None]] = {}
    """By device key, bytes on the wire for each byte of its inputs, and of its results."""
    parted: bool = False
    """Whether it has run in parts, which drivers compile for once."""
    totals: Totals | None = None
    """Those of the last run that launched it."""

    def remember(self, name: str, sample: Sample) -> None:
        _newest(self.samples, name, sample, _SAMPLES)

    def timed_on(self, device: Device) -> bool:
        return any(device.key in sample.seconds for sample in self.samples.values())


class Learned(msgspec.Struct, array_like=True):
    kernels: dict[str, KernelCosts] = {}
    """The least recently used first."""
    links: dict[str, tuple[Positive, Positive, Positive]] = {}
    """By server: bytes a second up and down, and the round trip."""

    def record(self, kernel: str) -> KernelCosts:
        record = self.kernels.get(kernel) or KernelCosts()
        _newest(self.kernels, kernel, record, _KERNELS)
        return record

    def update(self, newer: "Learned") -> None:
        for kernel, record in newer.kernels.items():
            _newest(self.kernels, kernel, record, _KERNELS)
        for server, link in newer.links.items():
            _newest(self.links, server, link, _KERNELS)


class Estimator:
    """The nearest evidence that there is, with the model to bridge the gap."""

    def __init__(self, model: Model, learned: Learned) -> None:
        self.model = model
        self.learned = learned
        self._errors: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
        """For two devices and each kernel, how much slower the first was than the model had it."""
        for record in list(learned.kernels.values())[-4 * _EVIDENCE :]:
            for sample in record.samples.values():
                self.compare(record, sample)

    def seconds(self, record: KernelCosts, launch: Sample, device: Device) -> float | None:
        """None if the kernel has never been timed."""
        nearest = [launch, *reversed(record.samples.values())]
        timed = [(sample, key) for sample in nearest for key in sample.seconds]
        if not timed:
            return None
        sample, key = next((each for each in timed if each[1] == device.key), timed[0])
        seconds, family, cores = sample.seconds[key]
        if sample.work and launch.work:
            seconds *= (1 + sum(launch.work.values())) / (1 + sum(sample.work.values()))
        seconds *= launch.items / sample.items
        return seconds * self.ratio(device, Device(key, family, cores))

    def ratio(self, one: Device, other: Device) -> float:
        """How many times as long one device takes as another. The model has a vote too."""
        errors = sorted([1.0, *self._errors[one.key, other.key].values()])
        median = math.sqrt(errors[len(errors) // 2] * errors[(len(errors) - 1) // 2])
        return median * self.model.speed(other) / self.model.speed(one)

    def compared(self, one: Device, other: Device) -> int:
        """How many kernels have been timed on both."""
        return len(self._errors[one.key, other.key])

    def compare(self, record: KernelCosts, sample: Sample) -> None:
        work = {
            key: seconds * self.model.speed(Device(key, family, cores))
            for key, (seconds, family, cores) in sample.seconds.items()
        }
        for one, other in permutations(work, 2):
            if max(sample.seconds[one][0], sample.seconds[other][0]) > _TELLING_SECONDS:
                _newest(self._errors[one, other], id(record), work[one] / work[other], _EVIDENCE)


def _newest(table: dict[K, T], key: K, value: T, most: int) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]
