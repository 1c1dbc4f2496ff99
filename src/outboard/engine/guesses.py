"""What is sent to a member, as entries that can be foretold; and what a loop of those would do."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from outboard.config.limits import KIB
from outboard.engine.member import Download, Item, Upload
from outboard.engine.repeats import Repeats
from outboard.engine.task import Run
from outboard.protocol import messages as m
from outboard.work.cycles import Cycle, Entry
from outboard.work.footprints import written_roles
from outboard.work.program import Kernel
from outboard.work.steps import Template

_UPLOAD_BYTES = 32 * KIB
_DOWNLOAD_BYTES = 256 * KIB
"""A guess carries its bytes inside its messages, where no later kernel can reach them."""


class Shape(NamedTuple):
    """That of any command but a step, whose shape is its template. Its first field is a buffer."""

    kind: type
    extent: m.Region = ()
    """Its region, counted from its start; or its size."""
    size: int = 0
    """The bytes that it moves over the link."""


def entry_of(item: Item) -> Entry | None:
    """None if it must not be guessed."""
    if type(item) is Run:
        if isinstance(fill := item.message, m.Fill):
            shape = Shape(m.Fill, (fill.end - fill.start, len(fill.pattern)))
            return Entry(shape, (fill.buffer, fill.start, fill.pattern))
        if (task := item.task) and not item.message:
            return Entry(task.template, task.ids + task.values, len(task.ids))
    elif type(item) is Download and item.blob.size <= _DOWNLOAD_BYTES:
        shape = Shape(m.Read, _moved(item.region, -item.region[0]), item.blob.size)
        return Entry(shape, (item.buffer.id, item.region[0]))
    elif type(item) is Upload and item.size <= _UPLOAD_BYTES and not item.waiting:
        shape = Shape(m.Write, _moved(item.region, -item.region[0]), item.size)
        return Entry(shape, (item.buffer.id, item.region[0], item.data()))
    elif type(item) is m.Allocate:
        return Entry(Shape(m.Allocate, (item.size,)), (item.buffer,), allocates=True)
    elif type(item) is m.Free:
        return Entry(Shape(m.Free), (item.buffer,))
    return None


def requests(entry: Entry, repeats: Repeats) -> list[m.Request]:
    shape: Any = entry.shape
    fields: Any = entry.fields
    if type(shape) is Template:
        return repeats.encode(shape, fields[: entry.buffers], fields[entry.buffers :])
    if shape.kind is m.Fill:
        return [m.Fill(fields[0], fields[1], fields[1] + shape.extent[0], fields[2])]
    if shape.kind in (m.Read, m.Write):
        return [shape.kind(fields[0], _moved(shape.extent, fields[1]), *fields[2:])]
    return [shape.kind(fields[0], *shape.extent)]


def commands(entry: Entry) -> int:
    return len(entry.shape.forms) if type(entry.shape) is Template else 1


def is_read(entry: Entry) -> bool:
    return type(entry.shape) is Shape and entry.shape.kind is m.Read


def changed_fields(shape: object) -> list[int]:
    """Those that name a buffer which it may change."""
    if type(shape) is Template:
        return written_roles(shape.forms, shape.roles)
    return [0] if type(shape) is Shape and shape.kind in (m.Allocate, m.Write, m.Fill) else []


def kernels(entries: Iterable[Entry]) -> list[Kernel]:
    steps = [entry.shape for entry in entries if type(entry.shape) is Template]
    return list({form.kernel: None for step in steps for form in step.forms if form.kernel})


def is_harmless(loop: Cycle) -> bool:
    """Whether each coming launch makes the very accesses of one that the program has issued."""
    for entry, varying in zip(loop.turn, loop.varying, strict=True):
        if type(template := entry.shape) is not Template:
            continue
        place = entry.buffers
        for form in filter(lambda each: each.kernel, template.forms):
            kernel, launch = form.launch
            if kernel.outline is None or kernel.outline.steering is None:
                return False
            for parameter, argument in enumerate(launch.arguments):
                if type(argument) is bytes:
                    if place in varying and parameter in kernel.outline.steering:
                        return False
                    place += 1
    return True


def _moved(region: m.Region, by: int) -> m.Region:
    return tuple([bound + by for bound in region])
