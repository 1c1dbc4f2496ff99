"""What can be done to a payload before numpy has loaded: a quick look, and the simplest filters."""

from outboard.protocol.planes import Compressor
from outboard.protocol.records import Filter

FILTERS = (Filter(4), *(Filter(1, lanes, across=1) for lanes in (1, 3, 4)))

_SLICES, _SLICE_BYTES = 16, 264


def slices(data: bytes) -> list[bytes]:
    """Pieces from all over. 24 bytes hold whole pixels of most sizes, so each starts on one."""
    step = max(_SLICE_BYTES, len(data) // _SLICES // 24 * 24)
    return [data[start : start + _SLICE_BYTES] for start in range(0, len(data), step)]


def least_ratio(sample: bytes, old: bytes, compress: Compressor) -> float:
    """Bytes out for each byte in, for the view of a sample that shrinks most. Noise gives 1."""
    views = [sample, *(_subtract(sample[n:], sample[:-n]) for n in (1, 3, 4))]
    # Every fourth byte includes the weightiest of each float.
    views += [_subtract(sample[24:], sample[:-24])[3::4], _subtract(sample, old)[3::4]]
    return min(len(compress(view)) / len(view) for view in views if view)


def apply(filter: Filter, data: bytes) -> list[bytes]:
    """As `filters.apply`, for one of `FILTERS`."""
    pixel = filter.width * filter.lanes
    whole = len(data) // pixel * pixel
    planes = [data[index:whole:pixel] for index in range(pixel)]
    if filter.across:
        planes = [_subtract(plane, plane[:-1]) for plane in planes]
    return [*planes, data[whole:]]


def _subtract(one: bytes, other: bytes) -> bytes:
    """Byte by byte, in one long integer. `other` is padded with zeros in front."""
    a, b, tops = int.from_bytes(one), int.from_bytes(other), int.from_bytes(b"\x80" * len(one))
    # With each top bit set in a and cleared in b, no byte borrows from the next.
    lower = (a | tops) - ((b | tops) ^ tops)
    return (lower ^ ((a ^ b ^ tops) & tops)).to_bytes(len(one))
