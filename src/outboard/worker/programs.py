"""A session's programs. Those that come from a snapshot are built when they are first needed."""

import time
from typing import NamedTuple

from msgspec.structs import replace

from outboard.cl import constants as c
from outboard.protocol import messages as m
from outboard.worker import compiler, confine
from outboard.worker.kernel import Kernel
from outboard.worker.memory import Memory
from outboard.worker.native import Refusal
from outboard.worker.output import Output
from outboard.worker.stopwatch import Stopwatch

_CACHED_SHARE = 0.02
"""Of a first build's time, what it takes a driver that has it in a cache."""


class Saved(NamedTuple):
    recipes: dict[int, bytes]
    launched: set[int]


class Programs:
    def __init__(self, memory: Memory, output: Output, stopwatch: Stopwatch) -> None:
        self.recipes: dict[int, bytes] = {}
        """Encoded, for those that have been built without an error."""
        self.launched: set[int] = set()
        self._memory = memory
        self._output = output
        self._stopwatch = stopwatch
        self._kernels: dict[int, dict[str, Kernel]] = {}

    def build(self, program: int, encoded: bytes) -> m.Built:
        self.forget(program)
        recipe, began = m.decode_recipe(encoded), time.monotonic()
        built, kernels = compiler.build(self._memory.queue, program, recipe)
        self._output.take()  # Some compilers talk.
        if built.status:
            return built
        prints = compiler.may_print(recipe)
        self.recipes[program] = encoded
        self._kernels[program] = {
            signature.name: Kernel(kernels[signature.name], signature, self._memory, prints)
            for signature in built.kernels
        }
        seconds = (time.monotonic() - began) * (_CACHED_SHARE if confine.has_cache() else 1)
        return replace(built, prints=prints, again_seconds=seconds)

    def forget(self, program: int) -> None:
        self.recipes.pop(program, None)
        self._kernels.pop(program, None)
        self.launched.discard(program)

    def saved(self) -> Saved:
        return Saved(self.recipes, self.launched)

    def restore(self, saved: Saved) -> None:
        self._kernels = {
            program: kernels
            for program, kernels in self._kernels.items()
            if saved.recipes.get(program) == self.recipes[program]
        }
        self.recipes, self.launched = saved

    def kernel(self, program: int, name: str) -> Kernel:
        self.launched.add(program)
        try:
            return self._kernels[program][name]
        except KeyError:
            if program in self._kernels or program not in self.recipes:
                reason = f"program {program} has no kernel `{name}`"
                raise Refusal(c.INVALID_KERNEL_NAME, reason) from None
        began = time.monotonic_ns()
        self.build(program, self.recipes[program])
        self._stopwatch.delay += time.monotonic_ns() - began
        return self.kernel(program, name)
