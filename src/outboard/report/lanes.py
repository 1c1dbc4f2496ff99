"""Rows of a timeline that stay small however long a run is, by getting coarser."""

import msgspec

_SPANS = 4000
_SAMPLES = 1000


class Stretch(msgspec.Struct, order=True, gc=False):
    start: float
    end: float
    busy: float
    things: int
    longest: float
    label: str
    note: str
    number: int
    """These three are of the longest thing in it."""


class Lane:
    def __init__(self) -> None:
        self.spans: list[Stretch] = []
        self._grain = 0.0
        """Things that fit in this much time become one span."""

    def add(self, start: float, end: float, label: str, note: str = "", number: int = 0) -> None:
        self._take(Stretch(start, end, end - start, 1, end - start, label, note, number))
        while len(self.spans) > _SPANS:
            spans, self.spans = sorted(self.spans), []
            extent = max(span.end for span in spans) - spans[0].start
            self._grain = max(2 * self._grain, 4 * extent / _SPANS, 1e-6)
            for span in spans:
                self._take(span)

    def _take(self, span: Stretch) -> None:
        if self._grain and self.spans:
            last = self.spans[-1]
            # Spans of several processes may overlap, and there is no room to show them apart.
            near = span.end - last.start <= self._grain or span.start < last.end
            if near and last.start <= span.start:
                last.busy += span.busy
                last.things += span.things
                if span.end > last.end:
                    last.end = span.end
                if span.longest > last.longest:
                    last.longest, last.label = span.longest, span.label
                    last.note, last.number = span.note, span.number
                return
        self.spans.append(span)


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
