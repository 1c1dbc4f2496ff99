"""The speed and delay of one direction of a link, from the traffic that crosses it anyway.

The least time that a small record takes from stamp to arrival is the `lag`. A record could have
begun to arrive one lag after its stamp; the time from then until its last byte is the link's doing.
The two directions' lags add up to the round trip, since the difference between the clocks cancels.
"""

import math
from collections import deque
from dataclasses import dataclass

from outboard.config.limits import KIB

_SMALL = 1400
_LAG_SECONDS = 2.0
_LAG_RECORDS = 4
_TRAIN_BYTES = 3 * KIB
_GAP_SECONDS = 0.03
_EVIDENCE_BYTES = 14 * KIB
_TRAIN_SECONDS = 0.05
_FULL_WEIGHT = 64 * KIB
_HALF_LIFE = 1.0
_OLDER = 0.6  # Two new trains outweigh all that came before; one stray train does not.


@dataclass(slots=True)
class _Train:
    """Records that queued behind one another, and so kept the link full."""

    start: float
    end: float
    size: int = 0
    decoding: float = 0.0
    flowing: float = 0.0
    """The seconds in which its bytes kept coming."""

    @property
    def sustained(self) -> bool:
        """Whether it was long and had no stall, so that it needs no second opinion."""
        return self.flowing > max(1.5 * _TRAIN_SECONDS, 0.8 * (self.end - self.start))

    @property
    def rate(self) -> float:
        return self.size / max(self.end - self.start, 1e-5)


class Meter:
    def __init__(self) -> None:
        self.rate = 0.0
        """Bytes a second, or 0 before there is evidence."""
        self.lag = math.inf
        self._recent_lag = math.inf
        self._recent_records = 0
        self._recent_until = -math.inf
        self._train = _Train(-math.inf, -math.inf)
        self._trains: deque[_Train] = deque(maxlen=6)
        self._ignore_until = -math.inf
        self._flowing = 0.0

    def continued(self, gap: float) -> None:
        """More of a record has come, so many seconds after the last of it."""
        if gap < _GAP_SECONDS:
            self._flowing += gap

    def arrived(self, stamp: float, size: int, now: float) -> bool:
        """Note a whole record. Returns whether it was evidence about the rate."""
        flowing, self._flowing = self._flowing, 0.0
        if now < self._ignore_until:
            return False
        if size <= _SMALL:
            self._recent_records += 1
            if now - stamp < self._recent_lag or now > self._recent_until:
                self._note_lag(now - stamp, now)
            return False
        if now - stamp < self.lag:
            return False  # It would seem to have taken no time at all.
        train, due = self._train, stamp + self.lag
        if due > train.end or train.end - train.start > _TRAIN_SECONDS:
            train = self._train = _Train(max(due, train.end), now)
        train.size += size
        train.flowing += flowing
        train.end = now
        # A receiver that is busy decoding shows only that the link is at least this fast.
        held_up = 2 * train.decoding > now - train.start and train.rate < self.rate
        if self._trains and self._trains[-1] is train:
            self._trains.pop()
        if train.size < _TRAIN_BYTES or held_up:
            return False
        if train.sustained and not 0.5 < self.rate / train.rate < 2:
            self._trains.clear()
        self._trains.append(train)
        # One hiccup can make a lone small train look many times slower than the link.
        if sum(each.size for each in self._trains) < _EVIDENCE_BYTES:
            return False
        self.rate = self._median(now)
        return True

    def decoded(self, seconds: float) -> None:
        self._train.decoding += seconds

    def resumed(self, now: float) -> None:
        """Records that waited out a cut say nothing about the link."""
        self._ignore_until = now + 0.5

    def _note_lag(self, lag: float, now: float) -> None:
        if lag < self._recent_lag:
            self._recent_lag = lag
            self.lag = min(lag, self.lag)
        if now > self._recent_until and self._recent_records >= _LAG_RECORDS:
            self.lag, self._recent_lag = self._recent_lag, math.inf
            self._recent_records, self._recent_until = 0, now + _LAG_SECONDS

    def _median(self, now: float) -> float:
        weighted = sorted(
            (t.rate, min(t.size, _FULL_WEIGHT) * _OLDER**age * 0.5 ** ((now - t.end) / _HALF_LIFE))
            for age, t in enumerate(reversed(self._trains))
        )
        remaining = sum(weight for _, weight in weighted) / 2
        for rate, weight in weighted:
            remaining -= weight
            if remaining <= 0:
                return rate
        return weighted[-1][0]
