"""Sending less: one direction's encoder and decoder, whose states move in step.

Cheapest first: a digest of content that the server has; the blocks that differ from a kept copy;
filters and zstd; raw. The codecs are imported on first use, so a fast link never loads them.
"""

import zlib
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING

from outboard.config.limits import CONTENT_BYTES, CONTENT_ENTRIES, KIB, MESSAGE_BYTES
from outboard.protocol.codecs import Codecs
from outboard.protocol.messages import ProtocolError
from outboard.protocol.records import Payload

if TYPE_CHECKING:
    from outboard.protocol.packing import Packer, Unpacker

FAST_LINK = 200e6
"""Bytes a second above which even hashing and comparing cost more than they can save."""

_DEFLATE_SECONDS = 40e-6
_DEFLATE_RATE = 40e6
_SMALLEST_COPY = 4 * KIB


class Copies:
    """Earlier payloads by name. Both ends keep and evict the same ones, in the same order."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.held = 0
        self._copies: OrderedDict[int, bytes] = OrderedDict()

    def get(self, name: int, size: int) -> bytes | None:
        copy = self._copies.get(name)
        return copy if copy is not None and len(copy) == size else None

    def keep(self, name: int, data: bytes) -> None:
        if len(data) < _SMALLEST_COPY:
            raise ProtocolError("a payload is too small to keep")
        self.held += len(data) - len(self._copies.pop(name, b""))
        self._copies[name] = data
        while self.held > self.budget:
            self.held -= len(self._copies.popitem(last=False)[1])


class Index:
    """The digests that a client believes its server's content cache holds, oldest first."""

    def __init__(self, sizes: dict[bytes, int] | None = None) -> None:
        self.sizes = OrderedDict(sizes or {})
        self.changed = False
        self._held = sum(self.sizes.values())
        self._allowance = CONTENT_BYTES // 2

    def has(self, digest: bytes) -> bool:
        if digest in self.sizes:
            self.sizes.move_to_end(digest)
            self.changed = True
        return digest in self.sizes

    def add(self, digest: bytes, size: int) -> bool:
        """Returns False once this session has had its share: a stream must not evict all else."""
        if size > self._allowance:
            return False
        self._allowance -= max(size, CONTENT_BYTES // CONTENT_ENTRIES)
        self.sizes[digest] = size
        self._held += size
        self.changed = True
        while self._held > CONTENT_BYTES or len(self.sizes) > CONTENT_ENTRIES:
            self._held -= self.sizes.popitem(last=False)[1]
        return True


class Encoder:
    def __init__(self, copies: int, clock: Callable[[], float], index: Index | None) -> None:
        self.codecs = Codecs()
        self._copies = Copies(copies)
        self._clock = clock
        self._index = index
        self._latest: dict[int, int] = {}
        self._deflater = zlib.compressobj(3, wbits=-15)
        self._packer: Packer | None = None

    def body(self, body: bytes, rate: float) -> tuple[bytes, bool]:
        """Bodies share one history, so a launch that repeats costs a few bytes."""
        if rate > _DEFLATE_RATE or len(body) < rate * _DEFLATE_SECONDS or _is_noise(body):
            return body, False
        return self._deflater.compress(body) + self._deflater.flush(zlib.Z_SYNC_FLUSH), True

    def payload(self, data: memoryview, key: int, element: int, rate: float) -> Payload:
        size = len(data)
        if rate > FAST_LINK:
            return Payload(size)
        cache = False
        if self._index is not None:
            digest = digest_of(data)
            if self._index.has(digest):
                return Payload(size, digest=digest)
            cache = self._index.add(digest, size)
        if not _SMALLEST_COPY <= size <= self._copies.budget:
            return self.standalone(data, element, rate, cache=cache)
        # A program that makes a new buffer for each frame has no key in common, but a size.
        name = key or size
        base = name if self._copies.get(name, size) else self._latest.get(size, 0)
        old, copy = self._copies.get(base, size), bytes(data)
        self._copies.keep(name, copy)
        if len(self._latest) > 1024:
            self._latest.clear()
        self._latest[size] = name
        plain = Payload(size, keep=name, cache=cache, base=base if old else 0)
        return self._pack(plain, copy, old, element, rate)

    def standalone(self, data: memoryview, element: int, rate: float, *, cache: bool) -> Payload:
        """Code a payload with no reference to any other."""
        return self._pack(Payload(len(data), cache=cache), bytes(data), None, element, rate)

    def _pack(
        self, plain: Payload, data: bytes, old: bytes | None, element: int, rate: float
    ) -> Payload:
        from outboard.protocol.packing import Packer

        self._packer = self._packer or Packer(self._clock, self.codecs)
        return self._packer.pack(plain, data, old, element, rate)


class Decoder:
    def __init__(self, copies: int) -> None:
        self._copies = Copies(copies)
        self._inflater = zlib.decompressobj(wbits=-15)
        self._unpacker: Unpacker | None = None

    def body(self, deflated: bytes) -> bytes:
        try:
            body = self._inflater.decompress(deflated, MESSAGE_BYTES + 1)
        except zlib.error as error:
            raise ProtocolError(f"a message does not unpack ({error})") from None
        if len(body) > MESSAGE_BYTES or self._inflater.eof:
            raise ProtocolError("a message unpacks past the limit on message size")
        return body

    def payload(self, payload: Payload, target: memoryview) -> bytes | None:
        """Complete `target`, where raw bytes have already landed. Returns a copy if one is due."""
        if payload.planes is not None:
            from outboard.protocol.packing import Unpacker

            self._unpacker = self._unpacker or Unpacker()
            self._unpacker.unpack(payload, self._copies.get(payload.base, payload.size), target)
        copy = bytes(target) if payload.keep or payload.cache else None
        if copy and payload.keep:
            self._copies.keep(payload.keep, copy)
        return copy


def digest_of(data: bytes | memoryview) -> bytes:
    from blake3 import blake3

    return blake3(data).digest()


def _is_noise(body: bytes) -> bool:
    """Whether a large body is mostly inline data that would not shrink."""
    middle = len(body) // 2
    return len(body) > 16 * KIB and len(zlib.compress(body[middle : middle + KIB], 1)) > KIB
