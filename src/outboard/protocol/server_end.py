"""A server's end of a pipe. It owns the shared memory, and lends payloads and rooms to a worker."""

from collections import deque
from typing import Protocol

from outboard.config import limits
from outboard.protocol import greeting
from outboard.protocol.arena import Arena
from outboard.protocol.end import Clock, End
from outboard.protocol.frames import Frame
from outboard.protocol.messages import ProtocolError
from outboard.protocol.records import Data, Hello, Miss, Payload, Resend, Welcome

_ANSWER_SECONDS = 0.2  # Less than a client's heartbeat, so that each is answered.
_WARM_BYTES = 16 * limits.MIB


class Content(Protocol):
    """Payloads by digest."""

    def load(self, digest: bytes, target: memoryview) -> bool:
        """Fill `target`, and say whether it now holds exactly that content."""

    def add(self, data: bytes) -> None: ...


class ServerEnd(End):
    """Begin each connection by writing `welcome`."""

    def __init__(self, arena: Arena, clock: Clock, copies: int, content: Content) -> None:
        super().__init__(arena, clock, copies, None)
        self._content = content
        self._lent_bytes = 0
        self._commands: deque[tuple[int, int, int, int]] = deque()
        """Frames that no Done covers yet: count, body size, and their payload's place and size."""
        self._rooms: deque[Frame] = deque()
        self._answers: deque[tuple[int, Frame]] = deque()
        """Filled rooms, each with the position in the stream whose acknowledgement frees it."""
        self._held: deque[Frame] = deque()
        self._holes: deque[Frame] = deque()
        """Frames whose content is missing. They and all after them are held back."""

    def welcome(self, hello: Hello) -> bytes:
        self._greeting_trip = max(hello.round_trip, 1e-6)
        self._resume(hello.received)
        return greeting.pack(Welcome(self.inbox.total))

    def send(self, frame: Frame) -> None:
        if frame.payload:
            # A worker runs its client's code, so its word on where the bytes lie is not taken.
            if not self._rooms or self._rooms[0].room != frame.payload:
                raise ProtocolError("the worker sent bytes that were not asked for")
            room = self._rooms.popleft()
            frame = Frame(frame.body, room.at, room.room, 0, frame.count, room.key, room.element)
        if frame.count > self.done:
            self.done = frame.count
            commands = self._commands
            while commands and commands[0][0] <= frame.count:
                _, body, at, size = commands.popleft()
                self._lent_bytes -= body
                if size:
                    self._give(at, size)
        super().send(frame)

    def received(self, count: int) -> list[Frame]:
        frames = super().received(count)
        if self.heard - self._spoke > _ANSWER_SECONDS:
            self._report_due = True
        return frames

    def tick(self) -> None:
        super().tick()
        if self._clock() - self._spoke > 1:
            self._reclaim()
            self.arena.trim(_WARM_BYTES)

    def _take(self, size: int) -> int:
        self._reclaim()
        self._lend(size)
        try:
            return self.arena.take(size)
        except MemoryError:
            raise ProtocolError("the session is past the limit on shared memory") from None

    def _lend(self, size: int) -> None:
        self._lent_bytes += size
        frames = max(len(self._commands), len(self._rooms), len(self._answers), len(self._held))
        if self._lent_bytes > limits.LENT_BYTES or frames > limits.LENT_FRAMES:
            raise ProtocolError("the client is past the limit on outstanding work")

    def _give(self, at: int, size: int) -> None:
        self._lent_bytes -= size
        self.arena.give(at, size)

    def _reclaim(self) -> None:
        while self._answers and self._answers[0][0] <= self.outbox.acknowledged:
            _, frame = self._answers.popleft()
            self._give(frame.at, frame.payload)

    def _place_for(self, record: Data | Resend, payload: Payload) -> int:
        if isinstance(record, Data):
            if record.room:
                raise ProtocolError("a frame has both a payload and a room")
            return self._take(payload.size)
        if not self._holes or self._holes[0].payload != payload.size or payload.digest:
            raise ProtocolError("content was sent again that was not missing")
        return self._holes[0].at

    def _deliver(self, data: Data) -> None:
        body, payload = data.body, data.payload
        self._lend(len(body))
        if payload:
            frame = Frame(body, self._place, payload.size, 0, data.count)
            self._complete(frame, payload)
        elif data.room:
            at = self._take(data.room)
            frame = Frame(body, at, 0, data.room, data.count, data.key, data.element)
            self._rooms.append(frame)
        else:
            frame = Frame(body, 0, 0, 0, data.count)
        if self._holes:
            self._held.append(frame)
        else:
            self._issue(frame)

    def _issue(self, frame: Frame) -> None:
        self.issued = frame.count
        self._commands.append((frame.count, len(frame.body), frame.at, frame.payload))
        self._arrived.append(frame)

    def _complete(self, frame: Frame, payload: Payload) -> None:
        if not payload.digest:
            if (copy := self._unpack(payload)) and payload.cache:
                self._content.add(copy)
        elif self._content.load(payload.digest, self.arena.slice(frame.at, frame.payload)):
            self.plain_received += payload.size
        else:
            self._holes.append(frame)
            self._put(Miss(0, 0.0, payload.digest))

    def _payload_sent(self, frame: Frame, payload: Payload) -> None:
        self._answers.append((self.outbox.total, frame))

    def _cache_missed(self, record: Miss | Resend) -> None:
        if isinstance(record, Miss):
            raise ProtocolError("a client has no content cache to miss")
        self._complete(self._holes.popleft(), record.payload)
        while self._held and not (self._holes and self._held[0] is self._holes[0]):
            self._issue(self._held.popleft())
