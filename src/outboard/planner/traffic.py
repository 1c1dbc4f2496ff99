"""Which of a step's bytes would have to move each time that it recurs, and which only once.

An input is *fresh* if the program has just written it, *own* if this step's last repeat did,
*shared* if another step did, and otherwise *lasting*. Fresh bytes travel every time, and lasting
bytes once. Own bytes stay where the step runs. Shared ones come from the working set's home.
"""

from outboard.coherence.blob import Pattern
from outboard.coherence.buffer import Effect
from outboard.coherence.region import size
from outboard.planner.workloads import History
from outboard.work.read_ahead import ReadPredictor
from outboard.work.steps import Step

_MEMORY = 16
"""The share of an output that the program reads is an average over about this many launches."""

Stamps = dict[int, object]
"""By role: what tells whether an input has changed since."""


class Output:
    """What a kernel writes through one parameter. This is the note on its predictor."""

    __slots__ = ("_read_bytes", "_writes", "history", "parameter", "passed")

    def __init__(self, history: History, parameter: int) -> None:
        self.history = history
        self.parameter = parameter
        self.passed = False
        """Whether another step has taken it up."""
        self._read_bytes = self._writes = 0

    def read(self, predictor: ReadPredictor, size: int) -> float | None:
        """The share of it that the program reads, if that has been seen."""
        reads = self.history.record.reads
        if writes := predictor.writes - self._writes:
            share = min((predictor.read_bytes - self._read_bytes) / (writes * size), 1)
            old, weight = reads.get(self.parameter, share), writes / min(predictor.writes, _MEMORY)
            reads[self.parameter] = old + (share - old) * min(weight, 1)
            self._read_bytes, self._writes = predictor.read_bytes, predictor.writes
        return reads.get(self.parameter)


class Traffic:
    """Bytes, by the role of their buffer."""

    def __init__(self, step: Step, before: Stamps, usually_read: float) -> None:
        """`usually_read` is the share of a new kernel's result that the program may read."""
        self.fresh: dict[int, float] = {}
        self.own: dict[int, float] = {}
        self.shared: dict[int, float] = {}
        self.lasting: list[Effect] = []
        self.read: dict[int, float] = {}
        self.passed: dict[int, float] = {}
        self.sources: list[Output] = []
        """What made the shared inputs."""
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
            elif before.get(role, None if maker else stamp) == stamp and not effect.writes:
                self.lasting.append(effect)
            else:
                self.shared[role] = rest
                self.sources += [maker.note] if maker and maker.note else []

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
            self.read[role] = usually_read * written
