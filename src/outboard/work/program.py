"""Programs and their kernels, with all that has been learned about them."""

from __future__ import annotations

import re
from typing import Any

from blake3 import blake3

from outboard.cl import constants as cl
from outboard.protocol import messages as m
from outboard.protocol.analysis import Access, Outline, Proof
from outboard.work.promise import Usage
from outboard.work.read_ahead import ReadPredictor

_SCALARS = {"char": 1, "short": 2, "half": 2, "int": 4, "float": 4, "long": 8, "double": 8}


class Program:
    def __init__(self, recipe: m.Recipe) -> None:
        self.id = 0
        """The engine gives it one."""
        self.recipe = recipe
        self.encoded = m.encode(recipe)
        self.digest = blake3(self.encoded).hexdigest(16)
        self.usage = Usage(recipe)
        self.built = m.Built(0, cl.BUILD_PROGRAM_FAILURE, "")
        """The answer that the program was given."""
        self.answers: dict[int, m.Built] = {}
        """Each member's, by its index."""
        self.sent = 0
        """A bit for each member whose present session has been sent it."""
        self.kernels: dict[str, Kernel] = {}
        self.outlines: dict[str, Outline] = {}
        self.parts: Program | None = None
        """The rewritten program that parts run from, for kernels that need one."""
        self.pinned = False
        """Whether all its launches must go to one member."""
        self.last: int | None = None
        """The member that its latest launch went to."""

    def quote(self, obstacle: str) -> str:
        """The line of source that an obstacle begins by naming, if it does."""
        if not (place := re.match(r"line (\d+)(?: of (.+?))?: ", obstacle)):
            return ""
        unit = self.recipe.units[0]
        named = [text for path, text in unit.headers.items() if path.split("/")[-1] == place[2]]
        texts = named if place[2] else [unit.source]
        lines = texts[0].splitlines() if len(texts) == 1 else []
        return b"".join(lines[int(place[1]) - 1 : int(place[1])]).strip().decode(errors="replace")


class Kernel:
    def __init__(self, program: Program, signature: m.Signature) -> None:
        self.program = program
        self.name = signature.name
        self.parameters = signature.parameters
        self.elements = tuple(_element(each.type_name) for each in signature.parameters)
        self.predictors = tuple(ReadPredictor() for _ in signature.parameters)
        self.signatures: dict[int, m.Signature] = {}
        """Its signature on each member that has built it."""
        self.history: Any = None
        """The planner's own notes on it."""
        self.learn(program.outlines.get(self.name))

    def learn(self, outline: Outline | None) -> None:
        """Take a new summary, which voids all proofs."""
        self.outline = outline
        self.proofs: dict[object, Proof | None] = {}
        """By `Command.key` and shares. None while the analyst is at work."""
        self.accesses: dict[object, tuple[Access, ...] | None] = {}
        """By `Command.key`: what a whole launch does, or None if the analyst could not tell."""


def _element(type_name: str) -> int:
    scalar = re.search("|".join(_SCALARS), type_name)
    return _SCALARS[scalar[0]] if scalar else 0
