"""A step, from the moment that it is complete until its last command has ended."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from outboard.planner.decision import Decision
from outboard.planner.schedule import Chunk
from outboard.protocol import messages as m
from outboard.work import footprints
from outboard.work.commands import Command, Ticket
from outboard.work.steps import Step, Templates


class Task(Step):
    # Most tasks never change most of these, so they do not pay for setting them.
    status = 0
    crashes = 0
    """How many times a worker has crashed while running it."""
    pending = 0
    """Its runs that have not ended."""
    nanoseconds = 0
    """The longest of a split launch's parts."""
    printed: tuple[tuple[int, bytes], ...] = ()
    """What commands that have not yet ended have printed, by their index."""
    note: Any = None
    decision: Decision | None = None

    def __init__(self, commands: list[Command], tickets: list[Ticket], known: Templates) -> None:
        Step.__init__(self, commands, known)
        self.tickets = tickets
        """Those of its last commands, which have not ended. A replay finishes none twice."""

    def cut(self, lengths: Sequence[int], known: Templates) -> list["Task"]:
        """The same commands as several tasks, none of which has been issued."""
        finished = len(self.commands) - len(self.tickets)
        tasks: list[Task] = []
        for start, end in pairwise(accumulate(lengths, initial=0)):
            tickets = self.tickets[max(start - finished, 0) : max(end - finished, 0)]
            task = Task(self.commands[start:end], tickets, known)
            task.parent, task.place, task.status = self, len(tasks), self.status
            tasks.append(task)
        return tasks

    def singles(self, known: Templates) -> list["Task"]:
        """For a replay: a task for each command, so that only those that matter run again."""
        tasks = self.cut([1] * len(self.commands), known)
        ran = zip(tasks, self.footprint.touches, self.template.roles, strict=True)
        for task, touch, roles in ran:
            (command,) = task.commands
            # A summary that came late may show that it did less than was feared.
            if not touch.proven and command.form.kernel and command.form.kernel.outline:
                touch = footprints.touch(command, roles)
            place = dict(zip(roles, task.template.roles[0], strict=True))
            uses = [use._replace(role=place[use.role]) for use in touch.uses]
            task.effects = footprints.merged([uses], task.buffers)
            task.ended, task.parent = not task.tickets, None
            task.crashes = self.crashes if task.tickets or len(tasks) == 1 else 0
        return tasks


class Run:
    """Commands that a member will time: a task, a part of one, or a fill."""

    __slots__ = ("chunk", "count", "ended", "first", "issued", "message", "share", "task")

    def __init__(
        self,
        task: Task | None,
        count: int,
        issued: float,
        message: m.Command | None = None,
        share: float = 1,
        chunk: Chunk | None = None,
    ) -> None:
        self.task = task
        """None if nobody waits for it."""
        self.count = count
        self.issued = issued
        self.message = message
        """None stands for all of the task's commands."""
        self.share = share
        self.chunk = chunk
        self.first = 0
        """The number of its first command, once it has been sent."""
        self.ended = 0
        """How many of its commands have."""

    def messages(self) -> Sequence[m.Command]:
        if self.message:
            return [self.message]
        assert self.task is not None
        return self.task.template.messages(self.task.ids, self.task.values)
