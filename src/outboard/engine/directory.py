"""Who holds which bytes, and moving them: only those that someone lacks, and only when needed."""

from collections.abc import Sequence
from itertools import count

from blake3 import blake3

from outboard.coherence import blob as blobs
from outboard.coherence.blob import LOST, Blob, Pattern
from outboard.coherence.buffer import Buffer, Effect, Piece, Span
from outboard.coherence.lineage import Known, Lineage
from outboard.coherence.region import Region, from_intervals, intervals
from outboard.config.limits import CHUNK_BYTES, INLINE_BYTES, REGION_INTERVALS
from outboard.engine.member import Download, Member, Upload
from outboard.engine.task import Run
from outboard.protocol import messages as m
from outboard.protocol.arena import Arena

_ALONE_BYTES = CHUNK_BYTES // 4
"""A piece this large is worth a message of its own, which needs no gathering."""

_SIZES_REMEMBERED = 256
_SCRATCH = 0
"""The id of a probe's buffer, which no buffer of the program has."""


class Directory:
    """The one owner of the buffers' maps."""

    def __init__(self, members: list[Member], arena: Arena, lineage: Lineage) -> None:
        self.members = members
        self.arena = arena
        self.buffers: dict[Buffer, None] = {}
        self.live_bytes = 0
        self._lineage = lineage
        self._ids = count(1)
        self._keys: dict[int, list[int]] = {}

    # Buffers coming and going

    def add(self, buffer: Buffer) -> None:
        """A new buffer, or for a replay one that has been released."""
        if not buffer.id:
            buffer.id = next(self._ids)
            keys = self._keys.get(buffer.size)
            buffer.key = keys.pop(0) if keys else buffer.id
        self.buffers[buffer] = None
        self.live_bytes += buffer.size

    def pass_on_key(self, buffer: Buffer) -> None:
        """The next new buffer of this size will probably hold something like it."""
        if len(self._keys) > _SIZES_REMEMBERED:
            self._keys.clear()
        if buffer.size > INLINE_BYTES:
            keys = self._keys.setdefault(buffer.size, [])
            keys[:] = sorted([*keys, buffer.key])[:_SIZES_REMEMBERED]

    def remove(self, buffer: Buffer) -> None:
        self.evict(buffer)
        del self.buffers[buffer]
        self.live_bytes -= buffer.size

    def evict(self, buffer: Buffer) -> None:
        """Free a buffer everywhere, which leaves it as it was when new."""
        for member in self.members:
            if buffer.homes & member.bit:
                member.allocated -= buffer.size
                member.outbox.append(m.Free(buffer.id))
        buffer.homes = 0
        buffer.clear()

    def disown(self, member: Member) -> list[tuple[Buffer, Region]]:
        """Forget what a member holds. Returns the bytes that nobody holds now."""
        for buffer in self.buffers:
            buffer.disown(member.bit)
        return [
            (buffer, (span.start, span.end))
            for buffer in self.buffers
            for span in buffer
            if not span.piece.holders and span.piece.blob is None
        ]

    # The client's bytes

    def store(
        self, buffer: Buffer, region: Region, blob: Blob, offset: int = 0, made: Region = ()
    ) -> None:
        """Make the client's bytes the current ones."""
        buffer.written += blob.size
        if len(region) == 2:
            buffer.assign(region[0], region[1], Piece(0, blob, region[0] - offset))
        else:
            buffer.hold(region, blob, offset)
        self._lineage.note(Known(buffer, region, blob, offset, made), blob.size)
        if len(buffer.pieces) > 1:
            buffer.unpin(region[0] - 1)
            buffer.unpin(region[-1])

    def mark_lost(self, buffer: Buffer, region: Region) -> None:
        if region:
            self.store(buffer, region, LOST)

    # Members' bytes

    def acquire(self, member: Member, effects: Sequence[Effect]) -> int:
        """Ready a member for commands with these effects. An error code if an input is lost."""
        bit = member.bit
        new = [e for e in effects if e.version != e.buffer.version or e.holder != bit]
        if new:
            if status := self.make_valid(member, new):
                return status
            self.invalidate_others(member, new)
            for effect in new:
                effect.version, effect.holder = effect.buffer.version, bit
        return 0

    def make_valid(self, member: Member, effects: Sequence[Effect]) -> int:
        """Send a member what it lacks for these effects. An error code if some of that is lost."""
        bit = member.bit
        for effect in effects:
            buffer = effect.buffer
            if not buffer.homes & bit:
                buffer.homes |= bit
                member.allocated += buffer.size
                member.outbox.append(m.Allocate(buffer.id, buffer.size))
            if len(buffer.pieces) > 1 or not buffer.pieces[0].holders & bit:
                missing = [s for s in buffer.within(effect.needs) if not s.piece.holders & bit]
                if missing and (status := self._upload(member, buffer, missing)):
                    return status
        return 0

    def invalidate_others(self, member: Member, effects: Sequence[Effect]) -> None:
        """What a member is about to write will be current there alone."""
        for effect in effects:
            writes = effect.writes
            if len(writes) == 2:
                effect.buffer.assign(writes[0], writes[1], member.alone)
            elif writes:
                for start, end in intervals(writes):
                    effect.buffer.assign(start, end, member.alone)

    def mark_unfinished(self, effects: Sequence[Effect]) -> None:
        """Nobody holds what these write. A rollback, or `mark_lost`, must follow."""
        for effect in effects:
            for start, end in intervals(effect.writes):
                effect.buffer.assign(start, end, Piece(0))

    def fetch(self, buffer: Buffer, region: Region, *, checkpoint: bool = False) -> list[Span]:
        """The client's copy of a region, asking members for whatever it lacks."""
        spans = buffer.within(region)
        sources: dict[int, list[Span]] = {}
        for span in spans:
            if span.piece.blob is None:
                # The lowest bit is the nearest member: the local one comes first.
                holders = span.piece.holders
                sources.setdefault((holders & -holders).bit_length() - 1, []).append(span)
        if not sources:
            return spans
        for index, lacking in sources.items():
            for group in _grouped(lacking):
                member = self.members[index]
                blob = self.read_through(member, buffer, *_extent(group), checkpoint=checkpoint)
                offset = 0
                for span in group:
                    piece = Piece(span.piece.holders, blob, span.start - offset)
                    buffer.assign(span.start, span.end, piece)
                    offset += span.end - span.start
        return buffer.within(region)

    def peek(self, buffer: Buffer, region: Region) -> list[Span]:
        """As `fetch`, but neither the buffer's map nor the lineage keeps what comes."""
        before = buffer.bounds.copy(), buffer.pieces.copy()
        with self._lineage.aside([]):
            spans = self.fetch(buffer, region)
        buffer.bounds, buffer.pieces = before
        return spans

    def read_through(
        self, member: Member, buffer: Buffer, region: Region, size: int, *, checkpoint: bool = False
    ) -> Blob:
        """Download a region that a member holds, leaving the buffer's map as it is."""
        blob = blobs.expected(size, self.arena)
        member.outbox.append(Download(buffer, region, blob, checkpoint))
        member.urgent |= size > INLINE_BYTES
        self._lineage.note(Known(buffer, region, blob, 0, region), size)
        return blob

    def write_through(self, member: Member, buffer: Buffer, region: Region, blob: Blob) -> None:
        """Change a region that a member holds alone, leaving the buffer's map as it is."""
        whole = Span(0, blob.size, Piece(0, blob))
        member.outbox.append(Upload(buffer, region, [whole], blob.size))
        member.urgent |= blob.size > INLINE_BYTES
        self._lineage.note(Known(buffer, region, blob), blob.size)

    def probe(self, member: Member, size: int, seed: bytes) -> None:
        """Free the last noise's buffer. Then send this much noise there and back, if any."""
        if member.probe:
            member.outbox.append(m.Free(_SCRATCH))
            member.probe = None
        if not size:
            return
        scratch, whole = Buffer(size), (0, size)
        noise = blake3(seed).digest(size)  # New each time, since the pipe sends nothing twice.
        member.outbox.append(m.Allocate(_SCRATCH, size))
        with self._lineage.aside([]):
            self.write_through(member, scratch, whole, blobs.copy_of(noise, self.arena))
            member.probe = self.read_through(member, scratch, whole, size)

    def _upload(self, member: Member, buffer: Buffer, missing: list[Span]) -> int:
        for span in missing:
            if span.piece.blob is None:
                missing = self.fetch(buffer, _extent(missing)[0])
                break
        for span in missing:
            if span.blob.status:
                return span.blob.status
        plain = []
        for span in missing:
            blob = span.blob
            if type(blob) is Pattern and span.size > INLINE_BYTES and _aligned(span):
                fill = m.Fill(buffer.id, span.start, span.end, blob.slice(span.offset, blob.size))
                member.outbox.append(Run(None, 1, 0, fill))
            else:
                plain.append(span)
        for group in _grouped(plain):
            region, size = _extent(group)
            member.outbox.append(Upload(buffer, region, group, size))
            member.urgent |= size > INLINE_BYTES
        for span in missing:
            old = span.piece
            buffer.assign(
                span.start, span.end, Piece(old.holders | member.bit, old.blob, old.origin)
            )
        return 0

    def check(self) -> None:
        for buffer in self.buffers:
            buffer.check()
        assert self.live_bytes == sum(buffer.size for buffer in self.buffers)
        for member in self.members:
            held = sum(buffer.size for buffer in self.buffers if buffer.homes & member.bit)
            assert member.allocated == held


def _grouped(spans: list[Span]) -> list[list[Span]]:
    """Spans in groups that each fit one message."""
    if len(spans) == 1 and spans[0].end - spans[0].start <= CHUNK_BYTES:
        return [spans]
    groups: list[list[Span]] = []
    room = 0
    for span in spans:
        for start in range(span.start, span.end, CHUNK_BYTES):
            size = min(span.end - start, CHUNK_BYTES)
            if size > room or size >= _ALONE_BYTES or len(groups[-1]) == REGION_INTERVALS:
                groups.append([])
                room = size if size >= _ALONE_BYTES else CHUNK_BYTES
            groups[-1].append(Span(start, start + size, span.piece))
            room -= size
    return groups


def _extent(spans: list[Span]) -> tuple[Region, int]:
    if len(spans) == 1:
        start, end = spans[0].start, spans[0].end
        return (start, end), end - start
    return from_intervals((s.start, s.end) for s in spans), sum(span.size for span in spans)


def _aligned(span: Span) -> bool:
    """Whether OpenCL's own fill can write this span of a pattern."""
    size = span.blob.size
    return size.bit_count() == 1 and span.start % size == span.end % size == 0
