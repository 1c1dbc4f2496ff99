"""Sending a step that a member has been sent before as its slot, and what has changed."""

from itertools import compress, count
from operator import ne

from outboard.protocol import messages as m
from outboard.protocol.steps import SLOTS
from outboard.work.steps import Step, Template


class _Slot:
    __slots__ = ("buffers", "number", "values")

    def __init__(self, number: int, step: Step) -> None:
        self.number = number
        self.buffers = step.buffers
        self.values = step.values


class Repeats:
    """The client's record of one session's `protocol.steps.Slots`."""

    def __init__(self) -> None:
        self._slots: dict[Template, _Slot] = {}
        """The least recently used first."""

    def encode(self, step: Step) -> list[m.Request]:
        template, slots = step.template, self._slots
        if slot := slots.pop(template, None):
            slots[template] = slot
            repeat = m.Repeat(slot.number)
            if step.buffers != slot.buffers:
                for role in compress(count(), map(ne, step.buffers, slot.buffers)):
                    repeat.buffers[role] = step.buffers[role].id
                slot.buffers = step.buffers
            if step.values != slot.values:
                for place in compress(count(), map(ne, step.values, slot.values)):
                    repeat.values[place] = step.values[place]
                slot.values = step.values
            return [repeat]
        commands = [command.message() for command in step.commands]
        if not template.repeats:
            return [*commands]
        number = len(slots) if len(slots) < SLOTS else slots.pop(next(iter(slots))).number
        slots[template] = _Slot(number, step)
        return [m.Step(number, tuple(commands))]
