"""One member as the planner sees it: its device, its link and its queue."""

from __future__ import annotations

import math
from collections import deque
from functools import cached_property

from outboard.config.limits import KIB
from outboard.planner.guess import Device
from outboard.planner.interface import MemberView, Probe, Request
from outboard.planner.link import Link, Squeeze
from outboard.work.steps import Step

STALL_SECONDS = 600.0
"""The queue that a stalled member is taken to have."""

_LATE = 1.3
_PROBE_SECONDS = 0.005
_PROBE_BYTES = (16 * KIB, 128 * KIB)
_PROBE_PAUSE = (0.25, 30.0)
"""Between these, probes pause for an eighth of the time since the link last changed."""

_SURVEY_PAUSES = (0.02, 0.05, 0.02, 0.1, 0.02, 0.15, 0.02, 0.2, 0.02)
"""Between the steps of a survey. Each probe takes two: noise, and then a small message."""

_AGREEMENT = 1.2


class Gauge:
    def __init__(self, member: MemberView) -> None:
        self.member = member
        self.link = Link(member.remote)
        self._booked: deque[tuple[Step, float]] = deque()
        self._total = self._since = 0.0
        self._supplied_at = 0.0
        self._probed_at = -math.inf
        self._scratch_session = 0
        """The session that still holds the last probe's buffer."""
        self._watched_from = math.inf
        self._pauses = deque(_SURVEY_PAUSES if member.remote else ())
        self._survey_at = 0.0
        self._surveyed = (0.0, 0.0, 0.0)
        self._used = False

    @cached_property
    def device(self) -> Device:
        assert self.member.description is not None
        return Device.described(self.member.name, self.member.description)

    def reset(self) -> None:
        """The pool has changed, so what was booked may never run, and the device may be another."""
        self._booked.clear()
        self._total = self._supplied_at = 0.0
        self.__dict__.pop("device", None)

    def book(self, launch: Step, seconds: float, now: float) -> None:
        if not self._booked:
            self._since = max(now, self._supplied_at)
        self._supplied_at, self._used = 0.0, True
        self._booked.append((launch, seconds))
        self._total += seconds
        self.link.late_at = self._since + _LATE * self._total

    def supplying(self, seconds: float, now: float) -> None:
        """Bytes that no launch waits for will hold the link this long."""
        self._supplied_at = max(self._supplied_at, now) + seconds

    def stalled(self, now: float) -> None:
        """It has work that is no longer waited for. It is avoided until it has done that."""
        self._supplied_at = now + STALL_SECONDS

    def queue(self, now: float) -> float:
        """Seconds until it has done what it was given. What is overdue may take as long again."""
        booked = self._booked
        while booked and booked[0][0].ended:
            self._total -= booked.popleft()[1]
            self._since = now
        if booked:
            first = booked[0][1]
            return self._total - first + abs(self._since + first - now)
        if self._supplied_at and self.member.idle:
            self._supplied_at = 0.0
        return abs(self._supplied_at - now) if self._supplied_at else 0.0

    def survey(self, requests: list[Request], now: float) -> float:
        """Probe a new server until two probes agree. Returns when to go on.

        Both machines are busy as a session starts, which spoils the first measurements.
        """
        member, link = self.member, self.link
        if self._used or not self._pauses or not member.ready:
            return math.inf
        if now < self._survey_at:
            return self._survey_at
        asked = len(requests)
        if self._scratch_session == member.sessions:
            if member.idle:
                self._ping(requests)
        elif member.idle:
            before, self._surveyed = self._surveyed, (link.up, link.down, link.round_trip)
            agreed = all(
                new < _AGREEMENT * old < _AGREEMENT**2 * new
                for old, new in zip(before, self._surveyed, strict=True)
            )
            if agreed and link.measured:
                self._pauses.clear()
                return math.inf
            self._send_noise(requests, now)
        self._survey_at = now + (
            self._pauses.popleft() if len(requests) > asked else _SURVEY_PAUSES[0]
        )
        return self._survey_at

    def probe(self, requests: list[Request], now: float, least_pause: float) -> None:
        """Measure an unused link, if that is due."""
        link = self.link
        if self.queue(now):
            return
        if self._scratch_session == self.member.sessions:
            self._ping(requests)
            return
        self._watched_from = min(self._watched_from, now)
        steady = now - max(link.changed_at, self._watched_from)
        pause = min(max(steady / 8, _PROBE_PAUSE[0], 2 * self._probe_seconds), _PROBE_PAUSE[1])
        if now >= max(self._probed_at, link.used_at) + max(pause, least_pause):
            self._send_noise(requests, now)

    def _ping(self, requests: list[Request]) -> None:
        """A small message by itself shows the link's delay, without which its rate is unclear."""
        self._scratch_session = 0
        requests.append(Probe(self.member.index, 0))

    def _send_noise(self, requests: list[Request], now: float) -> None:
        """There and back."""
        member, link, size = self.member, self.link, self.probe_bytes
        self._probed_at, self._scratch_session = now, member.sessions
        link.carry(Squeeze(), Squeeze())
        requests.append(Probe(member.index, size))
        self.supplying(self._probe_seconds, now)

    @property
    def _probe_seconds(self) -> float:
        link = self.link
        return self.probe_bytes * (link.up_seconds() + link.down_seconds()) + link.round_trip

    @property
    def probe_bytes(self) -> int:
        link = self.link
        size = min(link.up, link.down) * _PROBE_SECONDS * link.measured
        return int(min(max(size, _PROBE_BYTES[0]), _PROBE_BYTES[1]))
