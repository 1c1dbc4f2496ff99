"""Decoding nano's lossless code for camera frames. `nano/src/coder.c` is the other half.

Each byte becomes its difference from the byte before, folded so that 0, -1, 1, -2 are 0, 1, 2, 3.
These go in blocks of 64, and a last short block goes as the plain bytes that it is. A block starts
with one byte: a shift k in its top three bits, and a length in the other five.

- k = 7: 64 folded differences follow, a byte each.
- length = 0: all the differences are 0.
- otherwise it is a Rice code in two parts: the low k bits of each difference, then `length` bytes
  with the rest of each in unary, as zeros that a one ends. Bits fill bytes from the bottom.

Keeping the parts apart is what lets numpy decode many blocks at once.
"""

import numpy as np
from numpy.typing import NDArray

from outboard.protocol.messages import ProtocolError

BLOCK = 64
PLAIN_SHIFT = 7
LENGTH_BITS = 5


def _lengths(head: int) -> tuple[int, int]:
    """Bytes of low bits, and of unary."""
    shift, length = divmod(head, 1 << LENGTH_BITS)
    if shift == PLAIN_SHIFT:
        return BLOCK, 0
    return (shift * BLOCK // 8, length) if length else (0, 0)


_LOW, _UNARY = np.array([_lengths(head) for head in range(256)]).T
_BLOCK_BYTES: list[int] = (1 + _LOW + _UNARY).tolist()


class RiceDecoder:
    """Decodes one write, piece by piece. All pieces but the last are whole blocks."""

    def __init__(self) -> None:
        self._previous = 0
        self._starts: list[int] = []
        self._end = 0

    def take(self, pending: bytearray, size: int) -> bytes | None:
        """Remove the code for `size` bytes from `pending` and decode it, if it is all there."""
        blocks, tail = divmod(size, BLOCK)
        while len(self._starts) < blocks and self._end < len(pending):
            self._starts.append(self._end)
            self._end += _BLOCK_BYTES[pending[self._end]]
        if len(self._starts) < blocks or self._end + tail > len(pending):
            return None
        code, plain = bytes(pending[: self._end]), bytes(pending[self._end : self._end + tail])
        del pending[: self._end + tail]
        starts, self._starts, self._end = np.array(self._starts), [], 0
        if not blocks:
            return plain
        folded = _folded(np.frombuffer(code, np.uint8), starts).ravel()
        steps = (folded >> 1) ^ -(folded & 1)
        data = (np.cumsum(steps, dtype=np.uint8) + np.uint8(self._previous)).tobytes()
        self._previous = data[-1]
        return data + plain


def _folded(code: NDArray[np.uint8], starts: NDArray[np.intp]) -> NDArray[np.uint8]:
    low, unary = _LOW[code[starts]], _UNARY[code[starts]]
    folded = np.zeros((len(starts), BLOCK), np.uint8)
    for length in set(low.tolist()) - {0}:
        rows = low == length
        packed = code[starts[rows, None] + np.arange(1, 1 + length)]
        bits = np.unpackbits(packed, bitorder="little").reshape(-1, BLOCK, length * 8 // BLOCK)
        folded[rows] = bits @ (1 << np.arange(bits.shape[2], dtype=np.uint8))

    rows = unary > 0
    lengths = unary[rows]
    ends = np.cumsum(lengths)
    firsts = ends - lengths
    places = np.repeat((starts + 1 + low)[rows] - firsts, lengths) + np.arange(lengths.sum())
    ones = np.flatnonzero(np.unpackbits(code[places], bitorder="little"))
    if not np.array_equal(np.searchsorted(ones, 8 * ends), BLOCK * np.arange(1, len(ends) + 1)):
        raise ProtocolError("a coded block does not hold 64 values")
    high = np.diff(ones.reshape(-1, BLOCK), prepend=8 * firsts[:, None] - 1) - 1
    folded[rows] |= (high << (low[rows, None] * 8 // BLOCK)).astype(np.uint8)
    return folded
