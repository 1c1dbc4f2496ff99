"""The queue to one member: what has yet to be sent, and what the member still owes."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from outboard.coherence.blob import Blob, SharedBlob, copy_of
from outboard.coherence.buffer import Buffer, Piece, Span
from outboard.config.limits import INLINE_BYTES, WINDOW_BYTES, WINDOW_MESSAGES
from outboard.engine.repeats import Repeats
from outboard.engine.states import GONE, IN_SESSION, State
from outboard.engine.task import Run, Task
from outboard.protocol import messages as m
from outboard.protocol.arena import Arena
from outboard.protocol.frames import Frame

_FRAME_MESSAGES = 128


class Upload(Struct):
    """A Write whose bytes may still be on their way from another member."""

    buffer: Buffer
    region: m.Region
    spans: list[Span]
    size: int

    @property
    def waiting(self) -> bool:
        return any(span.blob.waiters is not None for span in self.spans)

    def data(self) -> bytes:
        return b"".join([span.data() for span in self.spans])


class Download(Struct):
    buffer: Buffer
    region: m.Region
    blob: Blob
    checkpoint: bool = False
    """If so, it is no part of any loop of the program's."""
    number: int = 0


class Source(Struct):
    """A command whose bytes travel as a payload."""

    message: m.Command
    blob: Blob


Item = Run | Upload | Download | Source | m.Command


class _Loan(NamedTuple):
    """Shared memory that is the member's until it has ended command `number`."""

    number: int
    blob: Blob
    size: int


