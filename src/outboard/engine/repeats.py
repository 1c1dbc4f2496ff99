"""Sending a step that a member has been sent before as its slot, and what has changed."""

from itertools import compress, count
from operator import ne

from msgspec import Struct

from outboard.protocol import messages as m
from outboard.protocol.steps import SLOTS
from outboard.work.steps import Template


class _Slot(Struct, gc=False):
    number: int
    ids: tuple[int, ...]
    values: tuple[bytes, ...]


class Repeats:
    """The client's record of one session's `protocol.steps.Slots`."""

    def __init__(self) -> None:
        self.timed = False
        """Whether the program may ask how long each launch took. This outlasts a session."""
        self.clear()

    def clear(self) -> None:
        self._slots: dict[Template, _Slot] = {}
        """The least recently used first."""

    def encode(
        self, template: Template, ids: tuple[int, ...], values: tuple[bytes, ...]
    ) -> list[m.Request]:
        slots = self._slots
        if slot := slots.pop(template, None):
            slots[template] = slot
            repeat = m.Repeat(slot.number, timed=self.timed)
            if ids != slot.ids:
                for role in compress(count(), map(ne, ids, slot.ids)):
                    repeat.buffers[role] = ids[role]
                slot.ids = ids
            if values != slot.values:
                for place in compress(count(), map(ne, values, slot.values)):
                    repeat.values[place] = values[place]
                slot.values = values
            return [repeat]
        commands = template.messages(ids, values)
        if not template.repeats:
            return [*commands]
        number = len(slots) if len(slots) < SLOTS else slots.pop(next(iter(slots))).number
        slots[template] = _Slot(number, ids, values)
        return [m.Step(number, tuple(commands))]
