"""One launch: what it touches, and sending it, whole or in parts, to members."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING

from outboard.coherence.buffer import Buffer
from outboard.coherence.lineage import Effect
from outboard.coherence.region import difference, from_intervals, intersection, union
from outboard.engine.journal import Decision, Ran
from outboard.engine.task import Run, Task, Ticket
from outboard.protocol import messages as m
from outboard.protocol.analysis import Access, Outline, Part, Proof

if TYPE_CHECKING:
    from outboard.engine.auto.policy import Placed
    from outboard.engine.chunks import Dealer
    from outboard.engine.engine import Engine
    from outboard.engine.habits import Habit
    from outboard.engine.member import Member
    from outboard.engine.program import Kernel

Use = tuple[int, Buffer, int, int, bool]
"""A parameter's index, its buffer, the bytes that it covers, and whether they are writable."""


class Binding:
    """What follows from a kernel's buffer arguments. Launches in a row mostly share one."""

    __slots__ = ("effects", "outputs", "proven", "settled", "size", "uses")

    def __init__(self, kernel: Kernel, uses: tuple[Use, ...]) -> None:
        self.uses = uses
        self.size = 0
        self.outputs: list[tuple[Buffer, Habit]] = []
        self.proven: tuple[Proof, tuple[Effect, ...]] | None = None
        self.settled: tuple[list[Member], m.Range | None] | None = None
        """The usable members and the group size with which its place needs no second thought."""
        outline = kernel.outline
        effects: list[Effect] = []
        for index, buffer, start, end, writable in uses:
            buffer.element = buffer.element or kernel.elements[index]
            self.size += end - start
            written = writable and (outline is None or outline.writes[index])
            needed = written or outline is None or outline.reads[index]
            region = (start, end)
            effects.append((buffer, region if needed else (), region if written else (), ()))
            if written:
                self.outputs.append((buffer, kernel.habits[index]))
        self.effects = tuple(effects)
        """With no proof, a launch may touch every byte that its arguments cover."""


