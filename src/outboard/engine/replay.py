"""Checking that a replay gives the bytes that the program was given before.

The program must never hold results of two runs of one launch. So when a seen download differs, the
client keeps the first run's bytes, and all that goes with the second run is lost.
"""

from collections.abc import Callable, Iterable

from msgspec import Struct

from outboard.cl import constants as cl
from outboard.coherence.blob import Digest
from outboard.coherence.buffer import Span
from outboard.coherence.lineage import Computation, Known, Lineage
from outboard.engine.directory import Directory
from outboard.engine.instructions import Output

_DIVERGED = (
    "a lost launch gave different results when it was run again, after the program had seen some "
    "of the first. Run the program again."
)


class Verify(Struct):
    """An order: compare a download with what the replay has made of it, and then restore it."""

    known: Known


class Refetch(Struct):
    """An order: a download that had not arrived is to come from the replay."""

    known: Known


Check = Verify | Refetch


class Verifier:
    def __init__(self, directory: Directory, lineage: Lineage, output: Output) -> None:
        self._directory = directory
        self._lineage = lineage
        self._output = output
        self._asked: list[Span] | None = None
        """The replay's bytes, for the order in hand."""
        self._deliveries: list[Callable[[], None]] = []

    def carry_out(self, order: Check) -> bool:
        """False while it waits for the replay's bytes."""
        if isinstance(order, Refetch):
            self._refetch(order.known)
        elif self._verify(order.known):
            self._lineage.checks -= 1
            self.interrupt()
        else:
            return False
        while self._deliveries and not self._lineage.checks:
            self._deliveries.pop()()
        return True

    def interrupt(self) -> None:
        """The order in hand must ask again, if it is not over."""
        self._asked = None

    def _verify(self, known: Known) -> bool:
        blob, made = known.blob, known.made
        if self._asked is None:
            self._asked = self._directory.peek(known.buffer, made)
        if any(span.blob.waiters is not None for span in self._asked):
            return False
        status, again = _status(self._asked), _gather(self._asked)
        if type(blob) is Digest:
            if status or Digest.of([again]).data != blob.data:
                self._diverged(known, status)
            else:
                self._lineage.note(known)
            return True
        first = known.spans(made)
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


def _gather(spans: list[Span]) -> bytes:
    return b"".join([span.data() for span in spans])


def _status(spans: list[Span]) -> int:
    return min([span.blob.status for span in spans], default=0)
