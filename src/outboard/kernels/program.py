"""All that is learned from a program's source, before any launch. Nothing is done until asked."""

import re
from functools import cached_property
from typing import Any

from outboard.kernels.lockstep import relies_on_lockstep
from outboard.kernels.lowering import Lowering
from outboard.kernels.parts import Rewriting
from outboard.kernels.source import Source
from outboard.kernels.statements import summarise
from outboard.kernels.summary import Summary
from outboard.kernels.syntax import NotUnderstood
from outboard.protocol.messages import Unit


class Program:
    def __init__(
        self, unit: Unit, members: list[dict[str, int | None]], address_bits: int = 64
    ) -> None:
        """`members` holds each member's macros. Raises NotUnderstood if libclang rejects it."""
        self._sources = source, *others = [Source(unit, each, address_bits) for each in members]
        if any(other.code != source.code for other in others):
            raise NotUnderstood("the members' macros change the code")
        self._lowering = Lowering(source)
        self.kernels: dict[str, Any] = {
            cursor.spelling: cursor
            for cursor in source.functions
            if cursor.is_definition()
            if re.search(r"\b(__)?kernel\b", source.printed(cursor).partition("{")[0])
        }
        """libclang's cursor for each."""

    def summary(self, name: str) -> Summary:
        functions = self._lowering.reached(self.kernels[name])
        kernel = next(iter(functions.values()))
        summary = summarise(kernel, functions, self._sources[0].address_bits)
        summary.lockstep = relies_on_lockstep(functions)
        summary.needs_whole = name in self._rewriting.extended
        if summary.needs_whole and not summary.obstacle and isinstance(self.parts, str):
            summary.obstacle = self.parts
        return summary

    @cached_property
    def parts(self) -> Unit | str:
        """The program that parts run from, or why there is none."""
        try:
            return self._rewriting.unit()
        except NotUnderstood as error:
            return str(error)

    @cached_property
    def _rewriting(self) -> Rewriting:
        return Rewriting(self._sources)
