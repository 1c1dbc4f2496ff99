"""Runs a launch on a real driver with every byte inverted that its proof does not name."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from outboard.coherence import region
from outboard.kernels.analyst import Analyst
from outboard.protocol import messages as m
from outboard.protocol.analysis import Analyse, Analysed, Part, Proof, Prove, Wanted
from outboard.worker import compiler, drivers, transfers
from outboard.worker.kernel import Kernel
from outboard.worker.memory import Memory
from outboard.worker.native import Native

Contents = Sequence[NDArray[np.uint8]]


@cache
def _queue() -> Native:
    return drivers.choose(None, None)


class _Built:
    def __init__(self, recipe: m.Recipe) -> None:
        built, self._kernels = compiler.build(_queue(), 0, recipe)
        if built.status:
            raise RuntimeError(f"a program does not build: {built.log}")
        self._signatures = {signature.name: signature for signature in built.kernels}

    def run(self, launch: m.Launch, before: Contents) -> Contents:
        memory, name = Memory(_queue(), None), launch.kernel
        for number, held in enumerate(before):
            memory.allocate(number, len(held))
            transfers.write(memory, number, (0, len(held)), held.data).wait()
        Kernel(self._kernels[name], self._signatures[name], memory, False).launch(launch)
        after = [np.empty_like(held) for held in before]
        for number, held in enumerate(after):
            transfers.read(memory, number, (0, len(held)), held.data).wait()
        return after


class Trial:
    """One program, as the analyst sees it and as the machine's first device runs it."""

    def __init__(self, recipe: m.Recipe) -> None:
        self._recipe, self._analyst = recipe, Analyst()
        answer = self._analyst.answer(Analyse(0, recipe, None))
        if isinstance(answer, Wanted):
            macros = compiler.probe(_queue(), answer.names, recipe.units[0].options)
            answer = self._analyst.answer(Analyse(0, recipe, [macros or {}]))
        assert isinstance(answer, Analysed)
        self.analysed = answer

    @cached_property
    def _whole(self) -> _Built:
        return _Built(self._recipe)

    @cached_property
    def _rewritten(self) -> _Built:
        assert self.analysed.parts
        return _Built(self.analysed.parts)

    def prove(self, launch: m.Launch, shares: tuple[float, ...]) -> Proof:
        geometry = launch.offset, launch.size, launch.group
        proof = self._analyst.answer(Prove(0, launch.kernel, launch.arguments, *geometry, shares))
        assert isinstance(proof, Proof)
        return proof

    def native(self, launch: m.Launch, before: Contents) -> Contents:
        return self._whole.run(launch, before)

    def difference(self, launch: m.Launch, proof: Proof, before: Contents, native: Contents) -> str:
        """How the launch fails to give native's bytes, whole or in parts. Empty if it does not."""
        whole = Part(launch.offset or (0,) * len(launch.size), launch.size, proof.whole or ())
        if proof.whole is not None and (
            found := self._compare(launch, [whole], (), before, native)
        ):
            return f"whole: {found}"
        if proof.parts and (
            found := self._compare(launch, proof.parts, proof.extra, before, native)
        ):
            return f"in {len(proof.parts)} parts: {found}"
        return ""

    def _compare(
        self, launch: m.Launch, parts: Sequence[Part], extra: tuple[bytes, ...],
        before: Contents, native: Contents,
    ) -> str:  # fmt: skip
        program = self._rewritten if extra else self._whole
        merged = [held.copy() for held in before]
        for part in parts:
            sent = [~held for held in before]
            for access in part.accesses:
                needs = region.union(access.reads, region.difference(access.writes, access.sure))
                _copy(before[access.buffer], sent[access.buffer], needs)
            arguments = launch.arguments + extra
            after = program.run(
                replace(launch, arguments=arguments, offset=part.offset, size=part.size), sent
            )
            for access in part.accesses:
                _copy(after[access.buffer], merged[access.buffer], access.writes)
                _copy(after[access.buffer], sent[access.buffer], access.writes)
            if found := mismatch(after, sent):
                return f"{found}, which the proof says that it does not write"
        return mismatch(merged, native)


def mismatch(got: Contents, expected: Contents) -> str:
    for number, (a, b) in enumerate(zip(got, expected, strict=True)):
        if len(wrong := np.flatnonzero(a != b)):
            return f"{len(wrong)} bytes of buffer {number} differ, from byte {wrong[0]}"
    return ""


def _copy(source: NDArray[np.uint8], target: NDArray[np.uint8], bytes_: m.Region) -> None:
    for start, end in region.intervals(bytes_):
        target[start:end] = source[start:end]