class Launching(Task):
    binding: Binding
    placed: Placed
    """Set by the planner, for when it hears how the launch went."""
    since = 0.0
    """When it first had to wait for a proof."""
    dealer: Dealer | None = None
    decision: Decision | None = None

    def __init__(
        self,
        engine: Engine,
        kernel: Kernel,
        arguments: tuple[m.Argument, ...],
        uses: tuple[Use, ...],
        offset: m.Range | None,
        size: m.Range,
        group: m.Range | None,
        ticket: Ticket,
    ) -> None:
        self.engine = engine
        self.ticket = ticket
        self.kernel = kernel
        self.arguments = arguments
        self.uses = uses
        self.offset = offset
        self.size = size
        self.group = group

    def restart(self) -> None:
        super().restart()
        self.since, self.dealer, self.decision = 0.0, None, None

    def issue(self) -> bool:
        if self.dealer:
            return self.dealer.deal()
        binding = self.kernel.recent
        if binding is None or binding.uses != self.uses:
            binding = self.kernel.recent = Binding(self.kernel, self.uses)
        self.binding = binding
        self.effects = binding.effects
        if self.status:
            return self.fail(self.status)
        return self.engine.placement.place(self)

    def narrow(self, proof: Proof | None) -> None:
        """Take the effects that a proof gives, if it gives any."""
        if proof and proof.whole is not None:
            proven = self.binding.proven
            if proven is None or proven[0] is not proof:
                proven = self.binding.proven = (proof, self.effects_of(proof.whole))
            self.effects = proven[1]

    def reconsider(self) -> None:
        """Before a replay: a summary that came late may show that it wrote less than was feared."""
        outputs = {buffer for buffer, _ in Binding(self.kernel, self.uses).outputs}
        self.effects = tuple(
            effect if effect[0] in outputs else (effect[0], effect[1], (), ())
            for effect in self.effects
        )

    def buffers(self) -> list[Buffer]:
        """Its distinct buffers. A proof names each by its place in this list."""
        return list(dict.fromkeys([use[1] for use in self.uses]))

    def key(self, outline: Outline) -> object:
        """All that a proof depends on."""
        arguments, buffers = self.arguments, self.buffers()
        values = [arguments[index] for index in outline.deciding]
        for index, buffer, start, end, _ in self.uses:
            argument = arguments[index]
            extent = argument.extent if type(argument) is m.ImageArgument else None
            values.append((index, buffers.index(buffer), start, end, extent))  # type: ignore[arg-type]
        return (self.offset, self.size, self.group, *values)

    def effects_of(self, accesses: Sequence[Access]) -> tuple[Effect, ...]:
        """Effects on every buffer, since a member must allocate even those that it leaves alone."""
        effects: list[Effect] = [(buffer, (), (), ()) for buffer in self.buffers()]
        for access in accesses:
            buffer = effects[access.buffer][0]
            needs, writes, sure = access.reads, access.writes, access.sure
            if writes != sure:
                needs = union(needs, difference(writes, sure))
            if max(needs[-1:] + writes[-1:], default=0) > buffer.size:
                inside = (0, buffer.size)
                needs, writes, sure = (intersection(r, inside) for r in (needs, writes, sure))
            effects[access.buffer] = (buffer, needs, writes, sure)
        return tuple(effects)

    def run_whole(self, member: Member) -> bool:
        transfers, kernel, effects = self.engine.transfers, self.kernel, self.effects
        if status := transfers.supply(member, effects):
            return self.fail(status)
        launch = m.Launch(
            kernel.program.id, kernel.name, self.arguments, self.offset, self.size, self.group
        )
        Run(self, member, launch)
        transfers.claim(member, effects)
        transfers.note(self)
        self.fetch_ahead()
        return True

    def run_split(self, proof: Proof, shares: Sequence[tuple[Member, Sequence[Part]]]) -> bool:
        """Run consecutive parts of a proof on each of some members."""
        if not self.supply_whole_or_fail():
            return True
        whole = [(member, joined(parts)) for member, parts in shares]
        for member, part in whole:
            self.gather(member, part)
        for member, part in whole:
            self.run_part(member, [part], proof)
        self.engine.transfers.note(self)
        self.fetch_ahead()
        return True

    def gather(self, member: Member, part: Part) -> None:
        """Ask other members for what a part lacks, before their own parts get in the way."""
        for buffer, needs, _, _ in self.effects_of(part.accesses):
            for _, _, (holders, blob, _) in (spans := buffer.within(needs)):
                if blob is None and not holders & member.bit:
                    lacking = [span[:2] for span in spans if not span[2][0] & member.bit]
                    self.engine.transfers.fetch(buffer, from_intervals(lacking))
                    break

    def supply_whole_or_fail(self) -> bool:
        """Whether all its inputs still exist. A launch fails whole, never after some parts."""
        for buffer, needs, _, _ in self.effects:
            for _, _, (_, blob, _) in buffer.within(needs):
                if blob and blob.status:
                    return not self.fail(blob.status)
        return True

    def run_part(self, member: Member, parts: Sequence[Part], proof: Proof) -> tuple[Effect, ...]:
        part = joined(parts)
        effects = self.effects_of(part.accesses)
        program, arguments = self.kernel.program, self.arguments
        if proof.extra:
            assert program.parts is not None
            program, arguments = program.parts, arguments + proof.extra
        self.status = self.status or self.engine.transfers.supply(member, effects)
        launch = m.Launch(
            program.id, self.kernel.name, arguments, part.offset, part.size, self.group
        )
        Run(self, member, launch, prod(part.size) / prod(self.size))
        self.engine.transfers.claim(member, effects)
        return effects

    def fetch_ahead(self) -> None:
        for buffer, habit in self.binding.outputs:
            buffer.maker = habit
            habit.launches += 1
            if habit.steady and self.engine.placement.distant and (ahead := habit.ahead(buffer)):
                self.engine.protection.fetch(buffer, ahead)

    def ran(self, run: Run, nanoseconds: int) -> None:
        engine = self.engine
        if auto := engine.placement.auto:
            auto.ran(self, run, nanoseconds)
        if engine.journal is not None:
            engine.journal.append(
                Ran(
                    self.kernel.name,
                    run.member.index,
                    run.share,
                    run.issued,
                    engine.now(),
                    nanoseconds,
                    self.decision,
                    self.ticket is None,
                )
            )
        Task.ran(self, run, nanoseconds)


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
