"""The engine's side of the conversation with one member."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any, Literal

from outboard.coherence.blob import Blob, SharedBlob, copy_of
from outboard.coherence.buffer import Buffer, Piece
from outboard.config.limits import INLINE_BYTES, WINDOW_BYTES, WINDOW_MESSAGES
from outboard.protocol import messages as m
from outboard.protocol.arena import Arena
from outboard.protocol.frames import Frame

if TYPE_CHECKING:
    from outboard.engine.task import Run

Slice = tuple[Blob, int, int]
"""A blob, an offset in it, and a size."""

_FRAME_MESSAGES = 128
_RUNS = (m.Launch, m.Copy, m.Fill)


class Upload:
    """A Write whose bytes may still be on their way from another member."""

    __slots__ = ("buffer", "region", "size", "slices")

    def __init__(self, buffer: Buffer, region: m.Region, slices: list[Slice], size: int) -> None:
        self.buffer = buffer
        self.region = region
        self.slices = slices
        self.size = size


class Member:
    """Commands wait in `outbox`, each beside what its reply will concern, until `frames`."""

    def __init__(self, index: int, name: str, remote: bool, arena: Arena) -> None:
        self.index = index
        self.name = name
        self.remote = remote
        self.bit = 1 << index
        self.alone: list[Piece] = [(self.bit, None, 0)]
        """The pieces of a buffer that this member holds whole, and nobody else."""
        self.state: Literal["joining", "ready", "gone"] = "joining"
        self.description: m.Description | None = None
        self.link = m.Link(0, 0, 0, 0, 0, 0, 0)
        self.sessions = 0
        self.uploaded = self.downloaded = 0
        self._arena = arena
        self.reset()

    def reset(self) -> None:
        """Begin a new session, in which the member holds nothing."""
        self.sessions += 1
        self.allocated = 0
        self.outbox: deque[tuple[Any, Any]] = deque()
        self.bulky = False
        """Whether the outbox holds a transfer that should not wait for a batch to fill."""
        self.running: deque[tuple[int, Run | None]] = deque()
        self.downloads: deque[tuple[int, Blob]] = deque()
        self.building: deque[int] = deque()
        """The programs that it has been asked for and has not answered, oldest first."""
        self.probe: Blob | None = None
        """A download that only measures the link, so that nothing is lost with it."""
        self.sent = self.done = 0
        self._lent: deque[tuple[int, Blob, int]] = deque()
        self._lent_bytes = 0

    def limit(self, name: str) -> int:
        assert self.description is not None
        value = self.description.info[name]
        assert isinstance(value, int)
        return value

    @property
    def idle(self) -> bool:
        return self.sent == self.done and not self.outbox

    @property
    def in_flight(self) -> int:
        """Bytes of the payloads and rooms that have been sent."""
        return self._lent_bytes

    @property
    def queued(self) -> int:
        """Bytes of the transfers that have not."""
        uploads = [message.size for message, _ in self.outbox if type(message) is Upload]
        reads = [subject[1].size for message, subject in self.outbox if type(message) is m.Read]
        return int(sum(uploads + reads))

    def frames(self) -> list[Frame]:
        """All that can be sent now: up to the window, or to bytes that have yet to arrive."""
        frames: list[Frame] = []
        batch: list[m.Command] = []
        outbox = self.outbox
        self.bulky = False
        while outbox and self.sent - self.done < WINDOW_MESSAGES:
            message, subject = outbox[0]
            kind = type(message)
            bulk = None
            if kind in _RUNS:
                self.running.append((self.sent + 1, subject))
            elif self._lent_bytes >= WINDOW_BYTES:
                break
            elif kind is Upload:
                source = self._source(message)
                if source is None:
                    break
                buffer, region = message.buffer, message.region
                self.uploaded += message.size
                if isinstance(source, bytes):
                    message = m.Write(buffer.id, region, source)
                else:
                    bulk = (*source, message.size, 0, _key(buffer, region), buffer.element)
                    message = m.Write(buffer.id, region, None)
            elif kind is m.Read:
                buffer, blob = subject
                self.downloads.append((self.sent + 1, blob))
                self.downloaded += blob.size
                if blob.size > INLINE_BYTES:
                    bulk = (blob, 0, 0, blob.size, _key(buffer, message.region), buffer.element)
            elif kind is m.Build and message.recipe is None:
                bulk = (subject, 0, subject.size, 0, 0, 0)
            outbox.popleft()
            batch.append(message)
            self.sent += 1
            if bulk:
                frames.append(self._lend(batch, *bulk))
                batch = []
            elif len(batch) == _FRAME_MESSAGES:
                frames.append(Frame(m.encode(batch), count=self.sent))
                batch = []
        if batch:
            frames.append(Frame(m.encode(batch), 0, 0, 0, self.sent))
        return frames

    def _source(self, upload: Upload) -> bytes | tuple[Blob, int] | None:
        """An upload's bytes, or where they lie in shared memory; None if they are not all here."""
        parts = []
        for blob, offset, size in upload.slices:
            if blob.waiters is not None:
                return None
            if size == upload.size > INLINE_BYTES and isinstance(blob, SharedBlob):
                return blob, offset
            parts.append(blob.slice(offset, size))
        data = b"".join(parts)
        return data if upload.size <= INLINE_BYTES else (copy_of(data, self._arena), 0)

    def _lend(
        self,
        batch: list[m.Command],
        blob: Blob,
        offset: int,
        payload: int,
        room: int,
        key: int,
        element: int,
    ) -> Frame:
        assert isinstance(blob, SharedBlob)
        self._lent.append((self.sent, blob, payload + room))
        self._lent_bytes += payload + room
        return Frame(m.encode(batch), blob.at + offset, payload, room, self.sent, key, element)

    def fill(self, data: bytes | None, frame: Frame) -> Blob:
        """Take the answer to the oldest Read, which may only be the size that was asked for."""
        if not self.downloads:
            raise m.ProtocolError("it sent data that nobody asked for")
        _, blob = self.downloads[0]
        if isinstance(blob, SharedBlob):
            fits = data is None and (frame.at, frame.payload) == (blob.at, blob.size)
        else:
            fits = data is not None and len(data) == blob.size
        if not fits:
            raise m.ProtocolError("it answered a read with the wrong number of bytes")
        if data is not None:
            blob.data = data
        self.downloads.popleft()
        return blob

    def acknowledge(self, done: m.Done) -> None:
        runs = len(done.nanoseconds)
        running = self.running
        if not (
            self.done <= done.count <= self.sent
            and runs <= len(running)
            and (runs == len(running) or running[runs][0] > done.count)
            and not (self.downloads and self.downloads[0][0] <= done.count)
        ):
            raise m.ProtocolError("it miscounted its commands")
        self.done = done.count
        while self._lent and self._lent[0][0] <= done.count:
            self._lent_bytes -= self._lent.popleft()[2]

    def outstanding(self) -> tuple[list[Run], list[Blob]]:
        """The runs and downloads that it still owes, whether sent or not."""
        runs = [run for _, run in self.running if run]
        runs += [run for message, run in self.outbox if run and type(message) in _RUNS]
        blobs = [subject[1] for message, subject in self.outbox if type(message) is m.Read]
        blobs = [blob for _, blob in self.downloads] + blobs
        return runs, [blob for blob in blobs if blob is not self.probe]

    def disown(self, task: object) -> None:
        """Let a task's runs go on, with nobody waiting for them."""
        for queue in (self.running, self.outbox):
            for index, (first, run) in enumerate(list(queue)):
                if getattr(run, "task", None) is task:
                    queue[index] = (first, None)

    def withdraw(self) -> None:
        """Take back every unsent command that moves or changes bytes."""
        moving = (*_RUNS, Upload, m.Read)
        self.outbox = deque(item for item in self.outbox if type(item[0]) not in moving)


def _key(buffer: Buffer, region: m.Region) -> int:
    return (buffer.key << 40 ^ region[0]) % (1 << 64)
