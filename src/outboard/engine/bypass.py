"""When a transfer should pass straight to or from a member, with no copy on the client."""

from outboard.coherence.buffer import Buffer
from outboard.coherence.region import Region
from outboard.config.limits import CHUNK_BYTES, INLINE_BYTES, NEARBY_CHUNK_BYTES, REGION_INTERVALS
from outboard.engine.member import Member

_MANY_ROWS = 4
_OVERLAPPING = 16
_MEMORY_LIKE_RATE = 500e6


class Bypass:
    def __init__(self, members: list[Member]) -> None:
        self._sole = members[0] if len(members) == 1 else None
        self._has_server = any(member.remote for member in members)

    def within_reach(self, buffer: Buffer) -> Member | None:
        """The sole member, if sending to it is so quick that it may as well overlap the write."""
        member = self._sole
        if not (member and member.ready):
            return None
        quick = not member.remote or member.link.up > _MEMORY_LIKE_RATE
        room = buffer.homes or member.allocated + buffer.size <= member.limit("GLOBAL_MEM_SIZE")
        return member if quick and room else None

    def member(self, buffer: Buffer, region: Region, size: int) -> Member | None:
        """The member to pass a transfer to, where the client's own copy would only be a burden.

        That is so for bulk bytes of a device on this machine, and for many rows within reach.
        """
        if size > INLINE_BYTES and not self._has_server:
            worthwhile = size <= NEARBY_CHUNK_BYTES
        else:
            worthwhile = len(region) > 2 * _MANY_ROWS and size <= CHUNK_BYTES
        if worthwhile and len(region) <= 2 * REGION_INTERVALS:
            return self._sole_holder(buffer)
        return None

    def streams(self, buffer: Buffer, region: Region) -> bool:
        """Whether a large read should come chunk by chunk, each straight from its member."""
        rows = len(region) > 2 * _MANY_ROWS
        return not self._has_server or (rows and self._sole_holder(buffer) is not None)

    def chunk_bytes(self, size: int) -> int:
        """For a transfer of this size. On one machine a message costs more than overlap gains."""
        if self._has_server:
            return CHUNK_BYTES
        return min(max(1 << (size // _OVERLAPPING).bit_length(), CHUNK_BYTES), NEARBY_CHUNK_BYTES)

    def _sole_holder(self, buffer: Buffer) -> Member | None:
        member = self.within_reach(buffer)
        return member if member and buffer.pieces == [member.alone] else None
