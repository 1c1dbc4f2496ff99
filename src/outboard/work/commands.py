"""The commands that members run: launches and copies."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from outboard.coherence.buffer import Buffer
from outboard.protocol import messages as m
from outboard.protocol.steps import filled
from outboard.work.program import Kernel


class Ticket(Protocol):
    """Whatever is to hear that a command has ended."""

    def finish(self, status: int, nanoseconds: int) -> None: ...


class Form(Struct, frozen=True, cache_hash=True):
    """A command without its buffers and values. A step repeats when its forms do."""

    kernel: Kernel | None
    """None for a copy."""
    message: m.Launch | m.Copy
    """With 0 for each buffer, and no bytes for each value."""

    @property
    def launch(self) -> tuple[Kernel, m.Launch]:
        assert self.kernel is not None and isinstance(self.message, m.Launch)
        return self.kernel, self.message


class Command(Struct, frozen=True, eq=False, gc=False):
    """A kernel object gives the very same one again while its arguments stay as they are."""

    form: Form
    buffers: tuple[Buffer, ...]
    values: tuple[bytes, ...] = ()
    """Both in the order of the arguments. A copy's buffers are its source and its target."""

    def message(self) -> m.Launch | m.Copy:
        return filled(self.form.message, [buffer.id for buffer in self.buffers], self.values)

    def aliases(self) -> tuple[int, ...]:
        """Each buffer's place among the distinct ones, which is how a proof names it."""
        places: dict[Buffer, int] = {}
        return tuple([places.setdefault(buffer, len(places)) for buffer in self.buffers])

    def key(self) -> object:
        """All that a proof depends on."""
        return self.form, self.aliases(), tuple([self.values[n] for n in deciding(self.form)])


def deciding(form: Form) -> list[int]:
    """The places, among a command's values, of those that reach an index or a condition."""
    outline = form.kernel and form.kernel.outline
    if not (outline and outline.deciding):
        return []
    values = [n for n, each in enumerate(form.launch[1].arguments) if type(each) is bytes]
    return [place for place, parameter in enumerate(values) if parameter in outline.deciding]


def launch_form(
    kernel: Kernel,
    arguments: Sequence[m.Argument],
    offset: m.Range | None,
    size: m.Range,
    group: m.Range | None,
) -> Form:
    launch = m.Launch(kernel.program.id, kernel.name, tuple(arguments), offset, size, group)
    return Form(kernel, launch)


def copy(
    source: Buffer, target: Buffer, source_box: m.Box, target_box: m.Box, shape: m.Shape
) -> Command:
    return Command(Form(None, m.Copy(0, 0, source_box, target_box, shape)), (source, target))
