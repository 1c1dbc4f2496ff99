"""Which bytes commands read and write, from the best that is known of their kernels."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from outboard.cl import constants as cl
from outboard.coherence.buffer import Buffer, Effect
from outboard.coherence.region import Region, difference, from_box, intersection, union
from outboard.protocol import messages as m
from outboard.protocol.analysis import Access, Part
from outboard.work.commands import Command, Form
from outboard.work.program import Kernel
from outboard.work.read_ahead import ReadPredictor

_WORTH_A_PROOF = 65536
"""A whole launch is proven, to trim its transfers, only if its buffers are this large."""

_NAMING = (m.BufferArgument, m.ImageArgument)


class Use(NamedTuple):
    """An `Effect` on whichever buffer has this role."""

    role: int
    needs: Region
    writes: Region
    sure: Region


class Touch(NamedTuple):
    """What one command does."""

    uses: list[Use]
    outputs: list[tuple[int, ReadPredictor]]
    """The roles that it may write."""
    proven: bool
    provable: bool = False
    """Whether it lacks a proof that would be worth asking for."""


def touch(command: Command, roles: Sequence[int], *, proofs: bool = True) -> Touch:
    """`roles` has one for each of the command's buffers."""
    message = command.form.message
    if isinstance(message, m.Copy):
        reads = from_box(message.source_box, message.shape)
        writes = from_box(message.target_box, message.shape)
        return Touch([Use(roles[0], reads, (), ()), Use(roles[1], (), writes, writes)], [], True)

    # With no proof, a launch may touch every byte that its arguments cover. A buffer's flags prove
    # nothing: drivers let kernels write to one that is CL_MEM_READ_ONLY.
    kernel = command.form.kernel
    assert kernel is not None
    uses: list[Use] = []
    outline, outputs, size = kernel.outline, [], 0
    for index, argument in enumerate(message.arguments):
        if isinstance(argument, _NAMING):
            role, region = roles[len(uses)], (argument.start, argument.end)
            buffer = command.buffers[len(uses)]
            buffer.element = buffer.element or kernel.elements[index]
            size += argument.end - argument.start
            if _may_write(kernel, index):
                uses.append(Use(role, region, region, ()))
                outputs.append((role, kernel.predictors[index]))
            else:
                needed = outline is None or outline.reads[index]
                uses.append(Use(role, region if needed else (), (), ()))
    known = False
    if proofs and kernel.accesses:
        key = command.key()
        if (accesses := kernel.accesses.get(key)) is not None:
            return Touch(proven(accesses, command.buffers, roles), outputs, True)
        known = key in kernel.accesses
    return Touch(uses, outputs, False, proofs and not known and size >= _WORTH_A_PROOF)


def _may_write(kernel: Kernel, parameter: int) -> bool:
    return kernel.parameters[parameter].access != cl.KERNEL_ARG_ACCESS_READ_ONLY and (
        kernel.outline is None or kernel.outline.writes[parameter]
    )


def written_roles(forms: Iterable[Form], roles: Iterable[Sequence[int]]) -> list[int]:
    """Those that some commands may write, whatever their values are."""
    written: set[int] = set()
    for form, own in zip(forms, roles, strict=True):
        if form.kernel is None:
            written.add(own[1])
            continue
        naming = [n for n, each in enumerate(form.launch[1].arguments) if isinstance(each, _NAMING)]
        written.update(r for n, r in zip(naming, own, strict=True) if _may_write(form.kernel, n))
    return sorted(written)


def proven(
    accesses: Iterable[Access], buffers: Sequence[Buffer], roles: Sequence[int]
) -> list[Use]:
    """A proof's accesses as uses, for a launch with these buffers."""
    distinct = list(dict(zip(roles, buffers, strict=True)).items())
    uses = []
    for access in accesses:
        role, buffer = distinct[access.buffer]
        needs, writes, sure = access.reads, access.writes, access.sure
        if writes != sure:
            needs = union(needs, difference(writes, sure))
        if max(needs[-1:] + writes[-1:], default=0) > buffer.size:
            inside = (0, buffer.size)
            needs, writes, sure = (intersection(r, inside) for r in (needs, writes, sure))
        uses.append(Use(role, needs, writes, sure))
    return uses


def merged(commands: Iterable[Iterable[Use]], buffers: Sequence[Buffer]) -> tuple[Effect, ...]:
    """What commands do when they run in turn on one member.

    Each buffer has an effect, since a member must allocate even those that it leaves alone.
    """
    effects = tuple(map(Effect, buffers))
    for uses in commands:
        # What a command reads comes before what it writes, through whichever arguments.
        for role, needs, _, _ in uses:
            effect = effects[role]
            if needs and needs != effect.needs:
                effect.needs = _either(effect.needs, difference(needs, effect.sure))
        for role, _, writes, sure in uses:
            if writes:
                effect = effects[role]
                effect.writes = _either(effect.writes, writes)
                effect.sure = _either(effect.sure, sure)
    return effects


def _either(a: Region, b: Region) -> Region:
    return union(a, b) if a and b and a != b else a or b


def joined(parts: Sequence[Part]) -> Part:
    """Consecutive parts as one."""
    if len(parts) == 1:
        return parts[0]
    first, last = parts[0], parts[-1]
    size = tuple(b + n - a for a, b, n in zip(first.offset, last.offset, last.size, strict=True))
    by_buffer: dict[int, list[Access]] = {}
    for part in parts:
        for access in part.accesses:
            by_buffer.setdefault(access.buffer, []).append(access)
    accesses = tuple(
        Access(
            buffer,
            union(*[access.reads for access in each]),
            union(*[access.writes for access in each]),
            union(*[access.sure for access in each]),
        )
        for buffer, each in by_buffer.items()
    )
    return Part(first.offset, size, accesses)
