"""How to make again the bytes that only members hold.

The lineage is a log of what members computed, and of bytes that the client came to know. A slice of
it is the part that matters for the present state. The same slice both keeps the log short and,
after a loss, says what to replay. A checkpoint is just a download: it makes bytes known, and so
cuts the slice there.

A computation may give other bytes when it runs again. So a slice also holds every download that
derives from a computation that it restores, with all that it takes to make that download again.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

from outboard.coherence.blob import Blob, Digest
from outboard.coherence.buffer import UNTOUCHED, Buffer, Effect, Span
from outboard.coherence.region import Region, difference, from_intervals, intersection, union

ENTRY_BYTES = 512
"""Roughly what an entry costs in memory, beside its blob or its commands."""


class Computation:
    """Something that members run."""

    effects: tuple[Effect, ...]
    weight = ENTRY_BYTES
    ended = False


class Known:
    """At this point in the log, a region equals a blob from `offset` on."""

    __slots__ = ("blob", "buffer", "made", "offset", "only_checked", "region")
    weight = ENTRY_BYTES

    def __init__(
        self, buffer: Buffer, region: Region, blob: Blob, offset: int = 0, made: Region = ()
    ) -> None:
        self.buffer = buffer
        self.region = region
        self.blob = blob
        self.offset = offset
        self.made = made
        """The part that derives from computations in the log, which a replay must reproduce."""
        self.only_checked = False
        """Whether the last slice kept it, and its blob, for nothing but that."""

    def spans(self, part: Region) -> list[Span]:
        """Where some of its region is in the blob."""
        layout = Buffer(self.buffer.size)
        layout.hold(self.region, self.blob, self.offset)
        return layout.within(part)


class Gap(Computation):
    """Stands for all that happened before a log began. It cannot be replayed."""

    def __init__(
        self, live: Iterable[Buffer], running: Sequence[Computation], downloads: list[Blob]
    ) -> None:
        self.effects = tuple(Effect(each, (), _awaited(each), _awaited(each)) for each in live)
        self._running = running
        self._downloads = len(downloads)
        for blob in downloads:
            assert blob.waiters is not None
            blob.waiters.append(self._count)

    def _count(self) -> None:
        self._downloads -= 1

    @property
    def ended(self) -> bool:  # type: ignore[override]
        return not self._downloads and all(each.ended for each in self._running)


Entry = Computation | Known


class Lineage:
    def __init__(self, recording: bool) -> None:
        self.recording = recording
        self.protected = recording
        """Whether the log can restore the present state: it is recording, and has no gap."""
        self.log: list[Entry] = []
        self.checks = 0
        """Those that a replay has yet to make. Until then the log is needed whole."""
        self.growth = 0
        """All the bytes that it has ever gained."""
        self.nanoseconds = 0
        """Device time since it was last considered for a checkpoint."""

    def note(self, entry: Entry, size: int = 0) -> None:
        if self.recording:
            self.log.append(entry)
            self.growth += entry.weight + size

    @contextmanager
    def aside(self, entries: list[Entry]) -> Iterator[None]:
        """Meanwhile, what is noted goes to `entries` and not to the log."""
        log, self.log = self.log, entries
        try:
            yield
        finally:
            self.log = log

    def compact(self, live: Iterable[Buffer]) -> None:
        self.log = sliced(self.log, live)
        self.protected = not (self.log and isinstance(self.log[0], Gap))

    def take(self) -> list[Entry]:
        """The log, for a replay that will write it anew."""
        log, self.log = self.log, []
        return log

    def abandon(self) -> None:
        self.recording, self.protected, self.log = False, False, []

    def restart(self, gap: Gap, live: Iterable[Buffer]) -> None:
        self.recording, self.log = True, [gap]
        self.compact(live)

    def _blobs(self) -> set[Blob]:
        return {entry.blob for entry in self.log if isinstance(entry, Known)}

    @property
    def weight(self) -> int:
        """All that it keeps alive, in memory or on disk."""
        return sum(entry.weight for entry in self.log) + sum(blob.size for blob in self._blobs())

    def memory(self) -> tuple[int, list[Blob]]:
        """How much of that is in memory, and the downloads that will add to it."""
        blobs = self._blobs()
        resident = sum(entry.weight for entry in self.log) + sum(blob.resident for blob in blobs)
        return resident, [blob for blob in blobs if blob.waiters is not None]

    def ancestors(self, made: dict[Buffer, Region], at: int | None) -> list[Computation]:
        """The computations behind some bytes at a place in the log, back to seen downloads."""
        needed, found = _Bytes(made), []
        for entry in reversed(self.log[:at]):
            if not needed:
                break
            if isinstance(entry, Known):
                if entry.blob.seen or not entry.made:
                    needed.remove(entry.buffer, entry.region)
            elif needed.passes_through(entry):
                found.append(entry)
        return found

    def derived(self, sources: Iterable[Computation]) -> tuple[dict[Buffer, Region], set[Blob]]:
        """The present bytes, and the unseen downloads, that derive from these."""
        wanted = set(sources)
        derived = _Derived(self.log, {n for n, each in enumerate(self.log) if each in wanted})
        return derived.present, derived.unseen


class _Bytes(dict[Buffer, Region]):
    """A set of bytes across buffers. No region in it is empty."""

    def add(self, buffer: Buffer, region: Region) -> None:
        before = self.get(buffer)
        if region and region != before:
            self[buffer] = union(before, region) if before else region

    def remove(self, buffer: Buffer, region: Region) -> bool:
        """True if that took any away."""
        before = self.get(buffer)
        if not (before and region):
            return False
        if left := region != before and difference(before, region):
            self[buffer] = left
        else:
            del self[buffer]
        return left != before

    def meets(self, buffer: Buffer, region: Region) -> bool:
        mine = self.get(buffer)
        return bool(mine and region and (mine == region or intersection(mine, region)))

    def passes_through(self, computation: Computation, *, anyway: bool = False) -> bool:
        """If a computation may write any of these, go back to what is needed before it."""
        effects = computation.effects
        if not (anyway or (self and any(self.meets(each.buffer, each.writes) for each in effects))):
            return False
        for effect in effects:
            self.remove(effect.buffer, effect.sure)
        for effect in effects:
            self.add(effect.buffer, effect.needs)
        return True


def _awaited(buffer: Buffer) -> Region:
    """The bytes that the client does not have yet."""
    spans = [s for s in buffer if not s.piece.blob or s.piece.blob.waiters is not None]
    return from_intervals((span.start, span.end) for span in spans)


def sliced(log: list[Entry], live: Iterable[Buffer]) -> list[Entry]:
    """The shortest log that restores the present state, finishes all work, and can be checked."""
    wanted = _Bytes()
    present: list[Entry] = []
    for buffer in live:
        wanted.add(buffer, _awaited(buffer))
        present += _held(buffer)

    # A download that nobody has seen takes the replay's bytes, so its ancestors are restored too.
    replaced: dict[int, Region] = {}
    while True:
        kept = _backward(log, _Bytes(wanted), replaced)
        derived = _Derived(log, kept.keys())
        if derived.replaceable == replaced:
            break
        replaced = derived.replaceable
    # What runs only to reproduce a seen download leaves nothing behind, and needs no check itself.
    if len(derived.downloads) > len(replaced):
        kept = _backward(log, wanted, derived.downloads)

    shortest = [log[index] for index in sorted(kept)] + present
    uses = Counter(entry.blob for entry in shortest if isinstance(entry, Known))
    for index, restores in kept.items():
        if isinstance(entry := log[index], Known):
            made = derived.downloads.get(index, ())
            entry.made = entry.region if made and type(entry.blob) is Digest else made
            entry.only_checked = not restores and uses[entry.blob] == 1
    return shortest


def _backward(log: list[Entry], needed: _Bytes, checks: dict[int, Region]) -> dict[int, bool]:
    """The entries that make the needed bytes, and those downloads' regions, and end all work.

    Each is False if it is there only as such a download.
    """
    kept: dict[int, bool] = {}
    for index in range(len(log) - 1, -1, -1):
        entry = log[index]
        if not isinstance(entry, Known):
            if needed.passes_through(entry, anyway=not entry.ended):
                kept[index] = True
        elif entry.blob.waiters is not None:
            needed.add(entry.buffer, entry.region)
            kept[index] = True
        elif type(entry.blob) is Digest:
            if index in checks:
                needed.add(entry.buffer, entry.region)
                kept[index] = False
        elif (restores := needed.remove(entry.buffer, entry.region)) or index in checks:
            needed.add(entry.buffer, checks.get(index, ()))
            kept[index] = restores
    return kept


class _Derived:
    """All that derives from some computations of a log."""

    def __init__(self, log: list[Entry], sources: Collection[int]) -> None:
        self.present = _Bytes()
        """The bytes that do, at the log's end."""
        self.downloads: dict[int, Region] = {}
        """By index in the log, the part of each download that does."""
        self.replaceable: dict[int, Region] = {}
        self.unseen: set[Blob] = set()
        """Those of them that nobody has seen. A seen one is checked, so it passes nothing on."""
        present = self.present
        first = min((n for n in sources if isinstance(log[n], Computation)), default=len(log))
        for index in range(first, len(log)):
            entry = log[index]
            if isinstance(entry, Known):
                self._follow(index, entry)
            elif index in sources or (
                present and any(present.meets(each.buffer, each.needs) for each in entry.effects)
            ):
                for effect in entry.effects:
                    present.add(effect.buffer, effect.writes)
            elif present:
                for effect in entry.effects:
                    present.remove(effect.buffer, effect.writes)

    def _follow(self, index: int, known: Known) -> None:
        blob, buffer = known.blob, known.buffer
        made = known.made and intersection(known.made, self.present.get(buffer, ()))
        self.present.remove(buffer, known.region)
        if made and not blob.status:
            self.downloads[index] = made
            if not blob.seen:
                self.replaceable[index] = made
                self.unseen.add(blob)
        if blob in self.unseen:
            self.present.add(buffer, made or known.region)


def _held(buffer: Buffer) -> list[Known]:
    """The client's copy. Rows that lie end to end in one blob make one entry, not one each."""
    runs: list[tuple[Blob, int, list[tuple[int, int]]]] = []
    open_runs: dict[tuple[Blob, int], list[tuple[int, int]]] = {}
    for span in buffer:
        blob = span.piece.blob
        if blob and blob.waiters is None and span.piece is not UNTOUCHED:
            rows = open_runs.pop((blob, span.offset), None)
            if rows is None:
                runs.append((blob, span.offset, rows := []))
            rows.append((span.start, span.end))
            open_runs[blob, span.offset + span.size] = rows
    return [Known(buffer, from_intervals(rows), blob, offset) for blob, offset, rows in runs]
