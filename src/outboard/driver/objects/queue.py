"""A queue decides which earlier commands each new one depends on."""

from collections.abc import Sequence

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.driver.objects import sharing
from outboard.driver.objects.base import Object, Table, registry
from outboard.driver.objects.context import Context
from outboard.driver.objects.event import Event
from outboard.driver.objects.memory import Memory
from outboard.driver.pool import pool
from outboard.engine.events import Enqueue, Profile, Waited
from outboard.engine.journal import EVENTS, FINISH, ROOM
from outboard.work.commands import Command

queues: Table["Queue"] = registry(cl.INVALID_COMMAND_QUEUE)

_WAITED = Waited()


class Queue(Object):
    __slots__ = (
        "_extensible",
        "_gate",
        "context",
        "failure",
        "flags",
        "loose",
        "profiled",
        "properties",
    )
    live = queues

    def __init__(self, context: Context, flags: int, properties: list[int]) -> None:
        self.context = context
        self.flags = flags
        self.properties = properties
        self.profiled = bool(flags & cl.QUEUE_PROFILING_ENABLE)
        if self.profiled or pool.recorder:
            pool.give(Profile())
        self.failure = 0
        """A command's error that no blocking call has reported yet."""
        self.loose: set[Event] | None = None
        """Out of order: the unfinished commands that no marker covers."""
        if flags & cl.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE:
            self.loose = set()
        self._gate: Event | None = None
        """What the next command must follow: the last one, or out of order the last barrier."""
        self._extensible: Event | None = None
        """The gate, if it is a launch whose event the program has no handle to."""

    def enqueue(self, event: Event, waits: Sequence[Event]) -> None:
        self._extensible = None
        if self._gate:
            event.follow(self._gate)
        for earlier in waits:
            event.follow(earlier)
            if earlier.status < 0:
                event.error = cl.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
        if self.loose is None:
            self._gate = event
        else:
            if not waits and event.kind in (cl.COMMAND_MARKER, cl.COMMAND_BARRIER):
                while self.loose:
                    event.follow(self.loose.pop())
            if event.kind == cl.COMMAND_BARRIER:
                self._gate = event
            self.loose.add(event)
        event.advance()
        if pool.submitted():
            _keep_pace()

    def offer(self, launch: Event) -> None:
        """The program has no handle to this launch's event, so later launches may share it."""
        self._extensible = launch if launch is self._gate else None

    def extend(self, command: Command, memories: tuple[Memory, ...]) -> bool:
        """Lets a launch share the last one's event, if it can. Nothing could tell them apart."""
        event = self._extensible
        if event is None or (sharing.live and any(memory.shared for memory in memories)):
            return False
        if not event.cover(memories):
            return False
        pool.give(Enqueue(command, event))
        if pool.submitted():
            _keep_pace()
        return True

    def finish(self) -> None:
        if self.loose:
            marker = Event(self.context, self, cl.COMMAND_MARKER)
            self.enqueue(marker, ())
            wait(marker, FINISH)
        elif self._gate:
            wait(self._gate, FINISH)
        self.report()

    def report(self) -> None:
        """Most programs never look at an event, so the next blocking call tells of a failure."""
        if failure := self.failure:
            self.failure = 0
            raise CLError(failure)


def _keep_pace() -> None:
    if pool.congested:
        pool.wait(lambda: not pool.congested, ROOM)


def wait(event: Event, call: int = EVENTS) -> None:
    if event.status > cl.COMPLETE:
        if sharing.live:
            sharing.download()
        pool.wait(lambda: event.status <= cl.COMPLETE, call)
    if pool.recorder:
        pool.recorder.awaited(event)
    pool.give(_WAITED)
    if sharing.is_behind():
        try:
            sharing.catch_up()
        except CLError:
            if not event.status:  # Otherwise the caller has the cause to report.
                raise
