"""Runs generated launches on a real driver, each part with only the bytes that its proof names."""

import numpy as np

from outboard.coherence import region
from outboard.kernels.analyst import Analyst
from outboard.protocol.analysis import Analyse, Part, Prove
from outboard.protocol.messages import BufferArgument, Recipe, Unit
from tests.kernels import generator, host


class Trial:
    def __init__(self, queue, seed, **amounts):
        self.queue, self.analyst = queue, Analyst()
        self.cases = generator.cases(seed, **amounts)
        source = generator.source(self.cases)
        analysed = self.analyst.answer(
            Analyse(1, Recipe((Unit(source.encode(), generator.OPTIONS),)), None)
        )
        self.program = host.build(queue.context, source)
        self.rewritten = host.build(queue.context, analysed.parts.units[0].source.decode())

    def prove(self, case):
        views = (
            BufferArgument(n, 4 * word, 4 * (word + generator.WORDS)) for n, word in case.views
        )
        arguments = (*views, *host.values(case))
        question = Prove(1, case.name, arguments, case.offset, case.size, case.group, case.shares)
        return self.analyst.answer(question)

    def agrees(self, case, proof):
        """Whether the launch gives native's bytes both whole and, if it splits, in parts."""
        native = host.launch(
            self.queue, self.program, case, host.contents(), case.offset, case.size
        )
        results = [self._run(case, [Part(case.offset, case.size, proof.whole)], ())]
        if proof.parts:
            results.append(self._run(case, proof.parts, proof.extra))
        return all(np.array_equal(result, native) for result in results)

    def _run(self, case, parts, extra):
        before, merged = host.contents(), host.contents()
        for part in parts:
            sent = [~held for held in before]  # Every bit that is not sent is wrong.
            for access in part.accesses:
                needs = region.union(access.reads, region.difference(access.writes, access.sure))
                _copy(before[access.buffer], sent[access.buffer], needs)
            program = self.rewritten if extra else self.program
            after = host.launch(self.queue, program, case, sent, part.offset, part.size, extra)
            for access in part.accesses:
                _copy(after[access.buffer], merged[access.buffer], access.writes)
        return merged


def _copy(source, target, bytes_):
    for start, end in region.intervals(bytes_):
        target[start:end] = source[start:end]
