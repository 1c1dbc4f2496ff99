"""Who holds which bytes of a buffer.

The map describes the buffer as it will be once every command issued so far has run. Members run
commands in order, and a blob stands for its bytes before they arrive, so that is all there is to
know when issuing the next one.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any

from outboard.coherence.blob import ZEROS, Blob
from outboard.coherence.region import Region, from_intervals, intervals
from outboard.config.limits import INLINE_BYTES

Piece = tuple[int, Blob | None, int]
"""A bit for each member that holds the bytes; the client's copy, if any; and the position in the
buffer of that blob's first byte."""

EVERYONE = -1
UNTOUCHED: Piece = (EVERYONE, ZEROS, 0)


class Buffer:
    __slots__ = (
        "bounds",
        "element",
        "homes",
        "id",
        "key",
        "made",
        "maker",
        "pieces",
        "size",
        "written",
    )

    def __init__(self, identity: int, size: int, key: int = 0) -> None:
        self.id = identity
        self.size = size
        self.key = key
        """Shared with the released buffer whose place this one takes; see `Frame.key`."""
        self.element = 0
        self.homes = 0
        """A bit for each member on which it is allocated."""
        self.maker: object = None
        """A note from the last launch that wrote to it."""
        self.written = 0
        self.made: Any = None
        """For the planner: bytes that the client has put in it, and a mark of its last launch."""
        self.clear()

    def clear(self) -> None:
        self.bounds = [0, self.size]
        self.pieces = [UNTOUCHED]

    def __iter__(self) -> Iterator[tuple[int, int, Piece]]:
        return zip(self.bounds, self.bounds[1:], self.pieces, strict=False)

    def within(self, region: Region) -> list[tuple[int, int, Piece]]:
        """The pieces that cover a region, clipped to it."""
        bounds, pieces = self.bounds, self.pieces
        if len(pieces) == 1 and len(region) == 2:
            return [(region[0], region[1], pieces[0])]
        found = []
        for start, end in intervals(region):
            index = bisect_right(bounds, start)
            while bounds[index] < end:
                found.append((start, bounds[index], pieces[index - 1]))
                start = bounds[index]
                index += 1
            found.append((start, end, pieces[index - 1]))
        return found

    def assign(self, start: int, end: int, piece: Piece) -> None:
        if end - start == self.size:
            self.bounds = [0, end]
            self.pieces = [piece]
            return
        bounds, pieces = self.bounds, self.pieces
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
            self.assign(start, end, (0, blob, start - offset))
            offset += end - start

    def has(self, start: int, data: bytes) -> bool:
        """Whether a member already holds these few bytes here, as far as a glance can tell."""
        index = bisect_right(self.bounds, start)
        holders, blob, origin = self.pieces[index - 1]
        return (
            blob is not None
            and holders != 0
            and start + len(data) <= self.bounds[index]
            and blob.waiters is None
            and not blob.status
            and data == bytes(blob.slice(start - origin, len(data)))
        )

    def unpin(self, position: int) -> None:
        """Copy out a sliver that would otherwise keep the whole of a large blob alive."""
        if 0 <= position < self.size:
            index = bisect_right(self.bounds, position) - 1
            start, end = self.bounds[index : index + 2]
            holders, blob, origin = self.pieces[index]
            size = end - start
            if blob and blob.size > max(INLINE_BYTES, 8 * size) and blob.waiters is None:
                sliver = Blob(bytes(blob.slice(start - origin, size)), size, blob.status)
                blob.seen = True  # Its sliver may be, and the lineage would not know.
                self.pieces[index] = (holders, sliver, start)

    def elsewhere(self) -> Region:
        """The bytes that only members hold."""
        return from_intervals((start, end) for start, end, (_, blob, _) in self if blob is None)

    def lacking(self, region: Region, member: int) -> int:
        """How many bytes of a region the member with this bit does not hold."""
        return sum(
            end - start for start, end, piece in self.within(region) if not piece[0] & member
        )

    def disown(self, member: int) -> None:
        """Forget what the member with this bit holds."""
        self.homes &= ~member
        self.pieces = [
            piece if piece is UNTOUCHED else (piece[0] & ~member, piece[1], piece[2])
            for piece in self.pieces
        ]

    def check(self) -> None:
        """Assert the map's invariants."""
        assert self.bounds == sorted(set(self.bounds))
        assert (self.bounds[0], self.bounds[-1]) == (0, self.size)
        assert len(self.bounds) == len(self.pieces) + 1
        for _, _, piece in self:
            holders, blob, _ = piece
            assert holders or blob, "nobody holds these bytes"
            assert piece == UNTOUCHED or not holders & ~self.homes
