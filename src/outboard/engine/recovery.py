"""Surviving the loss of a member.

When a member takes bytes or unfinished work with it, the pool rolls back: the others finish what
they were sent, every buffer is emptied, and the lineage is issued again as if it were new. So a
replay has no machinery of its own, and a second loss in the middle of one is no special case.
"""

from outboard.cl import constants as cl
from outboard.coherence import region
from outboard.coherence.blob import Blob, Digest
from outboard.coherence.buffer import Buffer
from outboard.coherence.lineage import Entry, Known, sliced
from outboard.config.limits import CRASHES
from outboard.engine.builds import Builds
from outboard.engine.events import Forget, Release
from outboard.engine.executor import Executor, Order
from outboard.engine.instructions import Output
from outboard.engine.member import Member
from outboard.engine.replay import Refetch, Reorder, Verify, has_atomics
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
        directory = self._directory
        if not self._lineage.protected:
            alone = any(member.alone in buffer.pieces for buffer in directory.buffers)
            return not (alone or any(member.outstanding()))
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
        directory, templates = self._directory, self._executor.templates
        if any(member.sent > member.done for member in directory.members):
            return None
        log: list[Entry] = []
        for entry in self._lineage.take():
            log += entry.singles(templates) if isinstance(entry, Task) else [entry]
        # An earlier replay's checks are still to come, and need to know all that it ran.
        log = log if self._lineage.checks else sliced(log, directory.buffers)
        for buffer in directory.buffers:
            directory.evict(buffer)
        self._executor.verifier.interrupt()
        self.rolling_back = False
        orders: list[Order] = []
        downloads: dict[Buffer, list[Known]] = {}
        for entry in reversed(log):
            orders += self._revive(entry)
            if isinstance(entry, Known):
                orders.append(_restoring(entry))
                _collect(downloads, entry)
            elif reorder := _reorder(_task(entry), downloads):
                orders += [reorder, _task(entry), reorder]
            else:
                orders.append(_task(entry))
        self._lineage.checks += sum(isinstance(order, Verify | Reorder) for order in orders)
        return orders[::-1]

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


def _collect(downloads: dict[Buffer, list[Known]], known: Known) -> None:
    """Going backward, keep each buffer's downloads that no change to it precedes."""
    blob = known.blob
    if known.made and blob.waiters is None and not blob.status and type(blob) is not Digest:
        downloads.setdefault(known.buffer, []).append(known)
    elif not known.made and (later := downloads.get(known.buffer)):
        later[:] = [each for each in later if not region.intersection(each.region, known.region)]


def _reorder(task: Task, downloads: dict[Buffer, list[Known]]) -> Reorder | None:
    """Takes the downloads of what the task writes."""
    written = [(each, downloads.pop(each.buffer, [])) for each in task.effects if each.writes]
    read = [(effect, knowns) for effect, knowns in written if knowns]
    if not (any(each.blob.seen for _, knowns in read for each in knowns) and has_atomics(task)):
        return None
    tails = [
        (effect.buffer, region.difference(effect.writes, region.union(*[k.region for k in knowns])))
        for effect, knowns in read
        if effect.writes != effect.sure
    ]
    if not (tails := [(buffer, tail) for buffer, tail in tails if tail]):
        return None
    (command,) = task.commands
    kernel, launch = command.form.launch
    naming = [n for n, each in enumerate(launch.arguments) if hasattr(each, "buffer")]
    pairs = zip(naming, command.buffers, strict=True)
    reads = {buffer for n, buffer in pairs if not kernel.outline or kernel.outline.reads[n]}
    inputs = {e.buffer: e.needs for e in task.effects if e.needs and e.buffer in reads}
    return Reorder({effect.buffer: knowns for effect, knowns in read}, tails, inputs)


def _task(entry: Entry) -> Task:
    assert isinstance(entry, Task)
    return entry
