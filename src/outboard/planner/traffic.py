"""Which of a step's bytes would have to move each time that it recurs, and which only once.

An input is *fresh* if the program has just written it, *own* if this step's last repeat did,
*shared* if another step did, and otherwise *lasting*. Fresh bytes travel every time, and lasting
bytes once. Own bytes stay where the step runs. Shared ones come from the working set's home.
"""

from outboard.coherence.blob import Pattern
from outboard.coherence.region import size
from outboard.planner.learned import KernelCosts
from outboard.work.read_ahead import ReadPredictor
from outboard.work.steps import Step

_MEMORY = 16
"""The share of an output that the program reads is an average over about this many launches."""

Stamps = dict[int, object]
"""By role: what tells whether an input has changed since."""


class Output:
    """What a kernel writes through one parameter. This is the note on its predictor."""

    __slots__ = ("_parameter", "_read_bytes", "_record", "_writes", "passed")

    def __init__(self, record: KernelCosts, parameter: int) -> None:
        self._record, self._parameter = record, parameter
        self.passed = False
        """Whether another step has taken it up."""
        self._read_bytes = self._writes = 0

    def read(self, predictor: ReadPredictor, size: int) -> float | None:
        """The share of it that the program reads, if that has been seen."""
        reads, parameter = self._record.reads, self._parameter
        if writes := predictor.writes - self._writes:
            share = min((predictor.read_bytes - self._read_bytes) / (writes * size), 1)
            old, weight = reads.get(parameter, share), writes / min(predictor.writes, _MEMORY)
            reads[parameter] = old + (share - old) * min(weight, 1)
            self._read_bytes, self._writes = predictor.read_bytes, predictor.writes
        return reads.get(parameter)


class Traffic:
    """Bytes, by the role of their buffer."""

    def __init__(self, step: Step, before: Stamps, usually_read: float) -> None:
        """`usually_read` is the most bytes of a new kernel's result that may be read."""
        self.fresh: dict[int, float] = {}
        self.own: dict[int, float] = {}
        self.shared: dict[int, float] = {}
        self.read: dict[int, float] = {}
        self.passed: dict[int, float] = {}
        """Outputs that the program reads, and those that other steps do."""
        self.stamps: Stamps = {}
        self._inputs(step, before)
        self._outputs(step, usually_read)

    def _inputs(self, step: Step, before: Stamps) -> None:
        own = {predictor for _, predictor in step.footprint.outputs}
        for role, effect in enumerate(step.effects):
            buffer, fresh, rest = effect.buffer, 0, 0
            for span in buffer.within(effect.needs):
                if type(span.piece.blob) is Pattern:
                    continue
                if span.piece.holders:
                    rest += span.end - span.start
                else:
                    fresh += span.end - span.start
            maker = buffer.predictor
            stamp = self.stamps[role] = (buffer.id, buffer.written, maker and maker.writes)
            if fresh:
                self.fresh[role] = fresh
            if not rest:
                continue
            if maker in own:
                self.own[role] = rest
            elif before.get(role, None if maker else stamp) != stamp or effect.writes:
                self.shared[role] = rest
                if maker and maker.note:
                    maker.note.passed = True

    def _outputs(self, step: Step, usually_read: float) -> None:
        unseen = []
        for role, predictor in step.footprint.outputs:
            if written := size(step.effects[role].writes):
                output: Output = predictor.note
                share = output.read(predictor, written)
                if share is None:
                    unseen.append((role not in self.fresh, written, role))
                elif share:
                    self.read[role] = share * written
                if output.passed:
                    self.passed[role] = written
        if unseen and not self.read:
            # The result is probably the largest buffer that the program has not just filled.
            _, written, role = max(unseen)
            self.read[role] = min(written, usually_read)