class Member:
    def __init__(self, index: int, name: str, remote: bool, arena: Arena) -> None:
        self.index = index
        self.name = name
        self.remote = remote
        self.bit = 1 << index
        self.alone = Piece(self.bit)
        """Bytes that this member holds, and nobody else."""
        self.state = State.STARTING
        self.description: m.Description | None = None
        self.link = m.Link(0, 0, 0, 0, 0, 0, 0)
        self.sessions = 0
        self.refused = math.inf
        """The least memory, in all, that it has lately refused to give."""
        self.uploaded = self.downloaded = 0
        self.repeats = Repeats()
        self.delayed = 0.0
        self._arena = arena
        self.reset()

    def reset(self) -> None:
        """Begin a new session, in which the member holds nothing."""
        self.sessions += 1
        self.allocated = 0
        self.outbox: deque[Item] = deque()
        self.urgent = False
        """Whether the outbox holds something that should not wait for a flush."""
        self.running: deque[Run] = deque()
        self.downloads: deque[Download] = deque()
        self.building: deque[int] = deque()
        """The programs that it has been asked for and has not answered, oldest first."""
        self.probe: Blob | None = None
        """A download that only measures the link, so that nothing is lost with it."""
        self.sent = self.done = 0
        self.in_flight = 0
        """Bytes of the payloads and rooms that have been sent."""
        self._loans: deque[_Loan] = deque()
        self.repeats.clear()
        self.guessing = False
        """Whether it is running steps that the program has yet to issue."""
        self.pausing = False
        """Whether it should stop, since a checkpoint would make it undo them."""

    def limit(self, name: str) -> int:
        assert self.description is not None
        value = self.description.info[name]
        assert isinstance(value, int)
        return value

    @property
    def capacity(self) -> float:
        return min(self.limit("GLOBAL_MEM_SIZE"), self.refused - 1)

    @property
    def lent(self) -> list[Blob]:
        return [loan.blob for loan in self._loans]

    @property
    def ready(self) -> bool:
        return self.state in IN_SESSION

    @property
    def gone(self) -> bool:
        return self.state in GONE

    @property
    def idle(self) -> bool:
        return self.sent == self.done and not self.outbox

    @property
    def queued(self) -> int:
        """Bytes of the transfers that have not been sent."""
        uploads = sum(item.size for item in self.outbox if type(item) is Upload)
        return uploads + sum(item.blob.size for item in self.outbox if type(item) is Download)

    def post(self, command: Callable[[bytes | None], m.Command], data: bytes) -> None:
        """Queue a command that carries some bytes, to go out without waiting for a flush."""
        small = len(data) <= INLINE_BYTES
        item = command(data) if small else Source(command(None), copy_of(data, self._arena))
        self.outbox.append(item)
        self.urgent = True

    def frames(self) -> list[Frame]:
        """All that can be sent now: up to the window, or to bytes that have yet to arrive."""
        frames: list[Frame] = []
        batch: list[m.Request] = []
        outbox = self.outbox
        self.urgent = False
        while outbox and self.sent - self.done < WINDOW_MESSAGES:
            item, bulk = outbox[0], None
            if type(item) is Run:
                self.count_as_sent(item)
                batch += self._requests(item)
            elif self.in_flight >= WINDOW_BYTES or (type(item) is Upload and item.waiting):
                break
            else:
                self.count_as_sent(item)
                bulk = self._send(item, batch)  # type: ignore[arg-type]
            outbox.popleft()
            if bulk or len(batch) >= _FRAME_MESSAGES:
                frames.append(bulk or Frame(m.encode(batch), count=self.sent))
                batch = []
        if batch:
            frames.append(Frame(m.encode(batch), 0, 0, 0, self.sent))
        return frames

    def count_as_sent(self, item: Item) -> None:
        if type(item) is Run:
            item.first = self.sent + 1
            self.sent += item.count
            self.running.append(item)
            return
        self.sent += 1
        if type(item) is Download:
            item.number = self.sent
            self.downloads.append(item)
            self.downloaded += item.blob.size
        elif type(item) is Upload:
            self.uploaded += item.size

    def take_back(self, items: list[Item], count: int) -> None:
        """The first `count` commands are over, but these last ones are to run again."""
        again: list[Item] = []
        for item in items:
            if type(item) is Run and item.ended:  # Nobody waits for it any more.
                again += [Run(None, 1, 0, message) for message in item.messages()]
            else:
                again.append(item)
        self.outbox.extendleft(reversed(again))
        self.running.clear()
        self.downloads.clear()
        self.sent = self.done = count
        self.repeats.clear()

    def _requests(self, run: Run) -> list[m.Request]:
        if run.message:
            return [run.message]
        assert run.task is not None
        return self.repeats.encode(run.task.template, run.task.ids, run.task.values)

    def _send(
        self, item: Upload | Download | Source | m.Command, batch: list[m.Request]
    ) -> Frame | None:
        """Add an item to a batch. If it needs shared memory, that ends the batch in a frame."""
        if isinstance(item, Download):
            batch.append(m.Read(item.buffer.id, item.region))
            if item.blob.size > INLINE_BYTES:
                return self._lend(batch, item.blob, 0, 0, item.blob.size, item)
        elif isinstance(item, Upload):
            first = item.spans[0]
            if len(item.spans) == 1 and item.size > INLINE_BYTES and first.blob.at >= 0:
                blob, offset = first.blob, first.offset
            else:
                data = item.data()
                if item.size <= INLINE_BYTES:
                    batch.append(m.Write(item.buffer.id, item.region, data))
                    return None
                blob, offset = copy_of(data, self._arena), 0
            batch.append(m.Write(item.buffer.id, item.region, None))
            return self._lend(batch, blob, offset, item.size, 0, item)
        elif isinstance(item, Source):
            batch.append(item.message)
            return self._lend(batch, item.blob, 0, item.blob.size, 0, None)
        else:
            batch.append(item)
        return None

    def _lend(
        self,
        batch: list[m.Request],
        blob: Blob,
        offset: int,
        payload: int,
        room: int,
        transfer: Upload | Download | None,
    ) -> Frame:
        assert isinstance(blob, SharedBlob)
        self._loans.append(_Loan(self.sent, blob, payload + room))
        self.in_flight += payload + room
        key = (transfer.buffer.key << 40 ^ transfer.region[0]) % (1 << 64) if transfer else 0
        element = transfer.buffer.element if transfer else 0
        return Frame(m.encode(batch), blob.at + offset, payload, room, self.sent, key, element)

    def fill(self, data: bytes | None, frame: Frame) -> Blob:
        """Take the answer to the oldest Read, which may only be the size that was asked for."""
        if not self.downloads:
            raise m.ProtocolError("it sent data that nobody asked for")
        blob = self.downloads[0].blob
        if data is None:
            fits = isinstance(blob, SharedBlob) and (frame.at, frame.payload) == (
                blob.at,
                blob.size,
            )
        else:
            fits = len(data) == blob.size
        if not fits:
            raise m.ProtocolError("it answered a read with the wrong number of bytes")
        if data is not None:
            blob.overwrite(data)
        self.downloads.popleft()
        return blob

    def acknowledge(self, done: m.Done) -> list[tuple[Run, list[int]]]:
        """The runs that have got further, each with the times of its commands that have ended."""
        progress, timed = [], 0
        for run in self.running:
            count = min(done.count - run.first + 1, run.count) - run.ended
            if count <= 0:
                break
            progress.append((run, done.nanoseconds[timed : timed + count]))
            timed += count
        if (
            timed != len(done.nanoseconds)
            or not self.done <= done.count <= self.sent
            or (self.downloads and self.downloads[0].number <= done.count)
        ):
            raise m.ProtocolError("it miscounted its commands")
        self.done = done.count
        while self.running and self.running[0].first + self.running[0].count <= done.count + 1:
            self.running.popleft()
        while self._loans and self._loans[0].number <= done.count:
            self.in_flight -= self._loans.popleft().size
        return progress

    def _runs(self) -> list[Run]:
        return [*self.running, *[item for item in self.outbox if type(item) is Run]]

    def outstanding(self) -> tuple[list[Run], list[Blob]]:
        """The runs and downloads that it still owes, whether sent or not."""
        downloads = [*self.downloads, *[item for item in self.outbox if type(item) is Download]]
        blobs = [each.blob for each in downloads if each.blob is not self.probe]
        return [run for run in self._runs() if run.task], blobs

    def disown(self, task: Task) -> int:
        """Let a task's parts go on, with nobody waiting for them. Returns how many there are."""
        runs = [run for run in self._runs() if run.task is task]
        for run in runs:
            run.task = None
        return len(runs)

    def withdraw(self) -> None:
        """Take back every unsent command that moves or changes bytes."""
        self.outbox = deque(i for i in self.outbox if not isinstance(i, Run | Upload | Download))

    def check(self) -> None:
        assert self.done <= self.sent
        assert all(self.done < run.first + run.count <= self.sent + 1 for run in self.running)
        assert all(self.done < each.number <= self.sent for each in self.downloads)
        assert self.in_flight == sum(loan.size for loan in self._loans)
