"""What real launches have taught, in the form in which it is kept between runs."""

import math
from functools import cached_property
from itertools import permutations
from typing import Annotated, TypeVar

import msgspec

from outboard.planner.guess import Device, Model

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

_TELLING_SECONDS = 50e-6
"""A shorter launch says little about a device's speed."""


class Sample(msgspec.Struct, array_like=True):
    """A kernel's whole time at one size, with one set of the arguments that steer it."""

    items: Annotated[int, msgspec.Meta(ge=1)]
    work: dict[str, Amount]
    seconds: dict[str, tuple[Positive, str, Positive]] = {}
    """By device key: the seconds, and the rest of that `Device`."""


class Totals(msgspec.Struct, array_like=True):
    """What a working set asked for in a whole run, wherever it ran."""

    launches: Count
    compute: dict[str, Amount]
    builds: dict[str, Amount]
    """By device key, the seconds that its launches, and building its programs, take there."""
    up: Amount
    down: Amount
    waits: Amount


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
    compression: dict[str, tuple[Positive | None, Positive | None]] = {}
    """By device key, bytes on the wire for each byte of its inputs, and of its results."""
    parted: bool = False
    """Whether it has run in parts, which drivers compile for once."""
    totals: Totals | None = None
    """Those of its working set, in the last run."""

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


_Errors = dict[tuple[str, str], dict[int, float]]
"""By a device and another, or "" for none: the logarithm of the model's error on each kernel."""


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
            for key in sample.seconds:
                apart = self._apart(device.key, key, record)
                return self._scaled(sample, key, launch, device) * apart
        guess = self.model.seconds(device, launch.work, launch.items)
        return guess * self._error(device.key, "", record)

    def remember(self, record: Record, name: str, sample: Sample) -> None:
        record.remember(name, sample)
        self._weigh(self._errors, record, sample)

    def _scaled(self, sample: Sample, key: str, launch: Sample, device: Device) -> float:
        seconds, family, cores = sample.seconds[key]
        before = self.model.seconds(
            Device(key, family, cores), sample.work or launch.work, sample.items
        )
        now = self.model.seconds(device, launch.work or sample.work, launch.items)
        return seconds * now / before

    def _apart(self, one: str, other: str, without: Record) -> float:
        """How much slower one device is beside another than the model has it."""
        if (one, other) in self._errors:
            return self._error(one, other, without)
        return self._error(one, "", without) / self._error(other, "", without)

    def _error(self, device: str, beside: str, without: Record) -> float:
        """The median over other kernels. The model has a vote too."""
        known = self._errors.get((device, beside), {})
        errors = sorted([0.0, *[error for key, error in known.items() if key != id(without)]])
        return math.exp((errors[len(errors) // 2] + errors[(len(errors) - 1) // 2]) / 2)

    @cached_property
    def _errors(self) -> _Errors:
        errors: _Errors = {}
        for record in list(self.learned.kernels.values())[-4 * _EVIDENCE :]:
            for sample in list(record.samples.values())[-1:]:
                self._weigh(errors, record, sample)
        return errors

    def _weigh(self, errors: _Errors, record: Record, sample: Sample) -> None:
        if max([0, *[each[0] for each in sample.seconds.values()]]) < _TELLING_SECONDS:
            return
        logs = {"": 0.0} if sample.work else {}
        for key, (seconds, *kind) in sample.seconds.items():
            guess = self.model.seconds(Device(key, *kind), sample.work, sample.items)  # type: ignore[arg-type]
            logs[key] = math.log(seconds / guess)
        for one, other in permutations(logs, 2):
            error = logs[one] - logs[other]
            _newest(errors.setdefault((one, other), {}), id(record), error, _EVIDENCE)


def _newest(table: dict[K, T], key: K, value: T, most: int) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]
