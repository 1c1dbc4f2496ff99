"""Sending a split launch out in chunks, each followed by the download of its results."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from outboard.coherence.buffer import Effect
from outboard.coherence.lineage import Entry, Lineage
from outboard.coherence.region import from_intervals, intersection
from outboard.engine.directory import Directory
from outboard.engine.member import Member
from outboard.engine.runs import Runs
from outboard.engine.task import Task
from outboard.planner.interface import Split
from outboard.planner.schedule import Chunk


class Dispatcher:
    def __init__(
        self,
        task: Task,
        split: Split,
        directory: Directory,
        lineage: Lineage,
        runs: Runs,
        clock: Callable[[], float],
    ) -> None:
        self.task = task
        self._split = split
        self._directory = directory
        self._lineage = lineage
        self._runs = runs
        self._now = clock
        self._backup = split.backup if _repeatable(task.effects) else None
        self._downloads: dict[Chunk, list[Entry]] = {}
        """The lineage's entries for each chunk's results. They must follow the launch's."""
        self._under_way: list[Chunk] | None = None
        task.pending += 1  # It must not end between two chunks.
        for share in split.schedule.foreseen():
            effects = task.effects_of(split.part(share.low, share.high).accesses)
            self._gather(directory.members[share.member], effects)

    def _gather(self, member: Member, effects: Iterable[Effect]) -> None:
        """Ask other members for what a part lacks, before their own parts get in the way."""
        for effect in effects:
            spans = [
                s for s in effect.buffer.within(effect.needs) if not s.piece.holders & member.bit
            ]
            if any(span.piece.blob is None for span in spans):
                lacking = from_intervals((span.start, span.end) for span in spans)
                self._directory.fetch(effect.buffer, lacking)

    def deal(self) -> float | None:
        """Keep each member fed. When to call again; None once no chunk is left or may come back."""
        schedule, now = self._split.schedule, self._now()
        news = self._under_way is None or not all(chunk.owed for chunk in self._under_way)
        if news or (schedule.left and schedule.alarm <= now):
            for chunk in schedule.chunks(now):
                self._send(chunk)
            self._under_way = [chunk for chunk in self._downloads if chunk.owed]
        alarm = schedule.alarm if schedule.left else self._watch(now)
        if alarm is None:
            # Only now, so that the inputs fetched for its chunks stand before it in the lineage.
            self._lineage.note(self.task)
            for entries in self._downloads.values():
                for entry in entries:
                    self._lineage.note(entry)
        return alarm

    def _send(self, chunk: Chunk) -> None:
        split, member = self._split, self._directory.members[chunk.member]
        part = split.part(chunk.low, chunk.high)
        effects = self._runs.start_part(self.task, member, split.proof, part, chunk)
        if self._backup and not _repeatable(effects):
            self._backup = None
        member.urgent = True
        written = {effect.buffer: effect.writes for effect in effects}
        with self._lineage.aside(self._downloads.setdefault(chunk, [])):
            for buffer, region in split.wanted:
                results = self._directory.fetch(buffer, intersection(written[buffer], region))
                for blob in dict.fromkeys(span.blob for span in results):
                    assert blob.waiters is not None
                    chunk.owed += 1
                    blob.waiters.append(lambda: chunk.count(self._now()))

    def _watch(self, now: float) -> float | None:
        """Run again elsewhere what members are too late with. When to look again, if at all."""
        backup, task = self._backup, self.task
        deadline = backup.deadline(list(self._downloads)) if backup else None
        if backup is None or deadline is None or now < deadline:
            return deadline
        self._backup = None
        late, again = backup.take_over(list(self._downloads), now)
        for chunk in late:
            del self._downloads[chunk]
            task.pending -= self._directory.members[chunk.member].disown(task)
        if task.decision:
            task.decision = replace(task.decision, reason="a server was late with its part")
        for chunk in again:
            self._send(chunk)
        return None

    def abort(self) -> None:
        """Leave the buffers and the lineage as if it had gone whole, and been lost."""
        self._directory.mark_unfinished(self.task.effects)
        self._lineage.note(self.task)


def _repeatable(effects: Iterable[Effect]) -> bool:
    """Whether a run leaves its inputs as they were, so that another member can do it over."""
    return not any(intersection(effect.needs, effect.writes) for effect in effects)
