"""Choosing where each launch and copy runs."""

from __future__ import annotations

from functools import lru_cache
from itertools import count
from math import prod
from typing import TYPE_CHECKING

from outboard.cl import constants as cl
from outboard.config.limits import CHUNK_BYTES, INLINE_BYTES, NEARBY_CHUNK_BYTES, REGION_INTERVALS
from outboard.engine.journal import Decision
from outboard.protocol.analysis import Proof
from outboard.protocol.messages import Range, Region

if TYPE_CHECKING:
    from outboard.coherence.buffer import Buffer
    from outboard.engine.auto.policy import Auto
    from outboard.engine.engine import Engine
    from outboard.engine.launch import Launching
    from outboard.engine.member import Member
    from outboard.engine.program import Kernel, Program
    from outboard.engine.task import Task

_WORTH_A_PROOF = 65536
"""A whole launch is proven, to trim its transfers, only if its buffers are this large."""

_GROUP_ITEMS = 256
_MANY_ROWS = 4
_OVERLAPPING = 16
_MEMORY_LIKE_RATE = 500e6


class Placement:
    def __init__(self, engine: Engine, policy: str) -> None:
        self._engine = engine
        self.numbers = count()
        self.policy, _, share = policy.partition("=")
        self.share = float(share or 1)
        self.distant = any(member.remote for member in engine.members)
        """Whether the pool has a server, and so whether transfers are worth thinking about."""
        self.auto: Auto | None = None
        if self.policy in ("auto", "energy") and len(engine.members) > 1:
            from outboard.engine.auto import policy as planned  # A sole member never pays for it.

            self.auto = planned.Auto(engine, saving_energy=self.policy == "energy")
        self.review()

    def review(self) -> None:
        """Take note of the members' states."""
        members = self._engine.members
        self.usable = [member for member in members if member.state == "ready"]
        self.expected = [member for member in members if member.state != "gone"]
        """The members that are worth waiting for."""
        first = members[0]
        if first.state == "joining" and first.sessions == 1 and first.description:
            # With no other to choose from, commands may as well follow the hello at once.
            self.usable += [first] if len(members) == 1 else []
        self.self_reliant = (
            self.policy in ("auto", "energy") and not first.remote and first.state != "gone"
        )
        """Whether the pool does without a server that is not there, in place of waiting for it."""
        if self.self_reliant:
            self.expected = [
                each for each in self.expected if each.state == "ready" or each is first
            ]
        if self.auto:
            self.auto.review()

    def within_reach(self, buffer: Buffer) -> Member | None:
        """The sole member, if sending to it is so quick that it may as well overlap the write."""
        engine = self._engine
        if len(engine.members) > 1:
            return None
        member = engine.members[0]
        quick = not member.remote or member.link.up > _MEMORY_LIKE_RATE
        room = buffer.homes or member.allocated + buffer.size <= member.limit("GLOBAL_MEM_SIZE")
        return member if member.state == "ready" and quick and room else None

    def straight_to(self, buffer: Buffer, region: Region, size: int) -> Member | None:
        """The member to pass a transfer to, where the client's own copy would only be a burden.

        That is so for bulk bytes of a device on this machine, and for many rows within reach.
        """
        if size > INLINE_BYTES and not self.distant:
            worthwhile = size <= NEARBY_CHUNK_BYTES
        else:
            worthwhile = len(region) > 2 * _MANY_ROWS and size <= CHUNK_BYTES
        if worthwhile and len(region) <= 2 * REGION_INTERVALS:
            member = self.within_reach(buffer)
            if member and buffer.pieces == member.alone:
                return member
        return None

    def streams(self, buffer: Buffer, region: Region) -> bool:
        """Whether a large read should come chunk by chunk, each straight from its member."""
        sample = region[: 4 * _MANY_ROWS]
        return not self.distant or bool(self.straight_to(buffer, sample, CHUNK_BYTES))

    def chunk_bytes(self, size: int) -> int:
        """For a transfer of this size. On one machine a message costs more than overlap gains."""
        if self.distant:
            return CHUNK_BYTES
        return min(max(1 << (size // _OVERLAPPING).bit_length(), CHUNK_BYTES), NEARBY_CHUNK_BYTES)

    def nearest(self, task: Task) -> Member | None:
        """The member that lacks least of what a copy needs. None if it must wait, or has failed."""
        members = [member for member in self.usable if _has_room(member, task)]
        task.effects[1][0].made = task.effects[0][0].made or task.effects[1][0].made
        if len(members) == 1:
            return members[0]
        if not members:
            self._wait_or_fail(task, self.expected != self.usable, "a copy")
            return None
        source, needs, _, _ = task.effects[0]
        return min(members, key=lambda member: source.lacking(needs, member.bit))

    def place(self, launch: Launching) -> bool:
        """Issue a launch under the policy. False if it has to wait."""
        settled = launch.binding.settled
        if settled and settled[0] is self.usable and settled[1] == launch.group:
            return self._whole(launch, self.usable[0])
        program = launch.kernel.program
        pooled = len(self._engine.members) > 1
        if pooled and launch.group is None:
            launch.group = self._group(launch)
        summarised = not pooled or self._engine.analysis.summarise(program)
        if program.pinned:
            program.home = program.home or program.last
        able = [member for member in self.usable if _fits(member, launch)]
        members = self._keeping_promise(launch.kernel, able)
        unsettled = (not members or len(members) < len(self.expected)) and (
            self.expected != self.usable or self._engine.programs.awaited(program) or not summarised
        )
        if self.policy == "split" and (unsettled or not summarised):
            return False
        if able and not members and not unsettled:
            self._engine.say(
                f"kernel {launch.kernel.name} may rely on lock-step execution, and no device of "
                "the kind that this program was shown is left. Run the program again."
            )
            return launch.fail(cl.OUT_OF_RESOURCES)
        if not members or (self.policy == "split" and not any(each.remote for each in self.usable)):
            return self._wait_or_fail(launch, unsettled, f"kernel {launch.kernel.name}")
        if self.auto:
            return self._planned(self.auto, launch, members)
        if self.policy == "split" and len(members) > 1 and 0 < self.share < 1:
            return self._split(launch, members)
        preferred = [each for each in members if each.remote == (self.share >= 0.5)] or members
        member = program.last if program.last in preferred else preferred[0]
        self.going_to(launch, member)
        if not pooled:
            launch.binding.settled = (self.usable, launch.group)
        return self._whole(launch, member)

    def _keeping_promise(self, kernel: Kernel, able: list[Member]) -> list[Member]:
        """Those of the `able` on which the kernel means what the program takes it to mean."""
        programs, program = self._engine.programs, kernel.program
        members = [
            member
            for member in able
            if programs.promise.may_run(
                member.description, program.usage, kernel.signatures[member], kernel.outline
            )
        ]
        if len(members) > 1 and self._may_be_pinned(program):
            # Such programs may share a layout that the compiler chooses, so they share a member.
            others = (other.last for other in programs if other.last and self._may_be_pinned(other))
            home = program.last or next(others, None)
            return [member for member in members if member is home] or members
        return members

    def _may_be_pinned(self, program: Program) -> bool:
        summarised = self._engine.analysis.summarise(program)
        return program.pinned or (not summarised and program.usage.may_differ)

    def _wait_or_fail(self, task: Task, wait: bool, what: str) -> bool:
        if wait:
            return False
        if self.usable and not (self.policy == "split" and len(self.usable) == 1):
            self._engine.say(
                f"no device can run {what}: none has built it, allows its work-group size and has "
                "room for its buffers."
            )
        return task.fail(cl.OUT_OF_RESOURCES)

    def _planned(self, auto: Auto, launch: Launching, members: list[Member]) -> bool:
        engine, program = self._engine, launch.kernel.program
        if len(members) == len(engine.members) or program.home:
            return auto.place(launch, members, [])
        awaited = [
            member
            for member in engine.members
            if member.description
            and (member.state == "ready" or (member.state, member.sessions) == ("joining", 1))
            and member not in program.answers
        ]
        return auto.place(launch, members, awaited)

    def going_to(self, launch: Launching, member: Member) -> None:
        program = launch.kernel.program
        program.last = member
        if program.built.stateful:
            self._engine.protection.abandon("a program has program-scope variables")

    def _whole(self, launch: Launching, member: Member) -> bool:
        engine = self._engine
        if launch.binding.size >= _WORTH_A_PROOF and engine.analysis.enabled:
            launch.narrow(engine.analysis.proof(launch, (), wait=False))
        return launch.run_whole(member)

    def _split(self, launch: Launching, members: list[Member]) -> bool:
        servers = [member for member in members if member.remote]
        on_servers = self.share if len(servers) < len(members) else 1
        shares = tuple(on_servers / len(servers) if m.remote else 1 - on_servers for m in members)
        proof = self._engine.analysis.proof(launch, shares, wait=True)
        if proof is None:
            return False
        launch.narrow(proof)
        runnable = self.can_run_parts(launch, proof, members)
        if runnable is None:
            return False
        if not runnable:
            self._decide(launch, proof.obstacle or "it cannot be split")
            member = servers[0] if on_servers >= 0.5 else members[0]
            self.going_to(launch, member)
            return launch.run_whole(member)
        self._decide(launch, "the policy")
        parts = [(member, [part]) for member, part in zip(members, proof.parts, strict=False)]
        return launch.run_split(proof, parts)

    def can_run_parts(self, launch: Launching, proof: Proof, members: list[Member]) -> bool | None:
        """Whether these members can run a proof's parts; None while they build for that."""
        program = launch.kernel.program
        if len(proof.parts) < 2 or program.pinned:
            return False
        if not proof.extra:
            return True
        if program.parts is None:
            return False
        self._engine.programs.build(program.parts)
        if any(member not in program.parts.answers for member in members):
            return None
        kernel = program.parts.kernels.get(launch.kernel.name)
        return kernel is not None and all(_takes(each, kernel, launch.group) for each in members)

    def _decide(self, launch: Launching, reason: str) -> None:
        if self._engine.journal is not None:
            launch.decision = Decision(next(self.numbers), reason)

    def _group(self, launch: Launching) -> Range:
        """A work-group size that all members take, since each driver would choose its own."""
        signatures = launch.kernel.signatures.values()
        for signature in signatures:
            if any(signature.required_group):
                return signature.required_group[: len(launch.size)]
        return _dividing(launch.size, min([_GROUP_ITEMS, *[s.group_limit for s in signatures]]))


@lru_cache(256)
def _dividing(size: Range, items: int) -> Range:
    group = []
    for dimension, length in enumerate(size):
        # Devices that take 256 items in a group take only 64 along the third dimension.
        most = min(items, length, 64 if dimension == 2 else items)
        divisors = [n for n in range(1, most + 1) if length % n == 0]
        group.append(max([n for n in divisors if n % 16 == 0] or divisors))
        items //= group[-1]
    return tuple(group)


def _takes(member: Member, kernel: Kernel, group: Range | None) -> bool:
    """Whether a member has built a kernel, and runs it in groups of this size."""
    signature, device = kernel.signatures.get(member), member.description
    if signature is None or group is None or prod(group) <= signature.group_limit:
        return signature is not None
    return device is not None and prod(group) <= signature.largest_group(device)


def _fits(member: Member, launch: Launching) -> bool:
    kernel = launch.kernel
    return (
        _takes(member, kernel, launch.group)
        and (kernel.program.home is None or kernel.program.home is member)
        and _has_room(member, launch)
    )


def _has_room(member: Member, task: Task) -> bool:
    new = {effect[0] for effect in task.effects if not effect[0].homes & member.bit}
    if not new:
        return True
    sizes = [buffer.size for buffer in new]
    return max(sizes) <= member.limit("MAX_MEM_ALLOC_SIZE") and member.allocated + sum(
        sizes
    ) <= member.limit("GLOBAL_MEM_SIZE")
