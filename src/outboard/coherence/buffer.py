"""Who holds which bytes of a buffer.

The map describes the buffer as it will be once every command issued so far has run. Members run
commands in order, and a blob stands for its bytes before they arrive, so that is all there is to
know when issuing the next one.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from outboard.coherence.blob import ZEROS, Blob
from outboard.coherence.region import Region, from_intervals, intervals
from outboard.config.limits import INLINE_BYTES


class Piece(Struct, frozen=True, gc=False):
    """Where some consecutive bytes are."""

    holders: int
    """A bit for each member that holds them."""
    blob: Blob | None = None
    """The client's copy, if it has one."""
    origin: int = 0
    """The position in the buffer of that blob's first byte."""


class Span(Struct, frozen=True, gc=False):
    """A piece, with its bounds in the buffer."""

    start: int
    end: int
    piece: Piece

    @property
    def size(self) -> int:
        return self.end - self.start

    @property
    def offset(self) -> int:
        """Where its bytes begin in the blob."""
        return self.start - self.piece.origin

    @property
    def blob(self) -> Blob:
        """For a span of which the client has a copy."""
        assert self.piece.blob is not None
        return self.piece.blob

    def data(self) -> bytes | memoryview:
        return self.blob.slice(self.start - self.piece.origin, self.end - self.start)


EVERYONE = -1
UNTOUCHED = Piece(EVERYONE, ZEROS)


class Buffer:
    __slots__ = (
        "bounds",
        "element",
        "homes",
        "id",
        "key",
        "pieces",
        "predictor",
        "size",
        "version",
        "written",
    )

    def __init__(self, size: int) -> None:
        self.size = size
        self.id = 0
        """The engine gives it one."""
        self.key = 0
        """Shared with the released buffer whose place this one takes; see `Frame.key`."""
        self.element = 0
        """The size of the scalars that kernels see in it, or 0 if that is not known."""
        self.homes = 0
        """A bit for each member on which it is allocated."""
        self.version = 0
        """Rises whenever the map changes."""
        self.predictor: Any = None
        """The read-ahead predictor of the last launch that wrote to it."""
        self.written = 0
        """How many bytes the program has written to it, in all."""
        self.clear()

    def clear(self) -> None:
        self.bounds = [0, self.size]
        self.pieces = [UNTOUCHED]
        self.version += 1

    def __iter__(self) -> Iterator[Span]:
        return map(Span, self.bounds, self.bounds[1:], self.pieces)

    def within(self, region: Region) -> list[Span]:
        """The pieces that cover a region, clipped to it."""
        bounds, pieces = self.bounds, self.pieces
        if len(pieces) == 1 and len(region) == 2:
            return [Span(region[0], region[1], pieces[0])]
        found = []
        for start, end in intervals(region):
            index = bisect_right(bounds, start)
            while bounds[index] < end:
                found.append(Span(start, bounds[index], pieces[index - 1]))
                start = bounds[index]
                index += 1
            found.append(Span(start, end, pieces[index - 1]))
        return found

    def assign(self, start: int, end: int, piece: Piece) -> None:
        bounds, pieces = self.bounds, self.pieces
        index = bisect_right(bounds, start)
        if bounds[index] >= end and pieces[index - 1] == piece:
            return
        self.version += 1
        if end - start == self.size:
            self.bounds = [0, end]
            self.pieces = [piece]
            return
        first, last = bisect_left(bounds, start), bisect_right(bounds, end)
        new_bounds, new_pieces = [start], [piece]
        if first and pieces[first - 1] == piece:
            new_bounds, new_pieces = [], []
        if end == self.size:
            new_bounds.append(end)
        elif pieces[last - 1] != piece:
            new_bounds.append(end)
            new_pieces.append(pieces[last - 1])
        bounds[first:last] = new_bounds
        pieces[first:last] = new_pieces

    def hold(self, region: Region, blob: Blob, offset: int = 0) -> None:
        """The client alone now holds a region, packed in `blob` from `offset` on."""
        for start, end in intervals(region):
            self.assign(start, end, Piece(0, blob, start - offset))
            offset += end - start

    def has(self, start: int, data: bytes) -> bool:
        """Whether a member already holds these few bytes here, as far as a glance can tell."""
        index = bisect_right(self.bounds, start)
        piece = self.pieces[index - 1]
        blob = piece.blob
        return (
            blob is not None
            and piece.holders != 0
            and start + len(data) <= self.bounds[index]
            and blob.seen
            and not blob.status
            and data == bytes(blob.slice(start - piece.origin, len(data)))
        )

    def unpin(self, position: int) -> None:
        """Copy out a sliver that would otherwise keep the whole of a large blob alive."""
        if 0 <= position < self.size:
            index = bisect_right(self.bounds, position) - 1
            span = Span(self.bounds[index], self.bounds[index + 1], self.pieces[index])
            blob = span.piece.blob
            if blob and blob.size > max(INLINE_BYTES, 8 * span.size) and blob.waiters is None:
                sliver = Blob(bytes(span.data()), span.size, blob.status)
                blob.seen = True  # Its sliver may be, and the lineage would not know.
                self.pieces[index] = Piece(span.piece.holders, sliver, span.start)

    def drop_unseen(self) -> None:
        """Forget the downloads that the program has not used, and that a member still holds."""
        for span in list(self):
            piece = span.piece
            if piece.holders and piece.blob and not (piece.blob.seen or piece.blob.status):
                self.assign(span.start, span.end, Piece(piece.holders))

    def elsewhere(self) -> Region:
        """The bytes that only members hold."""
        return from_intervals((span.start, span.end) for span in self if span.piece.blob is None)

    def lacking(self, region: Region, member: int) -> int:
        """How many bytes of a region the member with this bit does not hold."""
        return sum(span.size for span in self.within(region) if not span.piece.holders & member)

    def disown(self, member: int) -> None:
        """Forget what the member with this bit holds."""
        self.homes &= ~member
        self.version += 1
        self.pieces = [
            piece
            if piece is UNTOUCHED
            else Piece(piece.holders & ~member, piece.blob, piece.origin)
            for piece in self.pieces
        ]

    def check(self) -> None:
        """Assert the map's invariants."""
        assert self.bounds == sorted(set(self.bounds))
        assert (self.bounds[0], self.bounds[-1]) == (0, self.size)
        assert len(self.bounds) == len(self.pieces) + 1
        for piece in self.pieces:
            assert piece.holders or piece.blob, "nobody holds these bytes"
            assert piece == UNTOUCHED or not piece.holders & ~self.homes


class Effect(Struct, eq=False, gc=False):
    """What some commands do to one buffer."""

    buffer: Buffer
    needs: Region = ()
    """The bytes that must be current beforehand. They include all that only may be written."""
    writes: Region = ()
    """Those that may be written."""
    sure: Region = ()
    """Those that surely are."""
    version: int = 0
    holder: int = 0
    """The map's version, and the member's bit, when this was last applied. While they stay the
    same, applying it again changes nothing."""
