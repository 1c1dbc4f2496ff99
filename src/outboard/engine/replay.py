"""Turning a lineage back into commands, and checking that they give what they gave before."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from outboard.coherence.buffer import Buffer
from outboard.coherence.lineage import Entry, Known
from outboard.engine.launch import Launching
from outboard.engine.task import Order, Task
from outboard.engine.transfers import Span

if TYPE_CHECKING:
    from outboard.engine.engine import Engine
    from outboard.engine.program import Program


class Replay:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._transfers = engine.transfers

    def orders(self, log: list[Entry]) -> list[Order]:
        """A log as commands. What the program has released comes back until its last use."""
        engine = self._engine
        orders: list[Order] = []
        for entry in reversed(log):
            for buffer in _buffers(entry):
                if buffer not in engine.buffers:
                    engine.buffers.add(buffer)
                    orders.append(partial(engine.discard, buffer))
            if isinstance(entry, Known):
                orders += self._restoring(entry)
                continue
            assert isinstance(entry, Task)
            if isinstance(entry, Launching):
                orders += self._reviving(entry.kernel.program)
            entry.restart()
            orders.append(entry.issue)
        return orders[::-1]

    def _reviving(self, program: Program) -> list[Order]:
        programs = self._engine.programs
        if programs.is_live(program):
            return []
        programs.build(program)
        return [partial(self._engine.drop, program)]

    def _restoring(self, known: Known) -> list[Order]:
        """The orders for one entry, last first."""
        if known.blob.waiters is not None:
            return [partial(self._fetch_again, known)]
        put = partial(self._engine.writer.put, known.buffer, known.region, known.blob, known.offset)
        if not known.made or known.blob.status:
            return [put]
        self._engine.recovery.checks += 1
        return [put, _Check(self._engine, known)]

    def _fetch_again(self, known: Known) -> bool:
        blob = known.blob
        spans = self._transfers.fetch(known.buffer, known.region)

        def fill() -> None:
            sources = [piece[1] for _, _, piece in spans if piece[1]]
            if waiting := next((each for each in sources if each.waiters is not None), None):
                assert waiting.waiters is not None
                waiting.waiters.append(fill)
                return
            blob.status = blob.status or min(each.status for each in sources)
            blob.overwrite(0, _gather(spans))
            blob.arrive()
            for each in sources:
                each.seen |= blob.seen

        fill()
        return True


class _Check:
    """Holds a replay until it has reproduced a download, if the program saw that download."""

    def __init__(self, engine: Engine, known: Known) -> None:
        self._recovery = engine.recovery
        self._engine = engine
        self._known = known

    def __call__(self) -> bool:
        known = self._known
        spans = self._engine.transfers.fetch(known.buffer, known.made)
        sources = [piece[1] for _, _, piece in spans if piece[1]]
        if any(blob.waiters is not None for blob in sources):
            return False
        self._recovery.checks -= 1
        if any(blob.status for blob in sources):
            return True
        first = Buffer(0, known.buffer.size)
        first.hold(known.region, known.blob, known.offset)
        again = _gather(spans)
        for blob in sources:
            blob.seen |= known.blob.seen
        if again == _gather(first.within(known.made)):
            return True
        if known.blob.seen:
            self._recovery.diverged()
            return True
        at = 0
        for start, end, (_, _, origin) in first.within(known.made):
            known.blob.overwrite(start - origin, again[at : at + end - start])
            at += end - start
        return True


def _gather(spans: list[Span]) -> bytes:
    return b"".join(blob.slice(a - origin, b - a) for a, b, (_, blob, origin) in spans if blob)


def _buffers(entry: Entry) -> list[Buffer]:
    return [entry.buffer] if isinstance(entry, Known) else [each[0] for each in entry.effects]
