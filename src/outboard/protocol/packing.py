"""Payloads to planes and back, spending no more time than the link gives back.

Only zstd is imported here. numpy, behind `choosing`, `filters` and `reductions`, is imported when a
payload first needs it.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from outboard.config.limits import KIB
from outboard.protocol.messages import ProtocolError
from outboard.protocol.planes import Bytes, Compressor, Expander, rotated
from outboard.protocol.records import Payload

if TYPE_CHECKING:
    from outboard.protocol.choosing import Choice

# Each is an amount of time on the wire, for the bytes as they are, that justifies an expense.
_IMPORT_SECONDS = 0.05
_SEARCH_SECONDS = 0.003
_REVIEW_SECONDS = 0.5

_NOISY_BYTE_SECONDS = 6e-9
"""What finding, applying and undoing a filter costs, for data such as a camera's."""
_FILTERS_EDGE = 0.1
"""The share of the bytes that a filter may save beyond what a quick look shows."""

_SLICES, _SLICE_BYTES = 16, 264
_SMALLEST_FILTERED = 4 * KIB


@dataclass(slots=True)
class _Habit:
    """What worked for the last payload of its kind."""

    choice: "Choice | None" = None
    palette: bool = False
    ratio: float = 1.0
    kinship: int = 0
    """What the search had to compare with: 0 nothing, 1 another payload, 2 its own last bytes."""
    seconds: float = 0.0
    """Time on the wire that it has served for."""


