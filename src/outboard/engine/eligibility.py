"""Which members may run a step. This is also the planner's view of the pool."""

from collections.abc import Callable, Iterable, Sequence
from math import inf, prod

from outboard.coherence.buffer import Buffer
from outboard.coherence.lineage import Lineage
from outboard.engine.analysis import Analysis
from outboard.engine.builds import Builds
from outboard.engine.instructions import Output
from outboard.engine.member import Member
from outboard.engine.membership import Membership
from outboard.planner.interface import Readiness
from outboard.protocol import messages as m
from outboard.protocol.analysis import Proof
from outboard.work.commands import Command, Form
from outboard.work.program import Kernel, Program
from outboard.work.promise import same_compiler
from outboard.work.steps import Step


class Eligibility:
    def __init__(
        self,
        membership: Membership,
        builds: Builds,
        analysis: Analysis,
        lineage: Lineage,
        clock: Callable[[], float],
        output: Output,
    ) -> None:
        self.members = membership.members
        self.now = clock
        self.proof = analysis.proof
        self.waits = self.read_bytes = 0
        self.changes = 0
        """Rises whenever a member joins or leaves, or a program moves to another."""
        self._membership = membership
        self._builds = builds
        self._analysis = analysis
        self._lineage = lineage
        self._output = output

    @property
    def journalling(self) -> bool:
        return self._output.journal is not None

    @property
    def protected(self) -> bool:
        return self._lineage.protected

    @property
    def analysis_seconds(self) -> float:
        analysis = self._analysis
        return max(analysis.first_seconds, analysis.seconds) if analysis.enabled else inf

    def build_seconds(self, member: int) -> float | None:
        return self._builds.seconds(self.members[member])

    def preparing_seconds(self, programs: Iterable[Program], member: int) -> float:
        there, live = self.members[member], [each for each in programs if each in self._builds]
        unbuilt = sum(not each.sent & there.bit for each in live)
        tied = [each for each in live if not self._may_move(each, there)]
        unchecked = sum(self._analysis.checked(each) is None for each in tied)
        checking = self._analysis.first_seconds * (4 + unchecked) / 6 if unchecked else 0
        return max(self._builds.backlog(there, unbuilt), checking)

    def summarised(self, kernel: Kernel) -> bool:
        return bool(self._analysis.summarised(kernel))

    def able(self, step: Step) -> list[int]:
        """If no member is able, this asks for whatever might make one so."""
        template, epoch = step.template, self._epoch()
        if template.able[0] != epoch:
            members = self._membership.usable
            for form in dict.fromkeys(template.forms):
                members = [each for each in members if self._takes(each, form)]
                members = [each for each in members if self._keeps_promise(each, form)]
            for program in template.programs if len(self.members) > 1 else ():
                if not self._analysis.enabled:
                    self._analysis.check(program)
                tied = [member for member in members if self._may_move(program, member)]
                members = tied if program.pinned and program.last is not None else tied or members
            template.able = (self._epoch(), [member.index for member in members])
        able = [n for n in template.able[1] if _has_room(self.members[n], step.buffers)]
        for member in () if able else self._membership.usable:
            self.prepare(_kernels(step), member)
        return able

    def _epoch(self) -> int:
        return self.changes + self._builds.changes + self._analysis.summaries

    def _takes(self, member: Member, form: Form) -> bool:
        return not form.kernel or _takes(member, form.kernel, form.launch[1].group)

    def _keeps_promise(self, member: Member, form: Form) -> bool:
        return not form.kernel or self._means_the_same(member, form.kernel)

    def _means_the_same(self, member: Member, kernel: Kernel) -> bool:
        """Whether a kernel means there what the program takes it to mean."""
        return self._builds.promise.may_run(
            member.description,
            kernel.program.usage,
            kernel.signatures[member.index],
            kernel.outline,
        )

    def _may_move(self, program: Program, member: Member) -> bool:
        """A program that compilers may preprocess differently stays with one compiler."""
        if program.built.stateful:
            return program.last in (None, member.index)
        if not self._may_be_pinned(program):
            return True
        # Such programs may share a layout that the compiler chooses, so they share a compiler.
        launched = [each for each in (program, *self._builds) if each.last is not None]
        home = next((each.last for each in launched if self._may_be_pinned(each)), None)
        if home is None or home == member.index:
            return True
        return same_compiler([self.members[home].description, member.description])

    def _may_be_pinned(self, program: Program) -> bool:
        return program.pinned or (not self._analysis.checked(program) and program.usage.may_differ)

    def readiness(self, kernel: Kernel, member: int) -> Readiness:
        program, there = kernel.program, self.members[member]
        if program not in self._builds:
            return Readiness.READY  # It will not be launched again.
        if there.gone or not there.description:
            return Readiness.NEVER
        states = [Readiness.READY if there.ready else Readiness.COMING]
        if member not in program.answers:
            states.append(_progress(False if program.sent & there.bit or not there.ready else None))
        elif member not in kernel.signatures:
            return Readiness.NEVER
        elif not self._means_the_same(there, kernel):
            states.append(_progress(self._analysis.summarised(kernel)))
        if not self._may_move(program, there):
            states.append(_progress(program.pinned or self._analysis.checked(program)))
        return max(states)

    def prepare(self, kernels: Sequence[Kernel], member: Member) -> None:
        """Ask for the builds and the summaries that keep a member from running these kernels."""
        for kernel in kernels if member in self._membership.usable else ():
            program = kernel.program
            if program not in self._builds:
                continue
            if member.index not in program.answers:
                self._builds.provide(program, member)
            if member.index in kernel.signatures and not self._means_the_same(member, kernel):
                self._analysis.summarise(kernel)
            if len(self.members) > 1 and not self._may_move(program, member):
                self._analysis.check(program)

    def going_to(self, step: Step, member: int) -> None:
        for program in step.template.programs:
            self._builds.in_use = member
            if not program.sent >> member & 1:
                self._builds.provide(program, self.members[member])
            if program.last != member:
                program.last = member
                self.changes += 1

    def may_come(self, step: Step) -> bool:
        """For a step that no member may run: whether that may yet change."""
        pool = self._membership
        if pool.expected != pool.usable or any(e.gone and pool.may_join(e) for e in pool.members):
            return True
        return any(
            self._builds.awaited(kernel.program) or self._analysis.summarised(kernel) is False
            for kernel in _kernels(step)
        )

    def refusal(self, step: Step) -> str:
        """Why no member will run a command. Empty if the loss of the members has been told."""
        usable, (form,) = self._membership.usable, step.template.forms
        what = f"kernel {form.kernel.name}" if form.kernel else "a copy"
        taking = [member for member in usable if self._takes(member, form)]
        if taking and not any(self._keeps_promise(member, form) for member in taking):
            return (
                f"{what} may rely on lock-step execution, and no device of the kind that this "
                "program was shown is left. Run the program again."
            )
        if not usable:
            return ""
        if program := form.kernel and form.kernel.program:
            lacking = [self._builds.promise.lacking(e.description, program.usage) for e in usable]
            again = "Run the program again."
            if all(lacking):
                return f"{what} needs {lacking[0]}, and no device that has it is left. {again}"
            if program.last is not None and not any(self._may_move(program, e) for e in usable):
                return (
                    f"{what} must stay on {self.members[program.last].name}, which is gone. {again}"
                )
        return (
            f"no device can run {what}: none has built it, allows its work-group size and has "
            "room for its buffers."
        )

    def unsettled(self, step: Step) -> bool:
        expected = self._membership.expected
        return len(self.able(step)) < len(expected) and self.may_come(step)

    def can_run_parts(self, launch: Command, proof: Proof, members: Sequence[int]) -> bool | None:
        kernel, message = launch.form.launch
        program = kernel.program
        if len(proof.parts) < 2 or program.pinned:
            return False
        if not proof.extra:
            return True
        if program.parts is None:
            return False
        if any(member not in program.parts.answers for member in members):
            return None
        twin = program.parts.kernels.get(kernel.name)
        return twin is not None and all(
            _takes(self.members[n], twin, message.group) for n in members
        )


def _kernels(step: Step) -> list[Kernel]:
    return list({form.kernel: None for form in step.template.forms if form.kernel})


def _progress(answered: bool | None) -> Readiness:
    """For an obstacle that one answer might remove."""
    return {None: Readiness.UNASKED, False: Readiness.COMING, True: Readiness.NEVER}[answered]


def _takes(member: Member, kernel: Kernel, group: m.Range | None) -> bool:
    """Whether a member has built a kernel, and runs it in groups of this size."""
    signature, device = kernel.signatures.get(member.index), member.description
    if signature is None or group is None or prod(group) <= signature.group_limit:
        return signature is not None
    return device is not None and prod(group) <= signature.largest_group(device)


def _has_room(member: Member, buffers: Sequence[Buffer]) -> bool:
    bit = member.bit
    sizes = [buffer.size for buffer in buffers if not buffer.homes & bit]
    return not sizes or (
        max(sizes) <= member.limit("MAX_MEM_ALLOC_SIZE")
        and member.allocated + sum(sizes) <= member.capacity
    )
