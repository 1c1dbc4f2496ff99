"""Drives the engine: carries its frames out and its members' replies in.

Whichever thread is waiting does that work itself, because a hand-off between threads costs more
than the rest of a small command. If several wait, the first leads, and wakes each of the others
when its own wait is over. A background thread covers the times when nobody is waiting.
Every method is called with the driver's lock held.
"""

import _thread
import os
import select
import time
from collections.abc import Callable
from contextlib import suppress

from outboard.driver import lock
from outboard.driver.loop import Loop
from outboard.engine.events import Flush
from outboard.transport.files import aside
from outboard.transport.spinning import Spinner

_TICK = 0.001
"""How long commands lie unsent after the program has stopped adding to them."""

_STEP_SECONDS = 0.004
"""How long they do while it goes on adding."""

_GUESSED_SECONDS = 0.1
"""And while a server is running ahead, since a step that is cut short would not match its guess."""

_BUSY_NAP = 0.01
"""The background thread looks in this seldom on a program that waits in every tick."""

_LINGER = 32
"""Idle ticks before the background thread dozes. Waking it costs the program a system call."""

_NEVER = float("inf")
_FLUSH = Flush()

Failed = Callable[[Exception], Exception]
"""Hears what has ended the background thread, and gives what waits are to raise."""

Done = Callable[[], bool]
Watch = tuple[dict[int, int], float]
"""The events wanted of each file, and the next alarm."""


class _Sleeper:
    """One thread's means of sleeping until a peer speaks or another thread has news."""

    def __init__(self) -> None:
        self.bell = aside(os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK))
        self.watch: Watch | None = None
        """What it waits for, while it is asleep."""
        self._files: dict[int, int] | None = None
        self.spinner = Spinner()

    def sleep(self, watch: Watch, seconds: float) -> list[tuple[int, int]]:
        files, alarm = self.watch = watch
        if files != self._files:
            self._files = files
            self._poll = select.poll()
            for file, events in (*files.items(), (self.bell, select.POLLIN)):
                self._poll.register(file, events)
        if alarm != _NEVER:
            seconds = min(seconds, alarm - time.monotonic())
        lock.release()
        try:
            return self.spinner.wait(self._poll.poll, seconds)
        finally:
            lock.acquire()
            self.watch = None

    def ring(self) -> None:
        self.watch = None
        os.eventfd_write(self.bell, 1)


class Pump:
    def __init__(self, loop: Loop, failed: Failed) -> None:
        self._loop = loop
        self._engine = loop.engine
        self._leader, self._background = _Sleeper(), _Sleeper()
        self._leading: Done | None = None
        self._followers: dict[_thread.LockType, Done] = {}
        self._dozing = False
        self._submissions = self._waits = 0
        self._counts = (0, 0), 0.0
        self._failure: Exception | None = None
        _thread.start_new_thread(self._tend_until_failure, (failed,))

    def submitted(self) -> bool:
        """The engine has been given a command. True if the program may be too far ahead."""
        loop = self._loop
        self._submissions += 1
        if self._dozing:
            self._dozing = False
            self._background.ring()
        if loop.sent:
            self.exchange()
        elif not loop.finished:
            return bool(self._engine.backlog)
        loop.deliver()
        self.wake()
        return True

    def flush(self) -> None:
        """Send what there is and take in what has arrived, without blocking."""
        self._loop.give(_FLUSH)
        self.exchange()
        self._turn()

    def exchange(self) -> None:
        """Safe in the middle of a command, since it finishes no ticket."""
        self._loop.serve_all()
        self._loop.sent = False

    def wait(self, done: Done) -> None:
        self._waits += 1
        self._turn()
        try:
            while not done():
                if self._failure:
                    raise self._failure
                if self._leading:
                    self._follow(done)
                else:
                    self._lead(done)
        finally:
            if self._followers and not self._leading:
                self._followers.popitem()[0].release()

    def wake(self) -> None:
        """Rouse the threads whose wait is over, and a leader that watches for the wrong things."""
        if self._followers:
            for gate in [gate for gate, done in self._followers.items() if done()]:
                del self._followers[gate]
                gate.release()
        watch, done = self._leader.watch, self._leading
        if watch and done and (done() or watch != self._watch()):
            self._leader.ring()

    def _lead(self, done: Done) -> None:
        self._leading = done
        self._leader.spinner.near = not self._engine.guessing
        try:
            self._sleep(self._leader, _NEVER)
        finally:
            self._leading = None

    def _follow(self, done: Done) -> None:
        gate = _thread.allocate_lock()
        gate.acquire()
        self._followers[gate] = done
        lock.release()
        try:
            gate.acquire()
        finally:
            lock.acquire()
            self._followers.pop(gate, None)

    def _turn(self, *, flushing: bool = True) -> None:
        loop = self._loop
        loop.deliver()
        if flushing:
            loop.give(_FLUSH)
            while loop.finished:  # Finishing a ticket may issue commands that waited for it.
                loop.deliver()
                loop.give(_FLUSH)
        loop.sent = False
        self.wake()

    def _watch(self) -> Watch:
        channels = self._loop.channels.values()
        files = {channel.fileno(): _BOTH if channel.unsent else _INPUT for channel in channels}
        return files, self._engine.alarm

    def _sleep(self, sleeper: _Sleeper, seconds: float) -> None:
        loop = self._loop
        for file, _ in sleeper.sleep(self._watch(), seconds):
            if file == sleeper.bell:
                os.eventfd_read(file)
            for peer, channel in loop.channels.items():
                if channel.fileno() == file:
                    loop.serve(peer)
                    break
        if self._engine.alarm != _NEVER:
            loop.ring()
        # Cutting a step wherever a reply happens to arrive would keep it from repeating.
        self._turn(flushing=sleeper is self._leader or self._dozing)

    def _tend_until_failure(self, failed: Failed) -> None:
        lock.acquire()
        try:
            self._run_in_background()
        except Exception as error:
            self._failure = failed(error)
            while self._followers:
                self._followers.popitem()[0].release()
            with suppress(OSError):
                self._leader.ring()
        lock.release()

    def _run_in_background(self) -> None:
        seen = (0, 0)
        idle, nap = 0, 2 * _TICK
        while True:
            now = (self._submissions, self._waits)
            idle = idle + 1 if now == seen else 0
            if now[1] != seen[1] or (self._leading and idle < _LINGER):
                # The program is pumping for itself; watching the same sockets would only slow it.
                lock.release()
                nap = _BUSY_NAP if now[1] - seen[1] >= nap / _TICK else 2 * _TICK
                time.sleep(nap)
                lock.acquire()
                if self._leading and self._submissions != seen[0]:  # Another thread gave those.
                    self._turn()
            else:
                self._turn(flushing=self._is_stale(now))
                self._dozing = idle >= _LINGER and not self._engine.step.commands
                self._sleep(self._background, _NEVER if self._dozing else _TICK)
            seen = now

    def _is_stale(self, counts: tuple[int, int]) -> bool:
        """Whether the open step has waited long enough for the program to end it."""
        step, now = self._engine.step, time.monotonic()
        if not step.commands:
            return True
        if self._engine.guessing:
            return now > step.began + _GUESSED_SECONDS
        return now > step.began + _STEP_SECONDS or now > self._noticed(counts) + _TICK / 2

    def _noticed(self, counts: tuple[int, int]) -> float:
        """When the background thread first saw these counts. A reply may wake it at any time."""
        if counts != self._counts[0]:
            self._counts = counts, time.monotonic()
        return self._counts[1]


_INPUT = select.POLLIN
_BOTH = select.POLLIN | select.POLLOUT
