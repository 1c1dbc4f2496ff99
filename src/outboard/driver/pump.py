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
from collections.abc import Callable, Sequence
from typing import Protocol

from outboard.config.say import say
from outboard.driver import lock
from outboard.engine.engine import Engine
from outboard.transport.channel import Channel
from outboard.transport.spinning import Spinner

_BATCH = 64
"""Commands that go out without waiting for a flush."""

_TICK = 0.001
"""How long commands lie unsent after the program has stopped adding to them."""

_LINGER = 32
"""Idle ticks before the background thread dozes. Waking it costs the program a system call."""

_NEVER = float("inf")


class Peer(Protocol):
    """A process that the pump talks to."""

    channel: Channel | None
    alarm: float

    def send(self) -> None: ...
    def receive(self) -> None: ...
    def ring(self) -> None:
        """Its alarm has come."""


Done = Callable[[], bool]
Watch = tuple[dict[int, int], float]
"""The events wanted of each file, and the next alarm."""


class _Sleeper:
    """One thread's means of sleeping until a peer speaks or another thread has news."""

    def __init__(self) -> None:
        self.bell = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        self.watch: Watch | None = None
        """What it waits for, while it is asleep."""
        self._files: dict[int, int] | None = None
        self._spinner = Spinner()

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
            return self._spinner.wait(self._poll.poll, seconds)
        finally:
            lock.acquire()
            self.watch = None

    def ring(self) -> None:
        self.watch = None
        os.eventfd_write(self.bell, 1)


class Pump:
    def __init__(self, engine: Engine, peers: Sequence[Peer]) -> None:
        self._engine = engine
        self._peers = peers
        self._leader, self._background = _Sleeper(), _Sleeper()
        self._leading: Done | None = None
        self._followers: dict[_thread.LockType, Done] = {}
        self._dozing = False
        self._submissions = self._waits = 0
        _thread.start_new_thread(self._tend, ())

    def submitted(self) -> bool:
        """The engine has been given a command. True if the program may be too far ahead."""
        engine = self._engine
        self._submissions += 1
        if self._dozing:
            self._dozing = False
            self._background.ring()
        for member in engine.members:
            if member.bulky or len(member.outbox) >= _BATCH:
                self.flush()
                return True
        if engine.finished:
            self._deliver()
            self.wake()
        return bool(engine.backlog)

    def flush(self) -> None:
        """Take in what has arrived and send what there is, without blocking."""
        self.exchange()
        self._turn()

    def exchange(self) -> None:
        for peer in self._peers:
            peer.send()
            if peer.channel:
                peer.receive()
        self.wake()

    def wait(self, done: Done) -> None:
        self._waits += 1
        self._turn()
        try:
            while not done():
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

    def _turn(self) -> None:
        engine = self._engine
        if engine.backlog or engine.soon or engine.recovery.rolling_back:
            engine.advance()
        if engine.finished or engine.said:
            self._deliver()
        for peer in self._peers:
            peer.send()
        self.wake()

    def _deliver(self) -> None:
        engine = self._engine
        while engine.said:
            say(engine.said.pop(0))
        # Finishing one ticket may issue commands that finish at once.
        while engine.finished and (finished := engine.take_finished()):
            while engine.printed:
                _print(engine.printed.pop(0))
            for ticket, status, nanoseconds in finished:
                ticket.finish(status, nanoseconds)

    def _watch(self) -> Watch:
        files, alarm = {}, self._engine.alarm
        for peer in self._peers:
            if peer.alarm < alarm:
                alarm = peer.alarm
            if channel := peer.channel:
                files[channel.fileno()] = _BOTH if channel.unsent else _INPUT
        return files, alarm

    def _sleep(self, sleeper: _Sleeper, seconds: float) -> None:
        watch = self._watch()
        for file, _ in sleeper.sleep(watch, seconds):
            if file == sleeper.bell:
                os.eventfd_read(file)
            for peer in self._peers:
                if peer.channel and peer.channel.fileno() == file:
                    peer.receive()
        if watch[1] != _NEVER:
            for peer in self._peers:
                if peer.alarm <= time.monotonic():
                    peer.ring()
            self._engine.advance()
        self._turn()

    def _tend(self) -> None:
        lock.acquire()
        seen = (0, 0)
        idle = 0
        while True:
            now = (self._submissions, self._waits)
            idle = idle + 1 if now == seen else 0
            if now[1] != seen[1] or (self._leading and idle < _LINGER):
                # The program is pumping for itself; watching the same sockets would only slow it.
                lock.release()
                time.sleep(2 * _TICK)
                lock.acquire()
                if self._leading:
                    self._turn()
            else:
                self._turn()
                self._dozing = idle >= _LINGER
                self._sleep(self._background, _NEVER if self._dozing else _TICK)
            seen = now


def _print(text: bytes) -> None:
    try:
        with open(1, "wb", closefd=False) as output:
            output.write(text)
    except OSError:
        pass  # As with C's printf, a closed output is not the kernel's failure.


_INPUT = select.POLLIN
_BOTH = select.POLLIN | select.POLLOUT
