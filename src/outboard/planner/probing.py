"""Measuring a link that carries nothing, by sending noise there and back."""

import math
from collections import deque

from outboard.config.limits import KIB
from outboard.planner.interface import Probe, Request
from outboard.planner.link import Compression
from outboard.planner.members import MemberModel

_SECONDS = 0.005
_BYTES = (16 * KIB, 128 * KIB)
_PAUSE = (0.25, 30.0)
"""Between these, probes pause for an eighth of the time since the link last changed."""

_SURVEY_PAUSES = (0.02, 0.05, 0.02, 0.1, 0.02, 0.15, 0.02, 0.2, 0.02)
"""Between the steps of a survey. Each probe takes two: noise, and then a small message."""

_AGREEMENT = 1.2


class Prober:
    def __init__(self, model: MemberModel) -> None:
        self.surveying = deque(_SURVEY_PAUSES if model.remote else ())
        """The pauses that are left. Real traffic ends a survey."""
        self._model, self._member, self._link = model, model.member, model.link
        self._probed_at = -math.inf
        self._watched_from = math.inf
        self._session = 0
        """The one that still holds the last probe's buffer."""
        self._survey_at = 0.0
        self._surveyed = (0.0, 0.0, 0.0)

    @property
    def size(self) -> int:
        link = self._link
        size = min(link.up, link.down) * _SECONDS * link.measured
        return int(min(max(size, _BYTES[0]), _BYTES[1]))

    def survey(self, requests: list[Request], now: float) -> float:
        """Probe a new server until two probes agree. Returns when to go on.

        Both machines are busy as a session starts, which spoils the first measurements.
        """
        member, link = self._member, self._link
        if not (self.surveying and member.ready):
            return math.inf
        if now < self._survey_at or not member.idle:
            return self._survey_at if now < self._survey_at else math.inf
        if self._session != member.sessions:
            before, self._surveyed = self._surveyed, (link.up, link.down, link.round_trip)
            pairs = zip(before, self._surveyed, strict=True)
            if link.measured and all(b < _AGREEMENT * a < _AGREEMENT**2 * b for a, b in pairs):
                self.surveying.clear()
                return math.inf
        self._send(requests, now)
        self._survey_at = now + self.surveying.popleft()
        return self._survey_at

    def probe(self, requests: list[Request], now: float, least_pause: float) -> None:
        """Measure the link again, if that is due."""
        link = self._link
        self._watched_from = min(self._watched_from, now)
        steady = now - max(link.changed_at, self._watched_from)
        pause = min(max(steady / 8, _PAUSE[0], 2 * self._seconds), _PAUSE[1])
        last = max(self._probed_at, link.used_at)
        due = now >= max(last + pause, max(last, self._watched_from) + least_pause)
        if self._member.idle and (due or self._session == self._member.sessions):
            self._send(requests, now)

    def _send(self, requests: list[Request], now: float) -> None:
        """Noise and a small message take turns. The delay must be known to tell the rate."""
        member = self._member
        if self._session == member.sessions:
            self._session = 0
            requests.append(Probe(member.index, 0))
            return
        self._probed_at, self._session = now, member.sessions
        self._link.carry(Compression(), Compression())
        requests.append(Probe(member.index, self.size))
        self._model.book_link(self._seconds, now)

    @property
    def _seconds(self) -> float:
        link = self._link
        return self.size * (link.up_seconds() + link.down_seconds()) + link.round_trip
