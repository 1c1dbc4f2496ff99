"""Events, and the order that they put commands in.

The engine acts as if it ran commands one at a time in the order issued. So a command is issued as
soon as all that it depends on has been issued, without waiting for any of it to end. It is complete
when its own work is done and all that it depends on is complete.
"""

from collections.abc import Callable
from functools import partial
from time import monotonic_ns
from typing import TYPE_CHECKING

from outboard.cl import constants as cl
from outboard.cl.constants import COMPLETE, QUEUED, SUBMITTED
from outboard.driver import callbacks
from outboard.driver.faults import error_code
from outboard.driver.objects.base import Object, Table, registry
from outboard.driver.objects.context import Context

if TYPE_CHECKING:
    from outboard.driver.objects.memory import Memory
    from outboard.driver.objects.queue import Queue

Action = Callable[["Event"], bool | None]
"""Issues a command. It gives the engine the event as a ticket, or returns True if the work is
already done, or calls `postpone` to be asked again."""

events: Table["Event"] = registry(cl.INVALID_EVENT)

_MOST_COVERED = 32
_FAILED_DEPENDENCY = cl.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST


class Stamps:
    """A profiled command's times, on the client's clock."""

    __slots__ = ("duration", "end", "queued", "start", "submit")

    def __init__(self) -> None:
        self.queued = self.submit = self.start = self.end = monotonic_ns()
        self.duration = 0


class Event(Object):
    """Every command has one, though it gets a handle only if the program asks."""

    __slots__ = (
        "_action",
        "_blocked",
        "_blockers",
        "_callbacks",
        "_covered",
        "_followers",
        "_memories",
        "_postponed",
        "_unfinished",
        "context",
        "error",
        "kind",
        "on_completion",
        "queue",
        "stamps",
        "status",
    )
    live = events

    def __init__(
        self,
        context: Context,
        queue: "Queue | None",
        kind: int,
        action: Action | None = None,
        memories: tuple["Memory", ...] = (),
    ) -> None:
        self.context = context
        self.queue = queue
        self.kind = kind
        self.status = QUEUED
        self.error = 0
        self.stamps = Stamps() if queue and queue.profiled else None
        self.on_completion: Callable[[], None] | None = None
        self._action = action
        self._memories = set(memories)
        for memory in self._memories:
            memory.holds += 1
        # What keeps this from being issued, and from completing: its own work is one of the latter.
        self._blockers = self._covered = 0
        self._unfinished = 1
        # Those that wait: for its issue; for its end, to complete; and for its end, to be issued.
        self._blocked: list[Event] = []
        self._followers: list[Event] = []
        self._postponed: tuple[Event, ...] | list[Event] = ()
        self._callbacks: tuple[tuple[int, Callable[[int], None]], ...] = ()

    def follow(self, earlier: "Event") -> None:
        if earlier.status > COMPLETE:
            earlier._followers.append(self)
            self._unfinished += 1
            if earlier.status == QUEUED:
                earlier._blocked.append(self)
                self._blockers += 1
        elif self.stamps:
            self._start_after(earlier)

    def cover(self, memories: tuple["Memory", ...]) -> bool:
        """Stands for one more launch too, unless that would hold earlier ones' memory for long."""
        if self.status != SUBMITTED or self.error or self._covered == _MOST_COVERED:
            return False
        self._covered += 1
        self._unfinished += 1
        held = self._memories
        if not held.issuperset(memories):
            for memory in set(memories) - held:
                memory.holds += 1
            held.update(memories)
        return True

    def postpone(self, earlier: "Event") -> None:
        """Holds this command back until one that has been issued is complete."""
        if isinstance(earlier._postponed, tuple):
            earlier._postponed = []
        earlier._postponed.append(self)
        self._blockers += 1

    def advance(self) -> None:
        """Takes this command as far as it can go, and likewise all that were waiting for it."""
        moving = [self]
        for event in moving:
            if event.status == QUEUED and not event._blockers:
                event._issue(moving)
            if event.status == SUBMITTED and not event._unfinished:
                event._complete(moving)

    def finish(self, status: int, nanoseconds: int) -> None:
        """The engine's word that the command's own work is done."""
        if status:
            self._fail(status)
        if self.stamps:
            self.stamps.duration += nanoseconds
        self._unfinished -= 1
        if not self._unfinished:
            self.advance()

    def set_status(self, status: int) -> None:
        """Ends a user event, which until then counts as not issued."""
        self.error = status
        self.advance()

    def visible_status(self) -> int:
        return self.status if self.queue else min(self.status, SUBMITTED)

    def add_callback(self, trigger: int, callback: Callable[[int], None]) -> None:
        self.holds += 1
        self._callbacks += ((trigger, callback),)
        self._call_back()

    def _issue(self, moving: list["Event"]) -> None:
        done: bool | None = True
        if self.stamps:
            self.stamps.submit = monotonic_ns()
        if self._action and not self.error:
            try:
                done = self._action(self)
            except Exception as error:
                self._fail(error_code(error))
            if self._blockers:
                return
        if done:
            self._unfinished -= 1
        self.status = SUBMITTED
        for later in self._blocked:
            if self.error:
                later.error = _FAILED_DEPENDENCY
            later._blockers -= 1
            moving.append(later)
        if self._callbacks:
            self._call_back()

    def _complete(self, moving: list["Event"]) -> None:
        self.status = self.error
        if self.on_completion:
            self.on_completion()
        if stamps := self.stamps:
            stamps.start = max(stamps.start, stamps.submit)
            stamps.end = stamps.start + stamps.duration
            if self._action and not stamps.duration:  # A transfer: no device timed it.
                stamps.end = max(stamps.start, monotonic_ns())
        for later in self._followers:
            if self.error:
                later.error = _FAILED_DEPENDENCY
            if later.stamps:
                later._start_after(self)
            later._unfinished -= 1
            moving.append(later)
        for later in self._postponed:
            later._blockers -= 1
            moving.append(later)
        if self._callbacks:
            self._call_back()
        for memory in self._memories:
            if memory.holds > 1:
                memory.holds -= 1
            else:
                memory.drop()
        if self.queue and self.queue.loose:
            self.queue.loose.discard(self)
        # The program may keep this event for long: it must not keep a chain of others.
        del self._action, self._memories, self._blocked, self._followers, self._postponed
        self.on_completion = None

    def _fail(self, status: int) -> None:
        self.error = status
        if self.queue and not self.queue.failure:
            self.queue.failure = status

    def _start_after(self, earlier: "Event") -> None:
        if self.stamps and earlier.stamps:
            self.stamps.start = max(self.stamps.start, earlier.stamps.end)

    def _call_back(self) -> None:
        status = self.visible_status()
        due = [entry for entry in self._callbacks if status <= entry[0]]
        self._callbacks = tuple(entry for entry in self._callbacks if status > entry[0])
        for trigger, callback in sorted(due, key=lambda entry: -entry[0]):
            told = status if status < COMPLETE else trigger
            callbacks.post(partial(callback, told), self.drop)


def abort_all() -> None:
    """The pool has broken down, so no command will end. Tells whoever waits for a callback."""
    for event in events.values():
        if event.status > COMPLETE and event.queue:
            event._fail(cl.OUT_OF_RESOURCES)
            event.status = event.error
            event._call_back()
