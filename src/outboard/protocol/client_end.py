"""The courier's end of a pipe. The driver owns the shared memory, and lends payloads and rooms."""

from collections import OrderedDict, deque

from outboard.config.limits import COPIES_BYTES, IDLE_HEARTBEAT, KIB, MIB
from outboard.protocol import greeting
from outboard.protocol.arena import Arena
from outboard.protocol.coding import Index
from outboard.protocol.end import Clock, End, raw
from outboard.protocol.frames import Frame
from outboard.protocol.messages import Link, ProtocolError, encode
from outboard.protocol.records import (
    ANSWERS,
    CloseRecord,
    DataRecord,
    Hello,
    Miss,
    Payload,
    Refusal,
    Resend,
    Welcome,
)

_NOTICE_BYTES = 32 * KIB
_NOTICE_SECONDS = 0.1


class Refused(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.cause = refusal.cause
        self.referral = refusal.referral


class ClientEnd(End):
    """Begin each connection by writing `hello`. `received` raises Refused if the server does.

    Among the replies that `received` returns are `Link` notices.
    """

    def __init__(self, arena: Arena, clock: Clock, session: bytes, copies: int, index: Index):
        self._copies = min(copies, COPIES_BYTES)
        super().__init__(arena, clock, self._copies, index)
        self.known = False
        """Whether a server has ever welcomed this session."""
        self._session = session
        self._attempts = 0
        self._answer: greeting.Reader[Welcome | Refusal] | None = None
        self._greeted = self._asked = self.heard
        self._rooms: deque[Frame] = deque()
        self._guesses: OrderedDict[bytes, Frame] = OrderedDict()
        self._resends_allowed = 0
        self._notice_bytes, self._notice_time = 0, 0.0

    @property
    def silence(self) -> float:
        """How long the server has owed a sign of life."""
        return self._clock() - self._asked if self._asked > self.heard else 0.0

    def hello(self, secret: bytes, round_trip: float, device: int = 0) -> bytes:
        self._attempts += 1
        self._answer = greeting.Reader(ANSWERS, MIB)
        self._greeted = self._clock()
        self._greeted_in(round_trip)
        self.expect()
        state = self._session, self._attempts, self.known, self.inbox.total, self._copies
        return greeting.pack(Hello(secret, *state, round_trip, device))

    def expect(self) -> None:
        """Count silence from now, unless it is already being counted."""
        if self._asked <= self.heard:
            self._asked = max(self._clock(), self.heard + 1e-6)

    def link(self) -> Link:
        totals = self.outbox.written, self.inbox.total, self.plain_sent, self.plain_received
        return Link(self.rate, self.meter.rate, self.round_trip, *totals)

    def send(self, frame: Frame) -> None:
        self.issued = frame.count
        if frame.room:
            self._rooms.append(frame)
        End.send(self, frame)

    def close(self, record: CloseRecord) -> None:
        self.waiting.clear()  # Nobody is left to want their results.
        super().close(record)

    def output(self) -> bytes | memoryview | None:
        # Only on the first connection is it certain where the stream begins.
        return None if self._answer and self._attempts > 1 else End.output(self)

    def space(self) -> memoryview:
        return self._answer.space() if self._answer else self.inbox.space

    def received(self, count: int) -> list[Frame]:
        if not self._answer:
            frames = End.received(self, count)
            moved = self.plain_sent + self.plain_received
            stale = moved >= self._notice_bytes or self.heard >= self._notice_time
            return (
                [self._notice(moved), *frames] if self._reviewed or (stale and frames) else frames
            )
        answer = self._answer.received(count)
        if isinstance(answer, Refusal):
            raise Refused(answer)
        if answer:
            self._answer, self.known, self.heard = None, True, self._clock()
            self._asked = self.heard
            self._greeted_in(min(self._greeting_trip, self.heard - self._greeted))
            if self._attempts > 1:
                self._resume(answer.received)
        return []

    def tick(self) -> None:
        super().tick()
        now = self._clock()
        if self.issued > self.done:
            self.expect()  # A server that has work sends heartbeats unasked.
        elif now - self.heard > IDLE_HEARTBEAT and self._asked <= self.heard:
            self.report_due = True
            self.expect()
        # A long download must not look like a client that has gone.
        self.report_due |= now - self._spoke > IDLE_HEARTBEAT

    def _notice(self, moved: int) -> Frame:
        """Comes ahead of replies, so that the totals are fresh when a program has its result."""
        self._reviewed = False
        self._notice_bytes, self._notice_time = moved + _NOTICE_BYTES, self.heard + _NOTICE_SECONDS
        return Frame(encode([self.link()]))

    def _news_matters(self) -> bool:
        """It only changes how downloads are coded, so it can go with the frame that asks."""
        return bool(self.waiting or self._rooms)

    def _place_for(self, record: DataRecord | Resend, payload: Payload) -> int:
        asked = isinstance(record, DataRecord) and self._rooms and not payload.digest
        if not asked or self._rooms[0].room != payload.size:
            raise ProtocolError("it sent bytes that were not asked for")
        return self._rooms[0].at

    def _deliver(self, record: DataRecord) -> None:
        if payload := record.payload:
            self._unpack(payload)
            frame = Frame(record.body, self._rooms.popleft().at, payload.size, 0, record.count)
        else:
            frame = Frame(record.body, 0, 0, 0, record.count)
        if record.count > self.done:
            self.done = record.count
            # The driver is about to reuse these places.
            if self._rooms and self._rooms[0].count <= self.done:
                raise ProtocolError("it finished a read without answering it")
            guesses = self._guesses
            while guesses and next(iter(guesses.values())).count <= self.done:
                guesses.popitem(last=False)
        self._arrived.append(frame)

    def _payload_sent(self, frame: Frame, payload: Payload) -> None:
        if payload.digest:
            self._guesses[payload.digest] = frame
            self._guesses.move_to_end(payload.digest)
            self._resends_allowed += 1

    def _cache_missed(self, record: Miss | Resend) -> None:
        if (
            not isinstance(record, Miss)
            or record.digest not in self._guesses
            or not self._resends_allowed
        ):
            raise ProtocolError("it asked for content that was not offered")
        self._resends_allowed -= 1
        frame = self._guesses[record.digest]
        data = self.arena.slice(frame.at, frame.payload)
        payload = self.encoder.standalone(data, frame.element, self._coding_rate, cache=True)
        self._put(Resend(0, 0.0, payload), data if raw(payload) else None)
