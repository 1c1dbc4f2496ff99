"""One end of a pipe, with no I/O: frames in and bytes out, bytes in and frames out.

`ClientEnd` and `ServerEnd` add what differs: who owns the shared memory, and who greets.
"""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

from outboard.config.limits import KIB, MESSAGE_BYTES, MIB
from outboard.protocol.arena import Arena
from outboard.protocol.codecs import installed
from outboard.protocol.coding import Decoder, Encoder, Index
from outboard.protocol.frames import Frame
from outboard.protocol.messages import ProtocolError
from outboard.protocol.meter import Meter
from outboard.protocol.records import (
    AnyRecord,
    CloseRecord,
    DataRecord,
    Miss,
    Payload,
    Report,
    Resend,
)
from outboard.protocol.stream import Inbox, Outbox

Clock = Callable[[], float]

_GUESS_BYTES = 64 * KIB  # Until there is evidence, a link is taken to move this in a round trip.
_ACKNOWLEDGE_BYTES = 8 * MIB
_TOGETHER_BYTES = KIB
NEAR_SECONDS = 300e-6
_NEWS_SECONDS = 200e-6
_PROBE_SECONDS = (2.0, 60.0)
_WITH_PAYLOAD = (DataRecord, Resend)


class End(ABC):
    """Call `send` with each frame, and write what `output` gives, reporting it to `wrote`.

    Put arriving bytes into `space`, report them to `received`, and pass on what that returns.
    Call `tick` a few times a second. Any of these raises ProtocolError if the peer misbehaves.
    `output` has nothing unless `outbox.unwritten`, `waiting`, `report_due` or `has_news` is set.
    """

    def __init__(self, arena: Arena, clock: Clock, copies: int, index: Index | None) -> None:
        self.arena = arena
        self.outbox = Outbox()
        self.inbox = Inbox()
        self.encoder = Encoder(copies, clock, index)
        self.meter = Meter()
        self.rate = 0.0
        """How fast the peer says this end's bytes arrive, or 0."""
        self.peer_close: CloseRecord | None = None
        """Set when the peer has ended the session."""
        self.heard = self._spoke = clock()
        self.issued = self.done = 0
        """Commands that have entered the pipe, and that the worker has finished."""
        self.plain_sent = self.plain_received = 0
        self._clock = clock
        self._decoder = Decoder(copies)
        self.waiting: deque[Frame | CloseRecord] = deque()
        self._waiting_bytes = 0
        self._arrived: list[Frame] = []
        self._place = 0
        self._told = 0
        self._told_rate = 0.0
        self._told_loaded = True
        self._peer_lag = self._told_lag = math.inf
        self._greeting_trip = math.inf
        self._best_rate = 0.0
        self._coding_rate = float(KIB)
        """The speed to code for."""
        self._probe_at = self._probe_pause = _PROBE_SECONDS[0]
        self._reviewed = False  # Whether there is a new view of the link.
        self.has_news = False  # Whether there is something for the peer that can wait.
        self.report_due = True  # A small first record gives the peer its lag.

    @property
    def round_trip(self) -> float:
        measured = self.meter.lag + self._peer_lag
        return max(1e-6, measured if measured < math.inf else self._greeting_trip)

    @property
    def backlog(self) -> int:
        return self._waiting_bytes + self.outbox.total - self.outbox.acknowledged

    def send(self, frame: Frame) -> None:
        self.waiting.append(frame)
        self._waiting_bytes += len(frame.body) + 256

    def close(self, record: CloseRecord) -> None:
        """End the session, after the frames already sent."""
        self.waiting.append(record)

    def output(self) -> bytes | memoryview | None:
        """The next bytes to write. A frame is coded only now, for the link as it now is."""
        outbox = self.outbox
        if not outbox.unwritten:
            news = self.has_news or self._told_loaded != self.encoder.codecs.loaded
            if self.report_due or (news and self._news_matters()):
                self._report()
            elif not self.waiting:
                return None
            elif isinstance(item := self.waiting.popleft(), Frame):
                self._put_frame(item)
                if self.waiting:
                    self._put_small_frames()
            else:
                self._put(item)
        return outbox.unwritten[0]

    def wrote(self, count: int) -> None:
        self.outbox.wrote(count)

    def space(self) -> memoryview:
        return self.inbox.space

    def received(self, count: int) -> list[Frame]:
        inbox, before, self.heard = self.inbox, self.heard, self._clock()
        if inbox.midway:
            self.meter.continued(self.heard - before)
        inbox.received(count, self._begin, self._finish)
        if inbox.total - self._told > _ACKNOWLEDGE_BYTES:
            self.report_due = True
        arrived, self._arrived = self._arrived, []
        return arrived

    def tick(self) -> None:
        """After a bad spell nothing may be sent, so a little padding finds out when it is over."""
        now = self._clock()
        self._choose_rate()
        self.has_news |= self._told_loaded != self.encoder.codecs.loaded
        if now > self._probe_at and 3 * self.rate < self._best_rate and not self.outbox.unwritten:
            self._probe_pause = min(2 * self._probe_pause, _PROBE_SECONDS[1])
            self._probe_at = now + self._probe_pause
            self._report(int(min(max(self.rate * 0.05, 8 * KIB), 64 * KIB)))

    def _resume(self, position: int) -> None:
        if self.inbox.total:
            self.meter.resumed(self._clock())
        self.outbox.rewind(position)
        self.heard = self._clock()

    def _put(self, record: AnyRecord, bulk: memoryview | None = None) -> None:
        record.acknowledged = self._told = self.inbox.total
        record.stamp = self._spoke = self._clock()
        self.outbox.put(record, bulk)

    def _report(self, padding: int = 0) -> None:
        self.report_due = self.has_news = False
        self._told_rate, self._told_lag = self.meter.rate, self.meter.lag
        lag = self.meter.lag if self.meter.lag < math.inf else None
        self._told_loaded = self.encoder.codecs.loaded
        codecs = self._told_loaded, self._told_loaded and installed("pcodec")
        self._put(Report(0, 0.0, self.meter.rate, lag, bytes(padding), *codecs))

    def _put_frame(self, frame: Frame) -> None:
        body, size, count = frame.body, frame.payload, frame.count
        length, rate = len(body), self._coding_rate
        self._waiting_bytes -= length + 256
        self.plain_sent += length + size
        body, deflated = self.encoder.body(body, rate)
        if size:
            if size > MESSAGE_BYTES:
                raise ProtocolError("a payload is past the limit on message size")
            data = self.arena.slice(frame.at, size)
            payload = self.encoder.payload(data, frame.key, frame.element, rate)
            self._put(
                DataRecord(0, 0.0, body, count, deflated, payload), data if raw(payload) else None
            )
            self._payload_sent(frame, payload)
        elif frame.room:
            room = frame.room, frame.key, frame.element
            self._put(DataRecord(0, 0.0, body, count, deflated, None, *room))
        else:
            self._put(DataRecord(0, 0.0, body, count, deflated, standby=frame.standby))

    def _put_small_frames(self) -> None:
        """Let the small frames that wait share one write, and one wake-up at the other end."""
        outbox, waiting = self.outbox, self.waiting
        while waiting and isinstance(frame := waiting[0], Frame) and not frame.payload:
            if outbox.total - outbox.written + len(frame.body) > _TOGETHER_BYTES:
                break
            waiting.popleft()
            self._put_frame(frame)
            outbox.join()

    def _begin(self, record: AnyRecord) -> memoryview | None:
        if isinstance(record, _WITH_PAYLOAD) and (payload := record.payload):
            self._place = self._place_for(record, payload)
            if raw(payload):
                return self.arena.slice(self._place, payload.size)
        return None

    def _finish(self, record: AnyRecord, size: int) -> None:
        now, meter = self.heard, self.meter
        self.outbox.acknowledge(record.acknowledged)
        if meter.arrived(record.stamp, size, now):
            changed = not 0.8 < self._told_rate / meter.rate < 1.25
            self.report_due |= changed
            self._reviewed |= changed
        elif (gain := self._told_lag - meter.lag) > _NEWS_SECONDS and gain > self.round_trip / 10:
            self.has_news = self._reviewed = True
            self._choose_rate()
        if isinstance(record, DataRecord):
            if record.deflated:
                record.body = self._decoder.body(record.body)
            elif len(record.body) > MESSAGE_BYTES:
                raise ProtocolError("a frame is past the limit on message size")
            self.plain_received += len(record.body)
            self._deliver(record)
        elif isinstance(record, Report):
            self._take_report(record, now)
        elif isinstance(record, CloseRecord):
            self.peer_close = record
        else:
            self._cache_missed(record)

    def _unpack(self, payload: Payload) -> bytes | None:
        copy = self._decoder.payload(payload, self.arena.slice(self._place, payload.size))
        self.plain_received += payload.size
        self.encoder.codecs.wanted |= payload.planes is not None
        self.meter.decoded(self._clock() - self.heard)
        return copy

    def _take_report(self, report: Report, now: float) -> None:
        self._reviewed = True
        self.encoder.codecs.peer_loaded = report.filters_loaded
        self.encoder.codecs.peer_has_pcodec = report.has_pcodec
        if report.lag is not None:
            self._peer_lag = report.lag
        if report.rate:
            if not 0.5 < self.rate / report.rate < 2:
                self._probe_pause = _PROBE_SECONDS[0]
                self._probe_at = now + self._probe_pause
            self.rate = report.rate
            self._best_rate = max(self._best_rate, report.rate)
        self._choose_rate()

    def _greeted_in(self, round_trip: float) -> None:
        self._greeting_trip = max(round_trip, 1e-6)
        self._choose_rate()

    def _choose_rate(self) -> None:
        if not self.rate:
            self._coding_rate = max(KIB, _GUESS_BYTES / min(self.round_trip, self._greeting_trip))
        elif self.round_trip < NEAR_SECONDS:
            # So near, a dip means busy cores and not a fading radio. Coding would only deepen it.
            self._coding_rate = self._best_rate
        else:
            self._coding_rate = self.rate

    @abstractmethod
    def _news_matters(self) -> bool:
        """Whether a shorter lag, or filters that have loaded, are worth a report now."""

    @abstractmethod
    def _place_for(self, record: DataRecord | Resend, payload: Payload) -> int:
        """Where in shared memory an arriving payload belongs."""

    @abstractmethod
    def _deliver(self, record: DataRecord) -> None:
        """Turn a whole record into a frame in `_arrived`."""

    @abstractmethod
    def _payload_sent(self, frame: Frame, payload: Payload) -> None:
        """A frame's payload has entered the outbox."""

    @abstractmethod
    def _cache_missed(self, record: Miss | Resend) -> None:
        """Deal with a wrong guess about the content cache."""


def raw(payload: Payload) -> bool:
    return payload.planes is None and payload.digest is None
