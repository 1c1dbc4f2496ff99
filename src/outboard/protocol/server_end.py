"""A server's end of a pipe. It owns the shared memory, and lends payloads and rooms to a worker."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Protocol

from outboard.config import limits
from outboard.protocol import greeting
from outboard.protocol.arena import Arena
from outboard.protocol.end import Clock, End
from outboard.protocol.frames import TAKE_OVER, Frame
from outboard.protocol.messages import ProtocolError
from outboard.protocol.records import DataRecord, Hello, Miss, Payload, Resend, Welcome

_HEARTBEAT_SECONDS = 0.2
"""A server that has work, or is being sent bytes, is not quiet for longer."""

_WARM_BYTES = 16 * limits.MIB


class Content(Protocol):
    """Payloads by digest."""

    def load(self, digest: bytes, target: memoryview) -> bool:
        """Fill `target`, and say whether it now holds exactly that content."""

    def add(self, data: bytes) -> None: ...


class _Answer(NamedTuple):
    """A filled room."""

    position: int
    """In the stream. Its acknowledgement frees the room."""
    frame: Frame


class ServerEnd(End):
    """Begin each connection by writing `welcome`."""

    def __init__(self, arena: Arena, clock: Clock, copies: int, content: Content) -> None:
        super().__init__(arena, clock, copies, None)
        self.worker_ready = False
        self.on_memory_wanted: Callable[[], None] = lambda: None
        """Called when the worker asks for memory to be freed, with a frame that has a room."""
        self.on_standby: Callable[[int], None] = lambda _: None
        """Called with a frame's `standby`. For `TAKE_OVER`, it sets `arena` to the new worker's."""
        self._content = content
        self._lent_bytes = 0
        self._commands: deque[Frame] = deque()
        """Frames that no Done covers yet."""
        self._rooms: deque[Frame] = deque()
        self._answers: deque[_Answer] = deque()
        self._held: deque[Frame] = deque()
        self._holes: deque[Frame] = deque()
        """Frames whose content is missing. They and all after them are held back."""

    def welcome(self, hello: Hello) -> bytes:
        self._greeted_in(hello.round_trip)
        self._resume(hello.received)
        return greeting.pack(Welcome(self.inbox.total))

    def send(self, frame: Frame) -> None:
        if frame.room:
            self.on_memory_wanted()
            return
        self.worker_ready = True
        if frame.payload:
            # A worker runs its client's code, so its word on where the bytes lie is not taken.
            if not self._rooms or self._rooms[0].room != frame.payload:
                raise ProtocolError("the worker sent bytes that were not asked for")
            room = self._rooms.popleft()
            frame = Frame(frame.body, room.at, room.room, 0, frame.count, room.key, room.element)
        if frame.count > self.done:
            self.done = frame.count
            commands = self._commands
            while commands and commands[0].count <= frame.count:
                command = commands.popleft()
                self._lent_bytes -= len(command.body)
                if command.payload:
                    self._give(command.at, command.payload)
        End.send(self, frame)

    def received(self, count: int) -> list[Frame]:
        frames = End.received(self, count)
        if self.heard - self._spoke > _HEARTBEAT_SECONDS:
            self.report_due = True
        return frames

    def tick(self) -> None:
        super().tick()
        quiet = self._clock() - self._spoke
        self.report_due |= self.issued > self.done and quiet > _HEARTBEAT_SECONDS
        if quiet > 1:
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
        frames = len(self._commands) + len(self._rooms) + len(self._answers) + len(self._held)
        if self._lent_bytes > limits.LENT_BYTES or frames > limits.LENT_FRAMES:
            raise ProtocolError("the client is past the limit on outstanding work")

    def _give(self, at: int, size: int) -> None:
        self._lent_bytes -= size
        self.arena.give(at, size)

    def _reclaim(self) -> None:
        while self._answers and self._answers[0].position <= self.outbox.acknowledged:
            frame = self._answers.popleft().frame
            self._give(frame.at, frame.payload)

    def _news_matters(self) -> bool:
        return True

    def _place_for(self, record: DataRecord | Resend, payload: Payload) -> int:
        if isinstance(record, DataRecord):
            if record.room:
                raise ProtocolError("a frame has both a payload and a room")
            return self._take(payload.size)
        if not self._holes or self._holes[0].payload != payload.size or payload.digest:
            raise ProtocolError("content was sent again that was not missing")
        return self._holes[0].at

    def _deliver(self, record: DataRecord) -> None:
        body, payload = record.body, record.payload
        if record.standby:
            self._order_standby(record)
        self._lend(len(body))
        if payload:
            frame = Frame(body, self._place, payload.size, 0, record.count)
            self._complete(frame, payload)
        elif record.room:
            at = self._take(record.room)
            frame = Frame(body, at, 0, record.room, record.count, record.key, record.element)
            self._rooms.append(frame)
        else:
            frame = Frame(body, 0, 0, 0, record.count, standby=record.standby)
        if self._holes:
            self._held.append(frame)
        else:
            self._issue(frame)

    def _order_standby(self, record: DataRecord) -> None:
        if record.standby == TAKE_OVER:
            self._reclaim()
            if self.arena.taken:
                raise ProtocolError("a worker was to be replaced while it held shared memory")
            self._arrived.clear()
        self.on_standby(record.standby)

    def _issue(self, frame: Frame) -> None:
        self.issued = frame.count
        self._commands.append(frame)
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
        self._answers.append(_Answer(self.outbox.total, frame))

    def _cache_missed(self, record: Miss | Resend) -> None:
        if isinstance(record, Miss):
            raise ProtocolError("a client has no content cache to miss")
        self._complete(self._holes.popleft(), record.payload)
        while self._held and not (self._holes and self._held[0] is self._holes[0]):
            self._issue(self._held.popleft())
