"""Steps, and recognising one that has been seen before.

A step is the launches and copies that a program gives between two waits. It ends sooner where the
program reads, flushes, or changes one of the step's buffers itself. Two steps share a template if
their commands have the same forms, and their buffers the same roles and sizes. So buffers that
swap or are made anew, and values that change, still make a repeat.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, compress, count, islice
from operator import attrgetter, is_not
from typing import Any, NamedTuple

from outboard.coherence.buffer import Buffer, Effect
from outboard.coherence.lineage import ENTRY_BYTES, Computation
from outboard.protocol import messages as m
from outboard.protocol.analysis import Access
from outboard.protocol.steps import filled
from outboard.work import footprints
from outboard.work.commands import Command, deciding
from outboard.work.footprints import Touch
from outboard.work.program import Program

_TEMPLATES = 1024
_EXACT = 64
_VARIANTS = 8
"""Footprints that a template keeps, for as many sets of the values that decide them."""

_COMMAND_BYTES = 128
_form, _buffers, _values, _size, _id = map(attrgetter, ("form", "buffers", "values", "size", "id"))


class Footprint:
    """What a template's commands do, for one set of deciding values."""

    def __init__(self, touches: list[Touch], buffers: tuple[Buffer, ...]) -> None:
        self.touches = touches
        self.knowledge = 0
        """How many answers the analyst had given when this was last found up to date."""
        self.outputs = list(dict(chain.from_iterable(each.outputs for each in touches)).items())
        """The roles that may be written, each with the predictor of its last writer."""
        self.provable: list[int] = []
        """The commands whose proofs have yet to be asked for."""
        self._buffers = buffers
        self._effects = footprints.merged([each.uses for each in touches], buffers)

    def effects(self, buffers: tuple[Buffer, ...]) -> tuple[Effect, ...]:
        if buffers != self._buffers:
            effects = list(self._effects)
            for role in compress(count(), map(is_not, buffers, self._buffers)):
                old, buffer = effects[role], buffers[role]
                effects[role] = Effect(buffer, old.needs, old.writes, old.sure)
                buffer.element = buffer.element or old.buffer.element
            self._buffers, self._effects = buffers, tuple(effects)
        return self._effects


class Template:
    """All that has been worked out for a step, for its repeats to use."""

    def __init__(
        self, commands: Sequence[Command], roles: Iterable[int], sizes: Sequence[int]
    ) -> None:
        self.sizes = sizes
        """Of the buffer in each role."""
        self.forms = [command.form for command in commands]
        remaining = iter(roles)
        self.roles = [tuple(islice(remaining, len(command.buffers))) for command in commands]
        """For each command, the role of each of its buffers."""
        self.programs = list({form.kernel.program: None for form in self.forms if form.kernel})
        self.repeats = -1
        """How many times it has been found again."""
        self.able: tuple[int, list[int]] = (-1, [])
        """An epoch of the pool, and the members that could then run it if they had room."""
        self.plan: Any = None
        """The planner's own notes on it."""
        self._knowledge = -1
        self._deciding: dict[int, int] = {}
        """The places of the values that decide its footprint, each with its command."""
        self._erratic: set[int] = set()
        """Commands whose deciding values keep changing, so that a proof would never be used."""
        self._footprints: dict[tuple[bytes, ...], Footprint] = {}

    def messages(self, ids: Sequence[int], values: Iterable[bytes]) -> list[m.Launch | m.Copy]:
        """Its commands, for the buffer in each role and all the values in turn."""
        remaining = iter(values)
        return [
            filled(form.message, [ids[role] for role in roles], remaining)
            for form, roles in zip(self.forms, self.roles, strict=True)
        ]

    def footprint(self, step: "Step", knowledge: int) -> Footprint:
        if knowledge != self._knowledge:
            self._knowledge = knowledge
            self._find_deciding(step.commands)
        key = tuple(map(step.values.__getitem__, self._deciding))
        found = self._footprints.get(key)
        if found and found.knowledge == knowledge:
            return found
        touches = [
            footprints.touch(command, self.roles[index], proofs=index not in self._erratic)
            for index, command in enumerate(step.commands)
        ]
        if not found or found.touches != touches:
            if not found and len(self._footprints) == _VARIANTS:
                self._give_up_on_erratic(step.commands, key)
                return self.footprint(step, knowledge)
            found = self._footprints[key] = Footprint(touches, step.buffers)
        found.knowledge = knowledge
        found.provable = [index for index, each in enumerate(touches) if each.provable]
        return found

    def _find_deciding(self, commands: Sequence[Command]) -> None:
        starts = accumulate([len(command.values) for command in commands], initial=0)
        places = {
            start + place: index
            for index, (form, start) in enumerate(zip(self.forms, starts, strict=False))
            if index not in self._erratic
            for place in deciding(form)
        }
        if places != self._deciding:
            self._deciding, self._footprints = places, {}

    def _give_up_on_erratic(self, commands: Sequence[Command], key: tuple[bytes, ...]) -> None:
        # A launch by itself is cheap to work out anew, and may need its proof to be split.
        if len(commands) > 1:
            for index, *values in zip(self._deciding.values(), key, *self._footprints, strict=True):
                if len(set(values)) > 1:
                    self._erratic.add(index)
        self._footprints = {}
        self._find_deciding(commands)


