"""How long bytes take to reach a member and to come back, from what its courier has measured."""

import math
from collections import deque

from outboard.config.limits import KIB
from outboard.protocol import messages as m

_MEMORY_RATE = 5e9
_LOCAL_ROUND_TRIP = 60e-6
_USUAL_ROUND_TRIP = 5e-3
_WINDOW_BYTES = 64 * KIB
"""Until there is evidence, a link is taken to carry this much in a round trip."""

_HANDLING = 0.7e-9
"""Seconds that the two ends of a pipe spend on a byte, however well it packs."""

_LARGE_CHANGE = 1.5
_CALM_SECONDS = 5.0
_BLIP_SECONDS = 0.1
_RECENT = 32
_EVIDENCE_BYTES = 4 * KIB


class Compression:
    """Bytes on the wire for each byte that a program moves in one direction."""

    __slots__ = ("_plain", "_wire", "known", "ratio")

    def __init__(self, ratio: float | None = None) -> None:
        self.known = ratio is not None
        self.ratio = ratio or 1.0
        self._wire = self._plain = 0.0

    def add(self, wire: int, plain: int) -> None:
        if wire >= 0 and plain >= 0:
            self._wire += wire
            self._plain += plain
        if self._plain >= _EVIDENCE_BYTES:
            self.known, self.ratio = True, min(max(self._wire / self._plain, 1e-3), 1.1)

    def fade(self) -> None:
        if self._plain > 4 * _EVIDENCE_BYTES:
            self._wire /= 2
            self._plain /= 2


class Link:
    def __init__(self, remote: bool) -> None:
        self.remote = remote
        self.round_trip = _USUAL_ROUND_TRIP if remote else _LOCAL_ROUND_TRIP
        self.up = self.down = _WINDOW_BYTES / self.round_trip if remote else _MEMORY_RATE
        self.measured = not remote
        self.used_at = self.changed_at = -math.inf
        """When it last carried enough to be measured by, and when it was last found changed."""
        self.heard_at = -math.inf
        """When it last carried anything."""
        self.late_at = math.inf
        """From when on the latest launch that uses it is clearly late."""
        self._carrying = [Compression(), Compression()]
        """Whose bytes it is carrying, up and down."""
        self._remembered: tuple[float, float, float] | None = None
        self._recent: deque[tuple[float, float, float]] = deque()
        self._steady = (self.up, self.down)
        self._report = m.Link(0, 0, 0, 0, 0, 0, 0)

    def recall(self, up: float, down: float, round_trip: float) -> None:
        """Start from an earlier run's figures, for as long as the round trip bears them out."""
        self.up, self.down, self.round_trip = self._remembered = (up, down, round_trip)

    def hear(self, report: m.Link, now: float) -> bool:
        """Take the courier's latest view. True if a rate has changed much."""
        last, self._report, self.heard_at = self._report, report, now
        self.round_trip = _sane(report.round_trip, 1e-6, 60) or self.round_trip
        up, down = _sane(report.up, 1, 1e12), _sane(report.down, 1, 1e12)
        usual = (up or down or _WINDOW_BYTES / self.round_trip,) * 2
        if self._remembered and not _apart(self.round_trip + 1e-3, self._remembered[2] + 1e-3, 2):
            usual = self._remembered[:2]
        # A busy processor makes a link seem slow for a moment, so a fall counts only if it
        # lasts, or if it has made a launch late.
        recent = self._recent
        if now > self.late_at:
            recent.clear()
        recent.append((now, up, down))
        while len(recent) > 1 and (recent[1][0] <= now - _BLIP_SECONDS or len(recent) > _RECENT):
            recent.popleft()
        self.up = max(each[1] for each in recent) or usual[0]
        self.down = max(each[2] for each in recent) or usual[1]
        self.measured = bool(up or down)

        plain = (report.plain_sent - last.plain_sent, report.plain_received - last.plain_received)
        wire = (report.sent - last.sent, report.received - last.received)
        if max(wire) > _EVIDENCE_BYTES:
            self.used_at = now
        for compression, coded, size in zip(self._carrying, wire, plain, strict=True):
            compression.add(coded, size)
        rates = zip((self.up, self.down), self._steady, (last.up, last.down), strict=True)
        changes = [before for new, old, before in rates if _apart(new, old, _LARGE_CHANGE)]
        if any(changes):
            self.changed_at = now
        if changes:
            self._steady = (self.up, self.down)
        return bool(changes)

    def carry(self, up: Compression | None, down: Compression | None) -> None:
        """Whose bytes are to go each way, if any."""
        for way, compression in enumerate((up, down) if self.remote else ()):
            if compression:
                self._carrying[way] = compression
                compression.fade()

    def calm(self, now: float) -> bool:
        return self.measured and now - self.changed_at > _CALM_SECONDS

    def up_seconds(self, ratio: float = 1) -> float:
        """For one byte."""
        return ratio / self.up + _HANDLING if self.remote else 1 / self.up

    def down_seconds(self, ratio: float = 1) -> float:
        return ratio / self.down + _HANDLING if self.remote else 1 / self.down


def _sane(value: float, least: float, most: float) -> float:
    """A server may say anything. 0 stands for unknown."""
    return value if least <= value <= most else 0


def _apart(one: float, other: float, factor: float) -> bool:
    return max(one, other) > factor * min(one, other)
