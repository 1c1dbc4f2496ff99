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
from outboard.engine.builds import Builds
from outboard.engine.events import Forget, Release
from outboard.engine.executor import Executor, Order
from outboard.engine.instructions import Output
from outboard.engine.member import Member
from outboard.engine.replay import Refetch, Verify
from outboard.engine.task import Task
from outboard.engine.writing import Store


class Recovery:
    def __init__(self, executor: Executor, builds: Builds, output: Output) -> None:
        self.rolling_back = False
        self._executor = executor
        self._directory = executor.directory
        self._lineage = executor.lineage
        self._builds = builds
        self._output = output

    def survives(self, member: Member) -> bool:
        """Whether the job could go on without a member's session."""
        return self._lineage.protected or not (
            any(member.outstanding())
            or any(member.alone in buffer.pieces for buffer in self._directory.buffers)
        )

    def lose(self, member: Member, *, crashed: bool) -> None:
        executor, directory = self._executor, self._directory
        runs, blobs = member.outstanding()
        if crashed:
            for task in {run.task for run in member.running if run.task}:
                task.crashes += 1
                if task.crashes >= CRASHES:
                    task.status = cl.OUT_OF_RESOURCES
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
        directory, templates = self._directory, self._executor.templates
        if any(member.sent > member.done for member in directory.members):
            return None
        log: list[Entry] = []
        for entry in self._lineage.take():
            log += entry.singles(templates) if isinstance(entry, Task) else [entry]
        log = sliced(log, directory.buffers)
        for buffer in directory.buffers:
            directory.evict(buffer)
        self.rolling_back = False
        return [order for entry in reversed(log) for order in self._orders(entry)][::-1]

    def _orders(self, entry: Entry) -> list[Order]:
        """Last first. What the program has released comes back until its last use."""
        orders: list[Order] = []
        for buffer in [entry.buffer] if isinstance(entry, Known) else _task(entry).buffers:
            if buffer not in self._directory.buffers:
                self._directory.add(buffer)
                orders.append(Release(buffer))
        if not isinstance(entry, Known):
            for program in _task(entry).template.programs:
                if program not in self._builds:
                    self._builds.build(program)
                    orders.append(Forget(program))
            return [*orders, _task(entry)]
        if entry.blob.waiters is not None:
            return [*orders, Refetch(entry)]
        if not entry.made:
            return [*orders, Store(entry.buffer, entry.region, entry.blob, entry.offset)]
        self._output.holds += 1
        return [*orders, Verify(entry)]


def _task(entry: Entry) -> Task:
    assert isinstance(entry, Task)
    return entry