class Match(NamedTuple):
    template: Template
    buffers: tuple[Buffer, ...]
    ids: tuple[int, ...]
    """Both by role."""
    values: tuple[bytes, ...]


class Templates:
    def __init__(self) -> None:
        self._known: dict[object, Template] = {}
        self._exact: dict[tuple[Command, ...], Match] = {}
        """Recent steps by their very commands, which is quicker to look up."""

    def find(self, commands: list[Command]) -> Match:
        exact = tuple(commands)
        match = self._exact.get(exact)
        if match is None:
            if len(self._exact) == _EXACT:
                self._exact.clear()
            match = self._exact[exact] = self._match(commands)
        match.template.repeats += 1
        return match

    def _match(self, commands: list[Command]) -> Match:
        named = list(chain.from_iterable(map(_buffers, commands)))
        role_of = dict(zip(dict.fromkeys(named), count(), strict=False))
        roles = tuple(map(role_of.__getitem__, named))
        key = tuple(map(_form, commands)), roles, tuple(map(_size, role_of))
        template = self._known.get(key)
        if template is None:
            if len(self._known) == _TEMPLATES:
                self._known = dict(islice(self._known.items(), _TEMPLATES // 2, None))
            template = self._known[key] = Template(commands, roles, key[2])
        values = tuple(chain.from_iterable(map(_values, commands)))
        return Match(template, tuple(role_of), tuple(map(_id, role_of)), values)

    def forget(self, program: Program) -> None:
        self._known = {k: each for k, each in self._known.items() if program not in each.programs}
        self._exact.clear()


class Step(Computation):
    footprint: Footprint
    parent: "Step | None" = None
    place = 0
    """The step that a plan cut this one from, and which of its pieces this is."""
    awaited = False
    """Whether the program has waited for it."""

    def __init__(self, commands: list[Command], templates: Templates) -> None:
        self.commands = commands
        self.template, self.buffers, self.ids, self.values = templates.find(commands)
        self.weight = ENTRY_BYTES + _COMMAND_BYTES * len(commands)

    def measure(self, knowledge: int) -> None:
        """Find its effects, from all that the analyst has said so far."""
        self.footprint = self.template.footprint(self, knowledge)
        self.effects = self.footprint.effects(self.buffers)

    def effects_of(self, accesses: Iterable[Access]) -> tuple[Effect, ...]:
        """For a step of one launch: those of a part."""
        uses = footprints.proven(accesses, self.commands[0].buffers, self.template.roles[0])
        return footprints.merged([uses], self.buffers)
