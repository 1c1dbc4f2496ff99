"""Drives the engine: carries its frames out and its members' replies in.

Whichever thread is waiting does that work itself, because a hand-off between threads costs more
than the rest of a small command. A background thread covers the times when nobody is waiting.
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


class _Sleeper:
    """One thread's means of sleeping until a peer speaks or another thread has news."""

    def __init__(self) -> None:
        self.bell = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        self._watched: dict[int, int] | None = None

    def sleep(self, watched: dict[int, int], seconds: float) -> list[tuple[int, int]]:
        if watched != self._watched:
            self._watched = watched
            self._poll = select.poll()
            for file, events in (*watched.items(), (self.bell, select.POLLIN)):
                self._poll.register(file, events)
        lock.release()
        try:
            return self._poll.poll(None if seconds == _NEVER else max(seconds, 0) * 1000)
        finally:
            lock.acquire()


class Pump:
    def __init__(self, engine: Engine, peers: Sequence[Peer]) -> None:
        self._engine = engine
        self._peers = peers
        self._spare: list[_Sleeper] = []
        self._asleep: list[_Sleeper] = []
        self._background = _Sleeper()
        self._dozing = False
        self._submissions = self._waits = 0
        _thread.start_new_thread(self._tend, ())

    def submitted(self) -> bool:
        """The engine has been given a command. True if the program may be too far ahead."""
        engine = self._engine
        self._submissions += 1
        if self._dozing:
            self._dozing = False
            os.eventfd_write(self._background.bell, 1)
        for member in engine.members:
            if member.bulky or len(member.outbox) >= _BATCH:
                self.flush()
                return True
        if engine.finished:
            self._deliver()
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
        if self._asleep:
            self.wake()  # What was taken in may be what another thread is waiting for.

    def wait(self, done: Callable[[], bool]) -> None:
        self._waits += 1
        self._turn()
        if done():
            return
        sleeper = self._spare.pop() if self._spare else _Sleeper()
        try:
            while True:
                self._sleep(sleeper, _NEVER)
                if done():
                    return
        finally:
            self._spare.append(sleeper)

    def wake(self) -> None:
        for sleeper in self._asleep:
            if sleeper is not self._background:
                os.eventfd_write(sleeper.bell, 1)

    def _turn(self) -> None:
        engine = self._engine
        if engine.backlog or engine.soon or engine.recovery.rolling_back:
            engine.advance()
        if engine.finished or engine.said:
            self._deliver()
        for peer in self._peers:
            peer.send()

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
        if self._asleep:
            self.wake()

    def _sleep(self, sleeper: _Sleeper, seconds: float) -> None:
        watched: dict[int, int] = {}
        owners: dict[int, Peer] = {}
        alarm = self._engine.alarm
        for peer in self._peers:
            alarm = min(alarm, peer.alarm)
            if channel := peer.channel:
                file = channel.fileno()
                owners[file] = peer
                watched[file] = _BOTH if channel.unsent else _INPUT
        if alarm != _NEVER:
            seconds = min(seconds, alarm - time.monotonic())
        self._asleep.append(sleeper)
        try:
            ready = sleeper.sleep(watched, seconds)
        finally:
            self._asleep.remove(sleeper)
        for file, _ in ready:
            if file == sleeper.bell:
                os.eventfd_read(file)
            elif owners[file].channel:
                owners[file].receive()
        if alarm != _NEVER:
            for peer in self._peers:
                if peer.alarm <= time.monotonic():
                    peer.ring()
            self._engine.advance()
        self._turn()
        if self._asleep and (len(ready) != 1 or ready[0][0] != sleeper.bell):
            self.wake()  # What has changed may be what another thread waits for, or watches.

    def _tend(self) -> None:
        lock.acquire()
        seen = (0, 0)
        idle = 0
        while True:
            now = (self._submissions, self._waits)
            idle = idle + 1 if now == seen else 0
            if now[1] != seen[1] or (self._asleep and idle < _LINGER):
                # The program is pumping for itself; watching the same sockets would only slow it.
                lock.release()
                time.sleep(2 * _TICK)
                lock.acquire()
                if self._asleep:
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
