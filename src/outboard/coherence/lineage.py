"""How to make again the bytes that only members hold.

The lineage is a log of steps that members ran, and of bytes that the client came to know. Slicing
it backwards from the bytes that are wanted gives the entries that matter. The same slice both
keeps the log short and, after a loss, says what to replay. A checkpoint is just a download: it
makes bytes known, and so cuts the slice there.
"""

from collections.abc import Iterable

from outboard.coherence.blob import Blob
from outboard.coherence.buffer import UNTOUCHED, Buffer
from outboard.coherence.region import Region, difference, from_intervals, intersection, union

Effect = tuple[Buffer, Region, Region, Region]
"""A buffer, the bytes that must be current beforehand, those that may be written, and those that
surely are."""

ENTRY_BYTES = 512
"""Roughly what an entry costs in memory, beside its blob."""


class Step:
    """Something that members run."""

    effects: tuple[Effect, ...]
    ended = False


class Known:
    """At this point in the log, a region equals a blob from `offset` on."""

    __slots__ = ("blob", "buffer", "made", "offset", "region")

    def __init__(
        self, buffer: Buffer, region: Region, blob: Blob, offset: int = 0, made: Region = ()
    ) -> None:
        self.buffer = buffer
        self.region = region
        self.blob = blob
        self.offset = offset
        self.made = made
        """The part that came from steps in the log, which a replay of them must reproduce."""


Entry = Step | Known


def sliced(log: list[Entry], live: Iterable[Buffer]) -> list[Entry]:
    """The shortest log that ends in the present state and finishes all unfinished work."""
    needed: dict[Buffer, Region] = {}
    present: list[Entry] = []
    for buffer in live:
        awaited = [(a, b) for a, b, (_, blob, _) in buffer if not blob or blob.waiters is not None]
        _need(needed, buffer, from_intervals(awaited))
        present += _held(buffer)

    kept: set[int] = set()
    first_step = len(log)
    for index in range(len(log) - 1, -1, -1):
        entry = log[index]
        if isinstance(entry, Known):
            if entry.blob.waiters is not None:
                _need(needed, entry.buffer, entry.region)
            elif entry.buffer not in needed or not _satisfy(needed, entry.buffer, entry.region):
                continue
        elif entry.ended and not (needed and _wanted(needed, entry)):
            continue
        else:
            first_step = index
            for buffer, _, _, sure in entry.effects:
                if sure and buffer in needed:
                    _satisfy(needed, buffer, sure)
            for buffer, needs, _, _ in entry.effects:
                _need(needed, buffer, needs)
        kept.add(index)

    _attribute(log, kept, first_step)
    return [log[index] for index in sorted(kept)] + present


def _held(buffer: Buffer) -> list[Known]:
    """The client's copy. Rows that lie end to end in one blob make one entry, not one each."""
    runs: list[tuple[Blob, int, list[tuple[int, int]]]] = []
    open_runs: dict[tuple[Blob, int], list[tuple[int, int]]] = {}
    for start, end, piece in buffer:
        _, blob, origin = piece
        if blob and blob.waiters is None and piece is not UNTOUCHED:
            rows = open_runs.pop((blob, start - origin), None)
            if rows is None:
                runs.append((blob, start - origin, rows := []))
            rows.append((start, end))
            open_runs[blob, end - origin] = rows
    return [Known(buffer, from_intervals(rows), blob, offset) for blob, offset, rows in runs]


def _need(needed: dict[Buffer, Region], buffer: Buffer, region: Region) -> None:
    before = needed.get(buffer)
    if region and region != before:
        needed[buffer] = union(before, region) if before else region


def _satisfy(needed: dict[Buffer, Region], buffer: Buffer, region: Region) -> bool:
    before = needed.pop(buffer)
    if left := region != before and difference(before, region):
        needed[buffer] = left
    return left != before


def _wanted(needed: dict[Buffer, Region], step: Step) -> bool:
    for buffer, _, writes, _ in step.effects:
        region = needed.get(buffer)
        if region and (region == writes or intersection(region, writes)):
            return True
    return False


def _attribute(log: list[Entry], kept: set[int], first_step: int) -> None:
    """Narrow each download's `made` to what kept steps wrote last, and keep it if that is any."""
    for index in kept:
        if index < first_step and isinstance(entry := log[index], Known):
            entry.made = ()
    remade: dict[Buffer, Region] = {}
    for index in range(first_step, len(log)):
        entry = log[index]
        if isinstance(entry, Known):
            entry.made = intersection(entry.made, remade.get(entry.buffer, ()))
            if entry.made:
                kept.add(index)
            if entry.buffer in remade:
                _satisfy(remade, entry.buffer, entry.region)
            continue
        for buffer, _, writes, _ in entry.effects:
            if index in kept:
                _need(remade, buffer, writes)
            elif buffer in remade:
                _satisfy(remade, buffer, writes)


def weight(log: list[Entry]) -> int:
    """The memory that a log keeps alive."""
    blobs = {entry.blob for entry in log if isinstance(entry, Known)}
    return ENTRY_BYTES * len(log) + sum(blob.size for blob in blobs)
