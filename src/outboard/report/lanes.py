"""Rows of a timeline that stay small however long a run is, by getting coarser."""

from typing import NamedTuple

_SPANS = 4000
_SAMPLES = 1000


class Span(NamedTuple):
    start: float
    end: float
    label: str
    """Of the longest thing in it."""
    busy: float
    things: int
    longest: float


class Lane:
    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._grain = 0.0
        """Things that fit in this much time become one span."""

    def add(self, start: float, end: float, label: str) -> None:
        self._take(Span(start, end, label, end - start, 1, end - start))
        while len(self.spans) > _SPANS:
            spans, self.spans = sorted(self.spans), []
            extent = max(span.end for span in spans) - spans[0].start
            self._grain = max(2 * self._grain, 2 * extent / _SPANS, 1e-6)
            for span in spans:
                self._take(span)

    def _take(self, new: Span) -> None:
        if self._grain and self.spans:
            start, end, label, busy, things, longest = self.spans[-1]
            # Spans of several processes may overlap, and there is no room to show them apart.
            if start <= new.start and (new.end - start <= self._grain or new.start < end):
                if new.longest > longest:
                    label, longest = new.label, new.longest
                end, busy, things = max(end, new.end), busy + new.busy, things + new.things
                self.spans[-1] = Span(start, end, label, busy, things, longest)
                return
        self.spans.append(new)


class Series:
    """Measurements over time."""

    def __init__(self) -> None:
        self.samples: list[tuple[float, ...]] = []
        self._grain = 0.0

    def add(self, at: float, *values: float) -> None:
        samples = self.samples
        if len(samples) > 1 and abs(at - samples[-2][0]) < self._grain:
            samples.pop()
        samples.append((at, *values))
        if len(samples) > _SAMPLES:
            samples[:] = sorted(samples)[::2]
            self._grain = 2 * (samples[-1][0] - samples[0][0]) / _SAMPLES
