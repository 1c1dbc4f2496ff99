"""What a kernel's launches cost on each device, slab by slab.

Slabs differ when a kernel is irregular, and a device is timed on only some of them. Its own
timings are never contradicted; another's only lend their outline to the slabs that it has not run.
"""

from collections.abc import Sequence
from itertools import accumulate, groupby
from typing import Any

from blake3 import blake3

from outboard.planner.guess import Device, Features
from outboard.planner.learned import Estimator, KernelCosts, Sample
from outboard.protocol import messages as m
from outboard.protocol.analysis import Proof
from outboard.work.commands import Command
from outboard.work.program import Kernel

_WORKLOADS_KEPT = 256


class Curve:
    """One device's seconds for each slab."""

    __slots__ = ("_costs", "_grains", "_scale", "_sums", "error", "timings")

    def __init__(self, slabs: int) -> None:
        self.timings = 0
        self.error = 0.0
        """How far off recent predictions were, as a share of the time taken."""
        self._grains = [0] * slabs
        """The width of the narrowest run that each slab was timed in, or 0."""
        self.assume([1.0] * slabs, 1.0)

    def assume(self, outline: list[float], seconds: float) -> None:
        self._costs = outline
        self._sums = [0.0, *accumulate(outline)]
        self._scale = seconds / self._sums[-1]

    def between(self, low: int, high: int) -> float:
        return self._scale * (self._sums[high] - self._sums[low])

    @property
    def whole(self) -> float:
        return self._scale * self._sums[-1]

    @property
    def outlined(self) -> bool:
        """Whether it has been timed on some part of the range by itself."""
        return any(0 < grain < len(self._grains) for grain in self._grains)

    def timed_apart(self, low: int, high: int) -> bool:
        """Whether these slabs have been timed apart from the rest of the range."""
        return all(0 < grain < len(self._grains) for grain in self._grains[low:high])

    def observe(self, low: int, high: int, seconds: float) -> None:
        grains, width = self._grains, high - low
        ratio = seconds / self.between(low, high)
        weight = min(1.0, 4 * width / len(grains))
        self.error += (min(abs(1 - 1 / ratio), 1) - self.error) * 0.7 * weight
        # Disturbances only ever slow a run, and a first run is cold.
        trust = 0.8 if ratio < 1 else 0.4
        self.timings += 1
        if width == len(grains) and self.timings > 1 and grains[0] and grains[-1]:
            self._scale *= ratio**trust
            return
        costs = [cost * self._scale for cost in self._costs]
        known = grains[low:high]
        if min(known) and max(known) <= 2 * width:
            costs = [cost * ratio ** (trust * weight) for cost in costs]
            ratio **= trust * (1 - weight)
        costs[low:high] = [cost * ratio for cost in costs[low:high]]
        grains[low:high] = [min(grain or width, width) for grain in known]
        self.assume(costs, sum(costs))

    def outline(self, guide: list[float] | None = None) -> list[float]:
        """Its timed slabs, and the others as if they followed `guide` from the nearest timed."""
        costs, grains = [cost * self._scale for cost in self._costs], self._grains
        guide = guide or [1.0] * len(costs)
        low = 0
        for timed, run in groupby(grains, bool):
            high = low + len(list(run))
            if not timed:
                near = (
                    slice(max(low - grains[low - 1], 0), low)
                    if low
                    else slice(high, high + grains[high])
                )
                factor = sum(costs[near]) / sum(guide[near])
                costs[low:high] = [factor * each for each in guide[low:high]]
            low = high
        return costs

    @property
    def complete(self) -> bool:
        return all(self._grains)


class Workload:
    """A kernel's launches of one size, with one set of the arguments that steer it."""

    def __init__(self, history: "History", name: str, features: Features) -> None:
        self.proof: Proof | None = None
        """Asked for only once a split could gain."""
        self.slabs = 1
        self.splitter: Any = None
        self._record, self._estimator = history.record, history.estimator
        self._name, self.features = name, features
        self._sample = self._record.samples.get(name) or Sample(features.items, {})
        self._curves: dict[Device, Curve] = {}

    def learn(self, proof: Proof) -> None:
        self.proof, self.slabs, self._curves = proof, len(proof.parts) or 1, {}
        self._sample.work = {kind: n for kind, n in proof.work.items() if 0 < n < 1e15}

    def seconds(self, devices: Sequence[Device]) -> list[float]:
        if self._record.samples:
            return [self.curve(each).whole for each in devices]
        guess = self._estimator.model.seconds(devices[0], self.features)
        return [guess * self._estimator.ratio(each, devices[0]) for each in devices]

    def curve(self, device: Device) -> Curve:
        """The same object each time, which later timings keep up to date."""
        curve = self._curves.get(device)
        if curve is None:
            curve = self._curves[device] = Curve(self.slabs)
        if not curve.timings:
            seconds = self._estimator.seconds(self._record, self._sample, device)
            seconds = seconds or self._estimator.model.seconds(device, self.features)
            curve.assume(self._guide(curve) or [1.0] * self.slabs, max(seconds, 1e-7))
        return curve

    def observe(self, device: Device, low: int, high: int, seconds: float) -> None:
        self.curve(device).observe(low, high, max(seconds, 1e-7))
        timed = {known: each for known, each in self._curves.items() if each.timings}
        for known, each in timed.items():
            if high - low < self.slabs and not each.complete:
                outline = each.outline(self._guide(each))
                each.assume(outline, sum(outline))
            self._sample.seconds[known.key] = (min(each.whole, 1e9), known.family, known.cores)
        self._record.remember(self._name, self._sample)
        self._estimator.compare(self._record, self._sample)
        for known in self._curves if self.slabs > 1 else ():
            self.curve(known)

    def _guide(self, follower: Curve) -> list[float] | None:
        others = [each for each in self._curves.values() if each.timings and each is not follower]
        return max(others, key=lambda each: each.timings).outline() if others else None


class History:
    """One kernel in this run. Kernels of equal programs share one."""

    def __init__(self, estimator: Estimator, record: KernelCosts) -> None:
        self.estimator, self.record = estimator, record
        self.expected = record.launches
        """Its launches in the last run."""
        self.launches = 0
        self.compiled = 0
        """A bit for each member that has been sent it."""
        self.untimed = 0
        """Its launches that have gone out on a guess, while no timing has come back."""
        self._proofs: object = None
        self._workloads: dict[object, Workload] = {}

    def workload(self, kernel: Kernel, launch: Command) -> Workload:
        if kernel.proofs is not self._proofs:  # A new summary has voided them.
            self._proofs, self._workloads = kernel.proofs, {}
        if kernel.outline:  # Until then, an earlier run may have found which arguments steer it.
            self.record.deciding = kernel.outline.deciding
        message = launch.form.launch[1]
        places = [n for n, each in enumerate(message.arguments) if type(each) is bytes]
        steering = zip(places, launch.values, strict=True)
        values = [value for n, value in steering if n in self.record.deciding]
        key = (message, launch.aliases(), *values) if kernel.outline else (message.size, *values)
        if (workload := self._workloads.get(key)) is None:
            if len(self._workloads) >= _WORKLOADS_KEPT:
                del self._workloads[next(iter(self._workloads))]
            name = blake3(m.encode([message.size, values])).hexdigest(8)
            workload = self._workloads[key] = Workload(self, name, Features.of(message))
        return workload
