"""Sending only the blocks of a payload that differ from an earlier one. It needs no numpy."""

import re
from collections.abc import Iterator

from outboard.protocol.planes import Bytes

BLOCK = 256

_STRETCH = 32 * BLOCK
_MARKED = re.compile(b"[^\0]+")


class Blocks:
    """Some of a payload's blocks. `marks` has a byte for each, which is 0 if it is left out."""

    def __init__(self, marks: bytes, size: int) -> None:
        self.marks = marks
        self._runs = [
            slice(run.start() * BLOCK, min(run.end() * BLOCK, size))
            for run in _MARKED.finditer(marks)
        ]
        self.size = sum(run.stop - run.start for run in self._runs)

    @staticmethod
    def count(size: int) -> int:
        return -(-size // BLOCK)

    @classmethod
    def changed(cls, data: bytes, old: bytes) -> "Blocks":
        return cls(b"".join(_compare(data, old)), len(data))

    def gather(self, data: bytes) -> bytes:
        return b"".join([data[run] for run in self._runs])

    def scatter(self, gathered: Bytes, target: memoryview) -> None:
        at = 0
        for run in self._runs:
            target[run] = gathered[at : (at := at + run.stop - run.start)]


def _compare(data: bytes, old: bytes) -> Iterator[bytes]:
    for start in range(0, len(data), _STRETCH):
        one, other = data[start : start + _STRETCH], old[start : start + _STRETCH]
        if one == other:
            yield bytes(Blocks.count(len(one)))
        else:
            starts = range(0, len(one), BLOCK)
            yield bytes([one[at : at + BLOCK] != other[at : at + BLOCK] for at in starts])
