"""Moving bytes: only those that someone lacks, and only when they are needed."""

from collections.abc import Iterator
from contextlib import contextmanager

from outboard.coherence import blob as blobs
from outboard.coherence.blob import RUINED, Blob, Pattern
from outboard.coherence.buffer import Buffer, Piece
from outboard.coherence.lineage import ENTRY_BYTES, Effect, Entry, Known
from outboard.coherence.region import Region, from_intervals, intervals
from outboard.config.limits import CHUNK_BYTES, INLINE_BYTES, REGION_INTERVALS
from outboard.engine.member import Member, Upload
from outboard.protocol import messages as m
from outboard.protocol.arena import Arena

Span = tuple[int, int, Piece]

_ALONE_BYTES = CHUNK_BYTES // 4
"""A piece this large is worth a message of its own, which needs no gathering."""


class Transfers:
    def __init__(self, members: list[Member], arena: Arena) -> None:
        self.members = members
        self.arena = arena
        self.log: list[Entry] | None = None
        """The lineage, while the pool is protected."""
        self.growth = 0
        """What the lineage has gained since it was last tended, in bytes."""

    def note(self, entry: Entry, size: int = 0) -> None:
        if self.log is not None:
            self.log.append(entry)
            self.growth += ENTRY_BYTES + size

    @contextmanager
    def aside(self, entries: list[Entry]) -> Iterator[None]:
        """Meanwhile, what is noted goes to `entries` and not to the lineage."""
        log, self.log = self.log, entries
        try:
            yield
        finally:
            self.log = log

    def put(self, buffer: Buffer, region: Region, blob: Blob, offset: int = 0) -> None:
        """Make the client's bytes the current ones."""
        buffer.written += blob.size
        if len(region) == 2:
            buffer.assign(region[0], region[1], (0, blob, region[0] - offset))
        else:
            buffer.hold(region, blob, offset)
        if len(buffer.pieces) > 1:
            buffer.unpin(region[0] - 1)
            buffer.unpin(region[-1])
        self.note(Known(buffer, region, blob, offset), blob.size)

    def ruin(self, buffer: Buffer, region: Region) -> None:
        if region:
            self.put(buffer, region, RUINED)

    def supply(self, member: Member, effects: tuple[Effect, ...]) -> int:
        """Send a member what it lacks for these effects. An error code if some of that is lost."""
        bit = member.bit
        for buffer, needs, _, _ in effects:
            if buffer.pieces == member.alone:
                continue
            if not buffer.homes & bit:
                buffer.homes |= bit
                member.allocated += buffer.size
                member.outbox.append((m.Allocate(buffer.id, buffer.size), None))
            missing = [span for span in buffer.within(needs) if not span[2][0] & bit]
            if missing and (status := self._upload(member, buffer, missing)):
                return status
        return 0

    def claim(self, member: Member, effects: tuple[Effect, ...]) -> None:
        """What a member is about to write will be current there alone."""
        alone = member.alone
        for buffer, _, writes, _ in effects:
            if writes and buffer.pieces != alone:
                for start, end in intervals(writes):
                    buffer.assign(start, end, alone[0])

    def fetch(self, buffer: Buffer, region: Region) -> list[Span]:
        """The client's copy of a region, asking members for whatever it lacks."""
        spans = buffer.within(region)
        sources: dict[int, list[Span]] = {}
        for span in spans:
            holders, blob, _ = span[2]
            if blob is None:
                # The lowest bit is the nearest member: the local one comes first.
                sources.setdefault((holders & -holders).bit_length() - 1, []).append(span)
        if not sources:
            return spans
        for index, lacking in sources.items():
            for chunk in chunks(lacking):
                self._download(self.members[index], buffer, chunk)
        return buffer.within(region)

    def _download(self, member: Member, buffer: Buffer, spans: list[Span]) -> None:
        blob = self.read_through(member, buffer, *_extent(spans))
        offset = 0
        for start, end, (holders, _, _) in spans:
            buffer.assign(start, end, (holders, blob, start - offset))
            offset += end - start

    def read_through(self, member: Member, buffer: Buffer, region: Region, size: int) -> Blob:
        """Download a region that a member holds, leaving the buffer's map as it is."""
        blob = blobs.expected(size, self.arena)
        member.outbox.append((m.Read(buffer.id, region), (buffer, blob)))
        member.bulky |= size > INLINE_BYTES
        self.note(Known(buffer, region, blob, 0, region), size)
        return blob

    def write_through(self, member: Member, buffer: Buffer, region: Region, blob: Blob) -> None:
        """Change a region that a member holds alone, leaving the buffer's map as it is."""
        member.outbox.append((Upload(buffer, region, [(blob, 0, blob.size)], blob.size), None))
        member.bulky |= blob.size > INLINE_BYTES
        self.note(Known(buffer, region, blob), blob.size)

    def _upload(self, member: Member, buffer: Buffer, missing: list[Span]) -> int:
        for _, _, (_, blob, _) in missing:
            if blob is None:
                missing = self.fetch(buffer, _extent(missing)[0])
                break
        plain = []
        for span in missing:
            start, end, (_, blob, origin) = span
            assert blob is not None
            if blob.status:
                return blob.status
            if type(blob) is Pattern and end - start > INLINE_BYTES and _aligned(span, blob):
                pattern = blob.slice(start - origin, blob.size)
                member.outbox.append((m.Fill(buffer.id, start, end, pattern), None))
            else:
                plain.append(span)
        for chunk in chunks(plain):
            region, size = _extent(chunk)
            slices = [(blob, a - origin, b - a) for a, b, (_, blob, origin) in chunk if blob]
            member.outbox.append((Upload(buffer, region, slices, size), None))
            member.bulky |= size > INLINE_BYTES
        for start, end, (holders, blob, origin) in missing:
            buffer.assign(start, end, (holders | member.bit, blob, origin))
        return 0

    def evict(self, buffer: Buffer) -> None:
        """Free a buffer everywhere, which leaves it as it was when new."""
        for member in self.members:
            if buffer.homes & member.bit:
                member.allocated -= buffer.size
                member.outbox.append((m.Free(buffer.id), None))
        buffer.homes = 0
        buffer.clear()


def chunks(spans: list[Span]) -> list[list[Span]]:
    """Spans in groups that each fit one message."""
    if len(spans) == 1 and spans[0][1] - spans[0][0] <= CHUNK_BYTES:
        return [spans]
    groups: list[list[Span]] = []
    room = 0
    for start, end, piece in spans:
        while start < end:
            size = min(end - start, CHUNK_BYTES)
            if size > room or size >= _ALONE_BYTES or len(groups[-1]) == REGION_INTERVALS:
                groups.append([])
                room = size if size >= _ALONE_BYTES else CHUNK_BYTES
            groups[-1].append((start, start + size, piece))
            room -= size
            start += size
    return groups


def _extent(spans: list[Span]) -> tuple[Region, int]:
    if len(spans) == 1:
        start, end, _ = spans[0]
        return (start, end), end - start
    return from_intervals(span[:2] for span in spans), sum(b - a for a, b, _ in spans)


def _aligned(span: Span, pattern: Blob) -> bool:
    """Whether OpenCL's own fill can write this span."""
    size = pattern.size
    return size.bit_count() == 1 and span[0] % size == span[1] % size == 0
