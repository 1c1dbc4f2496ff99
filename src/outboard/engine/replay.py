"""Checking that a replay gives the bytes that the program was given before."""

from msgspec import Struct
from msgspec.structs import replace

from outboard.cl import constants as cl
from outboard.coherence.buffer import Buffer, Span
from outboard.coherence.lineage import Known, Lineage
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


class Verifier:
    def __init__(self, directory: Directory, lineage: Lineage, output: Output) -> None:
        self._directory = directory
        self._lineage = lineage
        self._output = output

    def verify(self, known: Known) -> bool:
        """False while it waits for the replay's bytes."""
        directory, blob = self._directory, known.blob
        spans = directory.fetch(known.buffer, known.made)
        if any(span.blob.waiters is not None for span in spans):
            return False
        first = Buffer(known.buffer.size)
        first.hold(known.region, blob, known.offset)
        before, again, made = first.within(known.made), _gather(spans), known.made
        status = min(span.blob.status for span in spans)
        if status or again != _gather(before):
            if blob.seen:
                if any(any(member.outstanding()) for member in directory.members):
                    return False
                self._lose_kin(None if status else known)
                made = ()
            else:
                blob.status, at = status, 0
                for span in before:
                    blob.overwrite(span.offset, again[at : at + span.size])
                    at += span.size
        for span in spans:
            span.blob.seen = True
        directory.store(known.buffer, known.region, blob, known.offset, made)
        self._output.unhold()
        return True

    def _lose_kin(self, known: Known | None) -> None:
        """The program has seen the first run, so whatever goes with the second may not be used.

        None stands for a download that could not be made again, which leaves all in doubt.
        """
        present, unseen = self._lineage.related(known)
        for blob in unseen:
            blob.status = cl.OUT_OF_RESOURCES
        for buffer, region in present.items():
            if buffer in self._directory.buffers:
                self._directory.mark_lost(buffer, region)
        output = self._output
        output.cause = _DIVERGED if known else output.cause
        output.held = [replace(finish, status=cl.OUT_OF_RESOURCES) for finish in output.held]

    def refetch(self, known: Known) -> None:
        blob = known.blob
        spans = self._directory.fetch(known.buffer, known.region)

        def fill() -> None:
            for span in spans:
                if span.blob.waiters is not None:
                    span.blob.waiters.append(fill)
                    return
            blob.status = blob.status or min(span.blob.status for span in spans)
            blob.overwrite(0, _gather(spans))
            blob.arrive()
            for span in spans:
                span.blob.seen |= blob.seen

        fill()


def _gather(spans: list[Span]) -> bytes:
    return b"".join([span.data() for span in spans])
