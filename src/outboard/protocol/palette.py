"""Words with few values as a byte each, which the filters then treat like any other payload."""

from typing import NamedTuple

import numpy as np

from outboard.protocol.filters import Words
from outboard.protocol.messages import ProtocolError

_SCRAMBLERS = (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F, 0x165667B1, 0xD3A2646D)


class Reduced(NamedTuple):
    values: bytes
    indices: bytes


def to_palette(data: bytes) -> Reduced | None:
    """For 4-byte words with at most 256 values: the values, and a byte for each word.

    Floats that were once 8-bit pixels or quantised weights are like this.
    """
    if len(data) % 4:
        return None
    words = np.frombuffer(data, "<u4")
    if len(_distinct(words[:: len(words) // 1024 | 1])) > 256:
        return None
    values = _distinct(words)
    if len(values) > 256:
        return None
    # In the order of floats, so that neighbouring pixels get neighbouring indices.
    values = values[np.argsort(np.where(values >> 31, ~values, values | 1 << 31))]
    for scrambler in map(np.uint32, _SCRAMBLERS):
        slots = values * scrambler >> 15
        if len(_distinct(slots)) == len(values):
            table = np.zeros(1 << 17, np.uint8)
            table[slots] = np.arange(len(values))
            return Reduced(values.tobytes(), table.take(words * scrambler >> 15).tobytes())
    return None


def from_palette(palette: bytes, indices: memoryview, target: memoryview) -> None:
    if len(target) % 4:
        raise ProtocolError("a palette does not fit its payload")
    values = np.frombuffer(palette.ljust(1024, b"\0"), "<u4")
    values.take(np.frombuffer(indices, np.uint8), out=np.frombuffer(target, "<u4"), mode="wrap")


def _distinct(words: Words) -> Words:
    """As np.unique, which would import more of numpy."""
    ordered = np.sort(words)
    return ordered.compress(np.append(True, ordered[1:] != ordered[:-1]))