class Packer:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.filters_wanted = False
        self._clock = clock
        self._squeeze = Compressor()
        self._habits: dict[int, _Habit] = {}
        self._slowness = deque([1.0], maxlen=4)
        """How much longer than modelled recent payloads took, on this machine as it is now."""

    def pack(
        self, plain: Payload, data: bytes, old: bytes | None, element: int, rate: float, warm: bool
    ) -> Payload:
        """Returns `plain` if raw is best. `old` is its base; `warm`, that both ends have numpy."""
        if not warm and len(data) / rate > _IMPORT_SECONDS:
            squeezed = self._squeeze(data)
            warm = len(squeezed) / rate > _IMPORT_SECONDS
            if not warm and len(squeezed) < 0.98 * len(data) and data != old:
                self.filters_wanted = True
                return replace(plain, planes=(squeezed,))
        payload = plain
        slices, old_slices = _slices(data), _slices(old or b"")
        if old and any(map(bytes.__eq__, slices, old_slices)):
            self.filters_wanted = True
            if warm or data == old:
                payload, data, old = self._changes(plain, data, old)
                slices, old_slices = _slices(data), _slices(old)
        if self._is_noise(b"".join(slices), b"".join(old_slices), rate):
            return plain if payload is plain else replace(payload, planes=(data,))
        self.filters_wanted |= len(data) >= _SMALLEST_FILTERED
        if warm and len(data) >= _SMALLEST_FILTERED:
            packed = self._as_usual(payload, data, old, element, rate)
        else:
            packed = replace(payload, planes=(self._squeeze(data),))
        return packed if _size(packed) < 0.98 * plain.size else plain

    def _changes(self, plain: Payload, data: bytes, old: bytes) -> tuple[Payload, bytes, bytes]:
        if data == old:
            return replace(plain, changed=b""), b"", b""
        from outboard.protocol.reductions import Blocks

        blocks = Blocks.changed(data, old)
        # Gathering blocks breaks up rows, so it must save a good deal.
        if blocks.size > 0.7 * len(data):
            return plain, data, old
        payload = replace(plain, changed=self._squeeze(blocks.bitmap))
        return payload, blocks.gather(data), blocks.gather(old)

    def _is_noise(self, sample: bytes, old: bytes, rate: float) -> bool:
        """Whether no filter can pay: it is too unlike its neighbours in space and in time."""
        # 24 bytes hold whole pixels of most sizes; every fourth byte includes the weightiest.
        views = [sample, _xor(sample[24:], sample[:-24])[3::4], _xor(sample, old)[3::4]]
        worthwhile = min(0.97, _FILTERS_EDGE + 1 - rate * _NOISY_BYTE_SECONDS)
        return all(len(self._squeeze(view)) >= worthwhile * len(view) for view in views)

    def _as_usual(
        self, payload: Payload, data: bytes, old: bytes | None, element: int, rate: float
    ) -> Payload:
        """Follow the habit of this payload or of its base, and search anew if that disappoints."""
        if len(self._habits) > 4096:
            self._habits.clear()
        name = payload.keep or payload.size
        habit = self._habits.get(name) or self._habits.get(payload.base) or _Habit()
        self._habits[name] = habit
        habit.seconds += len(data) / rate
        kinship = bool(old) + (payload.base == name)
        settled = habit.choice and kinship <= habit.kinship
        if habit.seconds < (_REVIEW_SECONDS if settled else _SEARCH_SECONDS):
            packed = self._follow(habit, payload, data, old, rate)
            surprise = not 0.85 < (_size(packed) / len(data) + 0.02) / (habit.ratio + 0.02) < 1.18
            # Noise that merely varies from one payload to the next must not cause endless searches.
            if not (habit.choice and surprise and habit.seconds > 10 * _SEARCH_SECONDS):
                return packed
        if settled:  # The machine may have been busy only for a while.
            self._slowness.append(max(1.0, min(self._slowness) / 2))
        habit = self._habits[name] = self._search(data, old, element, rate)
        packed = self._follow(habit, payload, data, old, rate)
        habit.ratio, habit.kinship = _size(packed) / len(data), kinship
        return packed

    def _search(self, data: bytes, old: bytes | None, element: int, rate: float) -> _Habit:
        from outboard.protocol.choosing import choose
        from outboard.protocol.reductions import to_palette

        rate *= min(self._slowness)
        choice = choose(data, old, element, rate, self._squeeze)
        if choice.ratio > 0.12 and rate < 50e6 and (reduced := to_palette(data)):
            indexed = choose(reduced[1], None, 1, rate, self._squeeze)
            if indexed.ratio / 4 < 0.8 * choice.ratio:
                return _Habit(indexed, palette=True)
        return _Habit(choice)

    def _follow(
        self, habit: _Habit, payload: Payload, data: bytes, old: bytes | None, rate: float
    ) -> Payload:
        from outboard.protocol import choosing, filters, reductions

        choice = habit.choice
        if choice is None:
            return replace(payload, planes=(self._squeeze(data),))
        if habit.palette and (reduced := reductions.to_palette(data)):
            payload, data, old = replace(payload, palette=reduced[0]), reduced[1], None
        elif choice.cost() * min(self._slowness) > (1 - choice.ratio) / rate:
            return replace(payload, planes=(data,))
        began = self._clock()
        if old and choice.moving:
            payload = replace(payload, shift=choosing.motion(data, old, choice.moving))
            old = rotated(old, payload.shift)
        filter = choice.filter
        if filter and filter.temporal and not old:
            filter = replace(filter, temporal=False)
        planes: list[Bytes] = filters.apply(filter, data, old) if filter else [data]
        packed = tuple(self._squeeze(plane, thorough=choice.thorough) for plane in planes)
        if len(data) >= 64 * KIB:
            both_ends = 2 * (self._clock() - began)
            self._slowness.append(max(1.0, both_ends / (choice.cost() * len(data))))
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
            from outboard.protocol.reductions import Blocks

            bitmap = self._expand(payload.changed, Blocks.bitmap_size(len(old)))
            blocks = Blocks(bitmap, len(old))
            gathered = memoryview(bytearray(blocks.size))
            self._unpack_words(payload, blocks.gather(old), gathered)
            blocks.scatter(gathered, target)

    def _unpack_words(self, payload: Payload, old: bytes | None, target: memoryview) -> None:
        if payload.palette is None:
            self._unpack_planes(payload, old, target)
            return
        from outboard.protocol.reductions import from_palette

        indices = memoryview(bytearray(len(target) // 4))
        self._unpack_planes(payload, None, indices)
        from_palette(payload.palette, indices, target)

    def _unpack_planes(self, payload: Payload, old: bytes | None, target: memoryview) -> None:
        filter, packed = payload.filter, payload.planes or ()
        if filter is None and len(packed) == 1:
            target[:] = self._expand(packed[0], len(target))
            return
        from outboard.protocol import filters

        sizes = filters.plane_sizes(filter, len(target)) if filter else [0]
        if not filter or not sizes[0] or len(sizes) != len(packed) or (filter.temporal and not old):
            raise ProtocolError("a filter does not fit its payload")
        base = old and rotated(old, payload.shift)
        filters.undo(filter, list(map(self._expand, packed, sizes)), base, target)


def _slices(data: bytes) -> list[bytes]:
    step = max(_SLICE_BYTES, len(data) // _SLICES // 24 * 24)
    return [data[start : start + _SLICE_BYTES] for start in range(0, len(data), step)]


def _xor(one: bytes, other: bytes) -> bytes:
    return (int.from_bytes(one) ^ int.from_bytes(other)).to_bytes(len(one))


def _size(payload: Payload) -> int:
    return sum(map(len, payload.planes or ())) + len(payload.palette or b"")
