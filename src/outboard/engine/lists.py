"""Sparing a replay the launches that appended to lists, once the program has read those.

A launch that takes its places from a counter may write any of a list, so the list's unread tail
seems to need that launch again; and a second run would put the entries in another order. But the
counter's final value, which the program has seen, proves where the first run stopped.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from outboard.coherence import region
from outboard.coherence.blob import Digest
from outboard.coherence.buffer import Buffer
from outboard.coherence.lineage import Entry, Known
from outboard.coherence.region import Region
from outboard.engine.task import Task
from outboard.protocol import messages as m
from outboard.protocol.analysis import APPEND_BYTES, Append, Counter, Outline


def trimmed(log: list[Entry]) -> list[Entry]:
    """For a log of single commands: the same, with each such launch's writes cut to what it did.

    What the program read of its lists moves up to follow it, so later launches start from that.
    """
    latest = _Backward()
    moved: dict[int, list[Known]] = {}
    for index in reversed(range(len(log))):
        entry = log[index]
        if isinstance(entry, Known):
            latest.take(entry)
            continue
        assert isinstance(entry, Task)
        reads = {each.buffer: latest.pop(each.buffer, []) for each in entry.effects if each.writes}
        kernel = entry.commands[0].form.kernel
        if entry.ended and kernel and kernel.outline and kernel.outline.counters:
            _Launch(log, index, entry, kernel.outline, reads).trim()
            moved[index] = [known for each in reads.values() for known in reversed(each)]
    early = {known for each in moved.values() for known in each}
    return [
        each
        for index, entry in enumerate(log)
        if entry not in early
        for each in (entry, *moved.get(index, ()))
    ]


class _Backward(defaultdict[Buffer, list[Known]]):
    """Going backward through a log, each buffer's seen downloads that no change to it precedes."""

    def __init__(self) -> None:
        super().__init__(list)

    def take(self, known: Known) -> None:
        later = self[known.buffer]
        if not known.made:
            later[:] = [e for e in later if not region.intersection(e.region, known.region)]
        elif _is_certain(known):
            later.append(known)


class _Place(NamedTuple):
    buffer: Buffer
    start: int
    end: int

    @property
    def bytes(self) -> Region:
        return self.start, self.end


class _Launch:
    def __init__(
        self,
        log: list[Entry],
        index: int,
        task: Task,
        outline: Outline,
        reads: dict[Buffer, list[Known]],
    ) -> None:
        self._log, self._index, self._task = log, index, task
        self._outline, self._reads = outline, reads
        (command,) = task.commands
        named = [
            (parameter, each)
            for parameter, each in enumerate(command.form.launch[1].arguments)
            if isinstance(each, m.BufferArgument | m.ImageArgument)
        ]
        self._arguments = {
            parameter: _Place(buffer, each.start, each.end)
            for (parameter, each), buffer in zip(named, command.buffers, strict=True)
        }

    def trim(self) -> None:
        outline, arguments = self._outline, self._arguments
        described = {each.parameter for each in outline.counters}
        described |= {each.parameter for each in outline.appends}
        if not described <= arguments.keys():  # One of them is NULL.
            return
        counters = [self._place(each) for each in outline.counters]
        stores = [self._reach(each) for each in outline.appends]
        stores += [arguments[n] for n in arguments if outline.writes[n] and n not in described]
        # A counter proves nothing if some other store may have changed it.
        if not any(region.intersection(_within(stores, e.buffer), e.bytes) for e in counters):
            for effect in self._task.effects:
                made = _within(stores + counters, effect.buffer)
                effect.writes = region.intersection(effect.writes, made)

    def _reach(self, append: Append) -> _Place:
        whole, low, high = self._arguments[append.parameter], append.start, append.end
        if append.counter:
            if append.counter not in self._outline.counters:
                return whole
            counter = self._place(append.counter)
            first = self._before(counter)
            last = _value(self._reads.get(counter.buffer, ()), counter)
            if last is None or append.stride * last >= APPEND_BYTES:
                return whole
            low = 0 if first is None or first > last else low + append.stride * first
            high += append.stride * last
        return whole._replace(start=whole.start + low, end=whole.start + high)

    def _place(self, counter: Counter) -> _Place:
        buffer, start, _ = self._arguments[counter.parameter]
        return _Place(buffer, start + counter.offset, start + counter.offset + counter.size)

    def _before(self, counter: _Place) -> int | None:
        """A counter's value as the launch began, if the program knows that."""
        for index in reversed(range(self._index)):
            entry = self._log[index]
            if not isinstance(entry, Known):
                writes = (each.writes for each in entry.effects if each.buffer is counter.buffer)
                if any(region.intersection(each, counter.bytes) for each in writes):
                    return None
            elif entry.buffer is counter.buffer and region.intersection(
                entry.region, counter.bytes
            ):
                return _value([entry], counter) if _is_certain(entry) else None
        return 0  # As in any new buffer.


def _is_certain(known: Known) -> bool:
    """Whether its bytes are here, and no replay will change them."""
    blob = known.blob
    return blob.seen and not blob.status and type(blob) is not Digest


def _value(knowns: Sequence[Known], counter: _Place) -> int | None:
    for known in knowns:
        if not region.difference(counter.bytes, known.region):
            data = b"".join(span.data() for span in known.spans(counter.bytes))
            return int.from_bytes(data, "little")
    return None


def _within(places: list[_Place], buffer: Buffer) -> Region:
    return region.union(*[e.bytes for e in places if e.buffer is buffer and e.start < e.end])
