"""Surviving the loss of a member.

When a member takes bytes or unfinished work with it, the pool rolls back: the others finish what
they were sent, every buffer is emptied, and the lineage is issued again as if it were new. So a
replay has no machinery of its own, and a second loss in the middle of one is no special case.
"""

from outboard.cl import constants as cl
from outboard.coherence import region
from outboard.coherence.blob import Blob
from outboard.coherence.lineage import Entry, Known, sliced
from outboard.config.limits import CRASHES
from outboard.engine.analysis import Analysis
from outboard.engine.builds import Builds
from outboard.engine.events import Forget, Release
from outboard.engine.executor import Executor, Order
from outboard.engine.instructions import Output
from outboard.engine.lists import trimmed
from outboard.engine.member import Member
from outboard.engine.membership import Membership
from outboard.engine.replay import Refetch, Verify
from outboard.engine.task import Task
from outboard.engine.writing import Store


class Recovery:
    def __init__(
        self,
        executor: Executor,
        membership: Membership,
        builds: Builds,
        analysis: Analysis,
        output: Output,
    ) -> None:
        self.rolling_back = False
        self._executor = executor
        self._directory = executor.directory
        self._lineage = executor.lineage
        self._membership = membership
        self._builds = builds
        self._analysis = analysis
        self._output = output

    def survives(self, member: Member) -> bool:
        """Whether the job could go on without a member's session."""
        directory = self._directory
        if not self._lineage.protected:
            alone = any(member.alone in buffer.pieces for buffer in directory.buffers)
            return not (alone or any(member.outstanding()) or self._executor.dispatcher)
        others = [each for each in directory.members if each is not member]
        return not others or (
            any(self._can_replace(member, other) for other in others)
            and self._executor.ties.may_leave(member)
        )

    def _can_replace(self, member: Member, other: Member) -> bool:
        if other.gone or (other.description and other.capacity < member.allocated):
            return False
        for program in self._builds:
            if program.last == member.index:
                built = program.answers.get(other.index)
                lacking = self._builds.promise.lacking(other.description, program.usage)
                if lacking or (built and built.status):
                    return False
        return True

    def lose(self, member: Member, *, crashed: bool) -> None:
        executor, directory = self._executor, self._directory
        runs, blobs = member.outstanding()
        if crashed:
            for task in {run.task for run in member.running if run.task}:
                task.crashes += 1
                if task.crashes >= CRASHES:
                    task.status = cl.OUT_OF_RESOURCES
        if self._lineage.protected and not executor.ties.leave(member):
            self._output.cause = (
                "a program compiles to different code on each device, and its data is in the form "
                f"that {member.name} gave it, so it cannot move. Run the program again."
            )
        member.reset()
        orphans = directory.disown(member)
        if not (runs or blobs or orphans or executor.dispatcher):
            return
        executor.runs.unfollow()
        if self._lineage.protected:
            self._stop_dispatching()
            self.rolling_back = True
            for each in directory.members:
                each.withdraw()
            return
        for buffer, lost in orphans:
            directory.mark_lost(buffer, lost)
        self.poison(cl.OUT_OF_RESOURCES, [run.task for run in runs if run.task], blobs)
        for run in runs:
            executor.runs.ended(member, run, [0] * (run.count - run.ended))
        for blob in blobs:
            blob.arrive()
        if self._lineage.recording:
            executor.checkpoints.restart()

    def _stop_dispatching(self) -> Task | None:
        dispatcher, self._executor.dispatcher = self._executor.dispatcher, None
        if dispatcher:
            dispatcher.abort()
        return dispatcher.task if dispatcher else None

    def poison(self, status: int, tasks: list[Task], blobs: list[Blob]) -> None:
        """Fail all unfinished work, since any of it may rest on something that went wrong."""
        directory = self._directory
        for member in directory.members:
            runs, downloads = member.outstanding()
            tasks = tasks + [run.task for run in runs if run.task]
            blobs = blobs + downloads
        for blob in blobs:
            blob.status = status
        dispatched = self._stop_dispatching()
        tasks = [*tasks, dispatched] if dispatched else tasks
        for task in tasks:
            task.status = status
        for effect in dict.fromkeys(effect for task in tasks for effect in task.effects):
            if (buffer := effect.buffer) in directory.buffers:
                directory.mark_lost(buffer, region.intersection(buffer.elsewhere(), effect.writes))
        for buffer in directory.buffers:
            for span in list(buffer):
                # What a member got from a failed download is no better.
                if span.piece.holders and span.piece.blob and span.piece.blob.status:
                    directory.mark_lost(buffer, (span.start, span.end))
        if dispatched:
            self._executor.runs.count(dispatched)

    def roll_back(self) -> list[Order] | None:
        """The replay, once the survivors are idle."""
        directory, lineage = self._directory, self._lineage
        if any(member.sent > member.done for member in directory.members):
            return None
        if self._awaits_summaries():
            return None
        log: list[Entry] = []
        for entry in lineage.take():
            log += entry.singles(self._executor.templates) if isinstance(entry, Task) else [entry]
        # An earlier replay's checks are still to come, and need to know all that it ran.
        if not lineage.checks:
            log = sliced(trimmed(log), directory.buffers)
        for buffer in directory.buffers:
            directory.evict(buffer)
        self._executor.verifier.interrupt()
        self.rolling_back = False
        orders: list[Order] = []
        for entry in reversed(log):
            orders += self._revive(entry)
            orders.append(_restoring(entry) if isinstance(entry, Known) else _task(entry))
        lineage.checks += sum(isinstance(order, Verify) for order in orders)
        return orders[::-1]

    def _awaits_summaries(self) -> bool:
        """Atomics may not repeat themselves, and a summary may show that they need not."""
        templates = {entry.template for entry in self._lineage.log if isinstance(entry, Task)}
        kernels = {form.kernel: None for each in templates for form in each.forms if form.kernel}
        wanted = [
            kernel
            for kernel in kernels
            if kernel.program in self._builds and kernel.program.usage.has_atomics
            if not self._analysis.summarised(kernel)
        ]
        if not self._membership.usable:  # A summary may need a member's macros.
            return bool(wanted and self._membership.expected)
        for kernel in wanted:
            self._analysis.summarise(kernel)
        return not all(map(self._analysis.summarised, wanted))

    def _revive(self, entry: Entry) -> list[Order]:
        """What the program has released comes back. Returns the orders that release it again."""
        orders: list[Order] = []
        for buffer in [entry.buffer] if isinstance(entry, Known) else _task(entry).buffers:
            if buffer not in self._directory.buffers:
                self._directory.add(buffer)
                orders.append(Release(buffer))
        for program in () if isinstance(entry, Known) else _task(entry).template.programs:
            if program not in self._builds:
                self._builds.build(program)
                orders.append(Forget(program))
        return orders


def _restoring(known: Known) -> Order:
    if known.blob.waiters is not None:
        return Refetch(known)
    if known.made and not known.blob.status:
        return Verify(known)
    return Store(known.buffer, known.region, known.blob, known.offset)


def _task(entry: Entry) -> Task:
    assert isinstance(entry, Task)
    return entry
