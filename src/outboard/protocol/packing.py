"""Payloads to planes and back, spending no more time than the link gives back.

Only zstd is imported here. numpy, behind `choosing`, `filters`, `floats` and `palette`, is imported
when a payload first needs it.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

from msgspec.structs import replace

from outboard.config.limits import KIB
from outboard.protocol import bytewise
from outboard.protocol.blocks import Blocks
from outboard.protocol.codecs import Codecs, installed
from outboard.protocol.messages import ProtocolError
from outboard.protocol.planes import Bytes, Compressor, Expander
from outboard.protocol.records import Filter, Payload

if TYPE_CHECKING:
    from outboard.protocol.choosing import Coding

# Each is an amount of time on the wire, for the bytes as they are, that justifies an expense.
_IMPORT_SECONDS = 0.05
_SEARCH_SECONDS = 0.003
_REVIEW_SECONDS = 0.5

# What coding and decoding a byte cost on a recent desktop core.
_FILTER_BYTE_SECONDS = 6e-9
_BYTEWISE_BYTE_SECONDS = 12e-9
_PCODEC_BYTE_SECONDS = 5e-9

_FILTER_GAIN = 0.1
"""The share of the bytes that a filter may save beyond what a quick look shows."""
_PCODEC_GAIN = 0.2
"""The share of a filtered payload that pcodec may save."""

_SMALLEST_FILTERED = 4 * KIB


class _Base(IntEnum):
    """What a payload can be compared with, from worst to best."""

    NONE = 0
    SAME_SIZE = 1
    SAME_REGION = 2


@dataclass(slots=True)
class _Method:
    """What worked for the last payload of its kind."""

    coding: "Coding | None" = None
    palette: bool = False
    floats: int = 0
    """The width of the floats, if pcodec codes them."""
    ratio: float = 1.0
    base: _Base = _Base.NONE
    """What the search for it had."""
    seconds: float = 0.0
    """Time on the wire that it has served for."""


class Packer:
    def __init__(self, clock: Callable[[], float], codecs: Codecs) -> None:
        self._clock = clock
        self._codecs = codecs
        self._compress = Compressor()
        self._methods: dict[int, _Method] = {}
        self._slowness = deque([1.0], maxlen=4)
        """How much longer than modelled recent payloads took, on this machine as it is now."""

    def pack(
        self, plain: Payload, data: bytes, old: bytes | None, element: int, rate: float
    ) -> Payload:
        """Returns `plain` if raw is best. `old` is its base."""
        payload = plain
        if old and any(map(bytes.__eq__, bytewise.slices(data), bytewise.slices(old))):
            payload, data, old = self._changes(plain, data, old)
        loaded = self._codecs.loaded and self._codecs.peer_loaded
        # On a slow link a search costs little, and finds what a quick look would miss.
        searching = loaded and len(data) / rate > 10 * _SEARCH_SECONDS
        if not data or (not searching and self._is_noise(data, old, rate)):
            packed = replace(payload, planes=(data,))
        elif len(data) < _SMALLEST_FILTERED:
            packed = replace(payload, planes=(self._compress(data),))
        else:
            self._codecs.wanted = True
            packed = payload if loaded else self._without_numpy(payload, data, rate)
            if loaded or _size(packed) / rate > _IMPORT_SECONDS:
                packed = self._with_numpy(payload, data, old, element, rate)
        return packed if _size(packed) < 0.98 * plain.size else plain

    def _changes(self, plain: Payload, data: bytes, old: bytes) -> tuple[Payload, bytes, bytes]:
        if data == old:
            return replace(plain, changed=b""), b"", b""
        blocks = Blocks.changed(data, old)
        # Gathering blocks breaks up rows, so it must save a good deal.
        if blocks.size > 0.7 * len(data):
            return plain, data, old
        payload = replace(plain, changed=self._compress(blocks.marks))
        return payload, blocks.gather(data), blocks.gather(old)

    def _is_noise(self, data: bytes, old: bytes | None, rate: float) -> bool:
        """Whether no filter can pay: it is too unlike its neighbours in space and in time."""
        sample, earlier = (b"".join(bytewise.slices(each)) for each in (data, old or b""))
        worthwhile = min(0.97, _FILTER_GAIN + 1 - rate * _FILTER_BYTE_SECONDS)
        return bytewise.least_ratio(sample, earlier, self._compress) >= worthwhile

    def _without_numpy(self, payload: Payload, data: bytes, rate: float) -> Payload:
        def coded(filter: Filter | None, data: bytes) -> Payload:
            planes = bytewise.apply(filter, data) if filter else [data]
            return replace(payload, planes=tuple(map(self._compress, planes)), filter=filter)

        if not self._codecs.peer_loaded:
            return coded(None, data)
        sample = b"".join(bytewise.slices(data))

        def seconds(filter: Filter | None) -> float:
            on_the_wire = _size(coded(filter, sample)) / rate
            return on_the_wire + bool(filter) * len(sample) * _BYTEWISE_BYTE_SECONDS

        return coded(min((None, *bytewise.FILTERS), key=seconds), data)

    def _with_numpy(
        self, payload: Payload, data: bytes, old: bytes | None, element: int, rate: float
    ) -> Payload:
        """Follow the method of this payload or of its base, and search anew if it disappoints."""
        if len(self._methods) > 4096:
            self._methods.clear()
        name = payload.keep or payload.size
        method = self._methods.get(name) or self._methods.get(payload.base) or _Method()
        self._methods[name] = method
        method.seconds += len(data) / rate
        base = _Base(bool(old) + (payload.base == name))
        settled = method.coding and base <= method.base
        if method.seconds < (_REVIEW_SECONDS if settled else _SEARCH_SECONDS):
            packed = self._follow(method, payload, data, old, rate)
            change = (_size(packed) / len(data) + 0.02) / (method.ratio + 0.02)
            # Noise that merely varies from one payload to the next must not cause endless searches.
            if not method.coding or 0.85 < change < 1.18 or method.seconds < 10 * _SEARCH_SECONDS:
                return packed
        if settled:  # The machine may have been busy only for a while.
            self._slowness.append(max(1.0, min(self._slowness) / 2))
        method = self._methods[name] = self._search(data, old, element, rate)
        packed = self._try_pcodec(
            method, self._follow(method, payload, data, old, rate), data, rate
        )
        method.ratio, method.base = _size(packed) / len(data), base
        return packed

    def _search(self, data: bytes, old: bytes | None, element: int, rate: float) -> _Method:
        from outboard.protocol.choosing import choose
        from outboard.protocol.palette import to_palette

        rate *= min(self._slowness)
        coding = choose(data, old, element, rate, self._compress)
        if coding.ratio > 0.12 and rate < 50e6 and (reduced := to_palette(data)):
            indexed = choose(reduced.indices, None, 1, rate, self._compress)
            if indexed.ratio / 4 < 0.8 * coding.ratio:
                return _Method(indexed, palette=True)
        return _Method(coding)

    def _try_pcodec(self, method: _Method, filtered: Payload, data: bytes, rate: float) -> Payload:
        """It learns from all of a payload, so a sample would not show what it can do."""
        coding = method.coding
        if not (coding and self._codecs.peer_has_pcodec and installed("pcodec")):
            return filtered
        width, size = coding.word, _size(filtered)
        expense = _PCODEC_BYTE_SECONDS * min(self._slowness) * len(data)
        if width < 4 or len(data) % width or _PCODEC_GAIN * size / rate < expense:
            return filtered
        packed = _as_floats(filtered, data, width)
        if (size - _size(packed)) / rate > expense - coding.cost() * len(data):
            method.floats = width
        return min(filtered, packed, key=_size)

    def _follow(
        self, method: _Method, payload: Payload, data: bytes, old: bytes | None, rate: float
    ) -> Payload:
        from outboard.protocol import filters, palette

        coding = method.coding
        if coding is None:
            return replace(payload, planes=(self._compress(data),))
        if method.floats and not len(data) % method.floats:
            return _as_floats(payload, data, method.floats)
        if method.palette and (reduced := palette.to_palette(data)):
            payload, data, old = replace(payload, palette=reduced.values), reduced.indices, None
        elif coding.cost() * min(self._slowness) > (1 - coding.ratio) / rate:
            return replace(payload, planes=(data,))
        began = self._clock()
        filter = coding.filter
        if filter and filter.temporal and not old:
            filter = replace(filter, temporal=False)
        planes: list[Bytes] = filters.apply(filter, data, old) if filter else [data]
        packed = tuple(self._compress(plane, thorough=coding.thorough) for plane in planes)
        if len(data) >= 64 * KIB:
            both_ends = 2 * (self._clock() - began)
            self._slowness.append(max(1.0, both_ends / (coding.cost() * len(data))))
        return replace(payload, planes=packed, filter=filter)


class Unpacker:
    def __init__(self) -> None:
        self._expand = Expander()

    def unpack(self, payload: Payload, old: bytes | None, target: memoryview) -> None:
        """Writes only to `target`, whatever `payload` says."""
        if payload.changed is None:
            self._unpack_words(payload, old, target)
            return
        if old is None:
            raise ProtocolError("a payload refers to a copy that is not kept")
        target[:] = old
        if payload.changed:
            blocks = Blocks(self._expand(payload.changed, Blocks.count(len(old))), len(old))
            gathered = memoryview(bytearray(blocks.size))
            self._unpack_words(payload, blocks.gather(old), gathered)
            blocks.scatter(gathered, target)

    def _unpack_words(self, payload: Payload, old: bytes | None, target: memoryview) -> None:
        if payload.floats:
            if not installed("pcodec") or not payload.planes:
                raise ProtocolError("a payload is in a code that was not offered")
            from outboard.protocol import floats

            floats.expand(payload.planes[0], payload.floats, target)
        elif payload.palette is not None:
            from outboard.protocol.palette import from_palette

            indices = memoryview(bytearray(len(target) // 4))
            self._unpack_planes(payload, None, indices)
            from_palette(payload.palette, indices, target)
        else:
            self._unpack_planes(payload, old, target)

    def _unpack_planes(self, payload: Payload, old: bytes | None, target: memoryview) -> None:
        filter, packed = payload.filter, payload.planes or ()
        if filter is None and len(packed) == 1:
            target[:] = self._expand(packed[0], len(target))
            return
        from outboard.protocol import filters

        sizes = filters.plane_sizes(filter, len(target)) if filter else [0]
        if not filter or not sizes[0] or len(sizes) != len(packed) or (filter.temporal and not old):
            raise ProtocolError("a filter does not fit its payload")
        filters.undo(filter, list(map(self._expand, packed, sizes)), old, target)


def _as_floats(payload: Payload, data: bytes, width: int) -> Payload:
    from outboard.protocol import floats

    planes = (floats.compress(data, width),)
    return replace(payload, planes=planes, floats=width, filter=None, palette=None)


def _size(payload: Payload) -> int:
    return sum(map(len, payload.planes or ())) + len(payload.palette or b"")
