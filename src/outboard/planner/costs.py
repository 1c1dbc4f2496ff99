"""What each slab of one launch's range costs on each device.

Slabs differ when a kernel is irregular, and a device is timed on only some of them. Its own
timings are never contradicted; another's only lend their outline to the slabs that it has not run.
"""

from itertools import accumulate, groupby

from outboard.planner.guess import Device
from outboard.planner.learned import Estimator, Record, Sample

_NEWS = 0.03
"""A smaller change in an estimate is not worth planning again for."""

_NOISE_SECONDS = 50e-6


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

    def charted(self, low: int, high: int) -> bool:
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
        elif min(known):
            # What a wider run took is still true, so the rest of it makes up the difference.
            rest = [
                s for s, grain in enumerate(grains) if grain > 2 * width and not low <= s < high
            ]
            if total := sum(costs[s] for s in rest):
                factor = max(0.5, 1 - (seconds - self.between(low, high)) / total)
                for s in rest:
                    costs[s] *= factor
        elif any(known):
            # The slabs that were only guessed at take the blame.
            guessed = [s for s in range(low, high) if not grains[s]]
            total = sum(costs[s] for s in guessed)
            factor = min(max(1 + (seconds - self.between(low, high)) / total, ratio / 3), ratio * 3)
            for s in guessed:
                costs[s] *= factor
            ratio = seconds / sum(costs[low:high])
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


class Costs:
    def __init__(
        self, estimator: Estimator, record: Record, name: str, sample: Sample, slabs: int
    ) -> None:
        self.slabs = slabs
        self._estimator = estimator
        self._record = record
        self._name = name
        self._sample = sample
        self._curves: dict[Device, Curve] = {}
        self._told: dict[Device, float] = {}
        if before := record.samples.get(name):
            sample.seconds = before.seconds
            sample.work = sample.work or before.work

    def curve(self, device: Device) -> Curve:
        """The same object each time, which later timings keep up to date."""
        curve = self._curves.get(device)
        if curve is None:
            curve = self._curves[device] = Curve(self.slabs)
        if not curve.timings:
            seconds = self._estimator.seconds(self._record, self._name, self._sample, device)
            curve.assume(self._guide(curve) or [1.0] * self.slabs, max(seconds, 1e-7))
        return curve

    def observe(self, device: Device, low: int, high: int, seconds: float) -> bool:
        """Take a timing. True if plans should be made again."""
        curve = self._curves[device]
        curve.observe(low, high, max(seconds, 1e-7))
        if high - low < self.slabs:
            for each in self._curves.values():
                if each.timings and not each.complete:
                    outline = each.outline(self._guide(each))
                    each.assume(outline, sum(outline))
        elif abs(curve.whole - self._told.get(device, -1)) < _NEWS * curve.whole + _NOISE_SECONDS:
            return False
        self._told[device] = curve.whole
        for known, each in self._curves.items():
            if each.timings:
                self._sample.seconds[known.key] = (min(each.whole, 1e9), known.family, known.cores)
        self._record.remember(self._name, self._sample)
        for known in self._curves:
            self.curve(known)
        return True

    def _guide(self, follower: Curve) -> list[float] | None:
        others = [each for each in self._curves.values() if each.timings and each is not follower]
        return max(others, key=lambda each: each.timings).outline() if others else None
