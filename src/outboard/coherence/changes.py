"""Finding which bytes of a write are new."""

from outboard.coherence.blob import Blob
from outboard.coherence.buffer import Buffer
from outboard.coherence.region import Region, from_intervals

_BLOCK = 4096
_GLANCE = 32
_PATIENCE = 8
"""Changed blocks in a row after which a glance at each block comes before a full comparison."""


def changed(buffer: Buffer, start: int, new: memoryview) -> Region:
    """The blocks of a chunk that differ from what members hold, or that cannot be compared."""
    spans = []
    for span in buffer.within((start, start + len(new))):
        low, high, blob = span.start, span.end, span.piece.blob
        if not span.piece.holders or blob is None or not blob.seen or blob.status:
            spans.append((low, high))
        else:
            differing = _differing(blob, span.offset, new[low - start : high - start])
            spans += [(low + a, low + b) for a, b in differing]
    return from_intervals(spans)


def _differing(old: Blob, offset: int, new: memoryview) -> list[tuple[int, int]]:
    size = len(new)
    block = max(_BLOCK, size // 64)
    spans = []
    run = 0
    for at in range(0, size, block):
        end = min(at + block, size)
        if run >= _PATIENCE and not _same(old, offset + at, new[at : min(at + _GLANCE, end)]):
            spans.append((at, end))
        elif _same(old, offset + at, new[at:end]):
            run = 0
        else:
            run += 1
            spans.append((at, end))
    return spans


def _same(old: Blob, offset: int, new: memoryview) -> bool:
    # Comparing memoryviews goes item by item; `startswith` is a memcmp.
    return bytes(old.slice(offset, len(new))).startswith(new)
