"""Seeing the commands that the device has been given to their end, and saying so."""

import socket
import time
from typing import Any

import msgspec

from outboard.cl.errors import error_name
from outboard.protocol import messages as m
from outboard.protocol.frames import Frame
from outboard.transport.channel import Channel
from outboard.worker.kernel import Kernel
from outboard.worker.native import Native, native
from outboard.worker.stopwatch import Stopwatch

_SLOW_NANOSECONDS = 1_000_000
"""What has ended waits about this long, at most, to share its `Done` with what follows."""

_LAUNCHES_A_WAIT = 64


class Queued(msgspec.Struct, gc=False):
    """A command that the device has been given."""

    number: int
    event: Native
    report: Any
    """What to report when it ends: a `Kernel` or `TIMED` for device time, a reply, or None."""


TIMED = object()
_IN_THE_ROOM = m.encode([m.Data(None)])


class DeviceLost(Exception):
    """A command failed while it ran. Drivers do not recover from that."""


class Replies:
    def __init__(self, channel: Channel, queue: Native) -> None:
        self.stopwatch = Stopwatch()
        self.inline_bytes = 0
        """Those of the reads that will be answered inside the next frame."""
        self._channel = channel
        self._queue = queue
        self._queued: list[Queued] = []
        self._done = 0

    def add(self, number: int, event: Native, report: Any) -> None:
        self._queued.append(Queued(number, event, report))

    @property
    def ends_in_read(self) -> bool:
        return bool(self._queued) and type(self._queued[-1].report) is m.Data

    def tell(self, reply: m.Reply) -> None:
        """At once, since it belongs to no command."""
        self._report([Queued(self._done, None, reply)], self._done)

    def fill(self, room: Frame, number: int, event: Native) -> None:
        """Answer a read in its room. All before it must have been settled."""
        if self._queued:  # It failed, and the client must hear that before it takes the zeros.
            queued, self._queued = self._queued, []
            self._report(queued, self._done)
        self.wait(event)
        data = Frame(_IN_THE_ROOM, room.at, room.room, 0, self._done, room.key, room.element)
        self._report([], number, data.pack())

    def settle(self, count: int) -> None:
        """See the commands up to `count` to their end, in as few frames as keeps nobody waiting."""
        queued, self._queued = self._queued, []
        self.inline_bytes = 0
        # One wait will do for a quick launch and the transfers that follow it.
        last = len(queued)
        while last and type(queued[last - 1].report) is not Kernel:
            last -= 1
        last -= bool(last) and queued[last - 1].report.nanoseconds <= _SLOW_NANOSECONDS
        first, expected, due = 0, _SLOW_NANOSECONDS, _clock() + _SLOW_NANOSECONDS
        for index, each in enumerate(queued):
            number, kernel = each.number, each.report
            if type(kernel) is not Kernel:
                continue
            if index > first and kernel.nanoseconds > _SLOW_NANOSECONDS and queued[index - 1].event:
                self._report(queued[first:index], number - 1)
                first = index
            # Each wait costs a sleep and a waking, so one will do for many quick launches.
            expected += max(kernel.nanoseconds, _SLOW_NANOSECONDS // _LAUNCHES_A_WAIT)
            if expected > _SLOW_NANOSECONDS and number < count and index < last and each.event:
                self.wait(each.event)
                expected = 0
                if _clock() > due:
                    self._report(queued[first : index + 1], number)
                    first, due = index + 1, _clock() + _SLOW_NANOSECONDS
                    expected = _SLOW_NANOSECONDS  # The next may be slower than last time too.
        if count > self._done:
            self._report(queued[first:], count)

    def _report(self, queued: list[Queued], count: int, first: bytes = b"") -> None:
        began = _clock()
        for each in reversed(queued):
            if each.event or type(each.report) is Kernel:
                self.wait(each.event)
                break
        slow = _clock() - began > _SLOW_NANOSECONDS
        replies, times = [], []
        for each in queued:
            event, report = each.event, each.report
            if type(report) is Kernel:
                if event:
                    report.nanoseconds = self._duration(event)
                else:
                    self.stopwatch.skip()
                    report.untimed *= not slow  # It may be the one that has slowed down.
                times.append(report.nanoseconds)
            elif report is TIMED:
                times.append(self._duration(event) if event else 0)
            elif report is not None:
                replies.append(report)
            elif event:
                self.stopwatch.follow(event)
        if self.stopwatch.delay:
            replies.append(m.Delayed(self.stopwatch.delay))
            self.stopwatch.delay = 0
        replies.append(m.Done(count, times))
        self._done = count
        # Blocking is the back-pressure: a peer that stops reading stops its worker.
        frame = Frame(m.encode(replies), 0, 0, 0, count)
        self._channel.socket.sendall(first + frame.pack(), _QUIETLY)

    def _duration(self, event: Native) -> int:
        try:
            return self.stopwatch.time(event)
        except native.Error as error:
            raise DeviceLost(error_name(error.code)) from None

    def wait(self, event: Native) -> None:
        """Wait for an event or, with None, for the whole queue."""
        try:
            if event is None:
                self._queue.finish()
            else:
                event.wait()
        except native.Error as error:
            raise DeviceLost(error_name(error.code)) from None


_QUIETLY = int(socket.MSG_NOSIGNAL)
_clock = time.perf_counter_ns
