"""Checking that a replay gives the bytes that the program was given before.

The program must never hold results of two runs of one launch. So when a seen download differs, the
client keeps the first run's bytes, and all that goes with the second run is lost.
"""

from collections import Counter
from collections.abc import Callable, Iterable

from msgspec import Struct

from outboard.cl import constants as cl
from outboard.coherence import region
from outboard.coherence.blob import Digest
from outboard.coherence.buffer import Buffer, Span
from outboard.coherence.lineage import Computation, Known, Lineage
from outboard.coherence.region import Region
from outboard.engine.directory import Directory
from outboard.engine.instructions import Output
from outboard.engine.task import Task

_DIVERGED = (
    "a lost launch gave different results when it was run again, after the program had seen some "
    "of the first. Run the program again."
)

Parts = list[tuple[Buffer, Region]]


class Verify(Struct):
    """An order: compare a download with what the replay has made of it, and then restore it."""

    known: Known


class Refetch(Struct):
    """An order: a download that had not arrived is to come from the replay."""

    known: Known


class Reorder(Struct):
    """An order, given both before and after a launch whose atomics may hand out a list's places.

    Such a launch may write any of the list, so the unread tail seems to go with the second run. But
    if that run gives the same words in another order, and leaves the tail as it found it, then the
    first is taken to have left it too.
    """

    downloads: dict[Buffer, list[Known]]
    """What the client has of the launch's results."""
    tails: Parts
    """The rest of what it may write in those buffers."""
    inputs: dict[Buffer, Region]
    """What it may read."""
    before: list[list[Span]] | None = None


Check = Verify | Refetch | Reorder


class Verifier:
    def __init__(self, directory: Directory, lineage: Lineage, output: Output) -> None:
        self._directory = directory
        self._lineage = lineage
        self._output = output
        self._asked: dict[tuple[Buffer, Region], list[Span]] = {}
        """What the order in hand is looking at."""
        self._deliveries: list[Callable[[], None]] = []

    def carry_out(self, order: Check) -> bool:
        """False while it waits for the replay's bytes."""
        if isinstance(order, Refetch):
            self._refetch(order.known)
        elif self._verify(order.known) if isinstance(order, Verify) else self._reorder(order):
            self._lineage.checks -= 1
            self.interrupt()
        else:
            return False
        while self._deliveries and not self._lineage.checks:
            self._deliveries.pop()()
        return True

    def interrupt(self) -> None:
        """The order in hand must ask again, if it is not over."""
        self._asked.clear()

    def _look(self, parts: Parts) -> list[list[Span]] | None:
        """The replay's present bytes, once they have all arrived."""
        for part in parts:
            if part not in self._asked:
                self._asked[part] = self._directory.peek(*part)
        found = [self._asked[part] for part in parts]
        return None if any(s.blob.waiters is not None for each in found for s in each) else found

    def _verify(self, known: Known) -> bool:
        blob, made = known.blob, known.made
        found = self._look([(known.buffer, made)])
        if found is None:
            return False
        status, again = _status(found[0]), _gather(found[0])
        if type(blob) is Digest:
            if status or Digest.of([again]).data != blob.data:
                self._diverged(known, status)
            else:
                self._lineage.note(known)
            return True
        first = _spans([known], made)
        if status or again != _gather(first):
            if blob.seen:
                self._diverged(known, status)
                made = ()
            else:
                data, at = bytearray(blob.slice(0, blob.size)), 0
                for span in first:
                    data[span.offset : span.offset + span.size] = again[at : (at := at + span.size)]
                blob.status = status
                blob.overwrite(data)
        self._directory.store(known.buffer, known.region, blob, known.offset, made)
        return True

    def _diverged(self, known: Known, status: int) -> None:
        """A download that could not be made again leaves every computation in doubt."""
        if status:
            self._lose(each for each in self._lineage.log if isinstance(each, Computation))
        else:
            self._lose(self._lineage.ancestors({known.buffer: known.made}, None))
            self._output.cause = _DIVERGED

    def _lose(self, sources: Iterable[Computation]) -> None:
        present, unseen = self._lineage.derived(sources)
        for blob in unseen:
            blob.status = cl.OUT_OF_RESOURCES
        for buffer, lost in present.items():
            if buffer in self._directory.buffers:
                self._directory.mark_lost(buffer, lost)

    def _reorder(self, order: Reorder) -> bool:
        if order.before is None:
            order.before = self._look(order.tails)
            return order.before is not None
        heads = [(b, region.union(*[k.region for k in ks])) for b, ks in order.downloads.items()]
        again = self._look(heads)
        if again is None:
            return False
        pairs = [
            (_gather(_spans(order.downloads[buffer], head)), _gather(spans))
            for (buffer, head), spans in zip(heads, again, strict=True)
        ]
        if all(a == b for a, b in pairs) or any(_words(a) != _words(b) for a, b in pairs):
            return True
        after = self._look(order.tails)
        if after is None:
            return False
        if not any(map(_status, again)):
            self._restore(order, after)
        return True

    def _restore(self, order: Reorder, after: list[list[Span]]) -> None:
        """Put the first run's lists in place of the second's, which no later launch has used."""
        assert order.before is not None
        heads = [known for each in order.downloads.values() for known in each]
        tails = [
            Known(buffer, (span.start, span.end), span.blob, span.offset, (span.start, span.end))
            for (buffer, _), old, new in zip(order.tails, order.before, after, strict=True)
            if not _status(old) and _gather(old) == _gather(new)
            for span in old
        ]
        for known in heads:
            known.blob.seen = True
        # The tails are as good as downloads from just before the launch, and derive as those would.
        log = self._lineage.log
        at = next(n for n in reversed(range(len(log))) if isinstance(log[n], Task))
        sources = [log[at], *self._lineage.ancestors(order.inputs, at)]
        log[at:at] = [known for known in tails if not known.blob.seen]
        # Rounding would have changed the words, so only atomics can be the cause.
        self._lose(each for each in sources if isinstance(each, Task) and has_atomics(each))
        self._output.cause = _DIVERGED
        for known in heads + tails:
            self._directory.store(known.buffer, known.region, known.blob, known.offset)

    def _refetch(self, known: Known) -> None:
        blob = known.blob
        spans = self._directory.fetch(known.buffer, known.region)

        def deliver() -> None:
            if self._lineage.checks:
                self._deliveries.append(deliver)
            elif waiting := [s.blob.waiters for s in spans if s.blob.waiters is not None]:
                waiting[0].append(deliver)
            else:
                blob.status = blob.status or _status(spans)
                blob.overwrite(_gather(spans))
                blob.arrive()
                for span in spans:
                    span.blob.seen |= blob.seen

        deliver()


def has_atomics(task: Task) -> bool:
    kernels = [form.kernel for form in task.template.forms if form.kernel]
    return any(
        each.outline.atomic if each.outline else b"atom" in each.program.encoded for each in kernels
    )


def _spans(downloads: list[Known], wanted: Region) -> list[Span]:
    layout = Buffer(downloads[0].buffer.size)
    for known in downloads:
        layout.hold(known.region, known.blob, known.offset)
    return layout.within(wanted)


def _gather(spans: list[Span]) -> bytes:
    return b"".join([span.data() for span in spans])


def _status(spans: list[Span]) -> int:
    return min([span.blob.status for span in spans], default=0)


def _words(data: bytes) -> Counter[int]:
    return Counter(data if len(data) % 4 else memoryview(data).cast("I"))
