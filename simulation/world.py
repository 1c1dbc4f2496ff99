"""A pool in simulated time: the driver's own engine and peers, and a stand-in for its pump."""

import mmap
from collections.abc import Callable
from functools import partial
from typing import Any

from outboard.config.limits import GIB, MIB
from outboard.driver.peers import AnalystPeer, MemberPeer
from outboard.engine.engine import Engine
from outboard.engine.member import Member
from outboard.protocol import analysis
from outboard.protocol.arena import Arena
from simulation.clock import Clock
from simulation.machines import AnalystChannel, Machine, Session

_HANG_SECONDS = 3600


class Ticket:
    status: int | None = None

    def finish(self, status: int, nanoseconds: int) -> None:
        assert self.status is None, "a ticket was finished twice"
        self.status = status


class World:
    def __init__(
        self,
        machines: list[Machine],
        policy: str,
        answer: Callable[[analysis.Question], analysis.Answer | None] | None = None,
        *,
        analysis_seconds: float = 0.003,
        estimate_seconds: float = 0.0005,
        lineage_bytes: int = 192 * MIB,
        patience: float = 10,
    ) -> None:
        """The local machine, if there is one, comes first. `answer` plays the analyst."""
        self.clock = clock = Clock()
        self.machines = machines
        arena = Arena(mmap.mmap(-1, 4 * GIB))
        members = []
        for index, machine in enumerate(machines):
            members.append(Member(index, f"member {index}", machine.link is not None, arena))
            members[-1].description = machine.device.describe()
        self.engine = engine = Engine(
            members, arena, policy, clock, lineage_bytes=lineage_bytes, analyst=answer is not None
        )
        self._peers: list[Any] = []
        for member, machine in zip(members, machines, strict=True):
            start: Any = partial(Session, machine, clock, arena)
            self._peers.append(MemberPeer(engine, member, start, lambda *_: "", patience))
        if answer:
            start = partial(AnalystChannel, clock, answer, analysis_seconds, estimate_seconds)
            self._peers.append(AnalystPeer(engine, start))

    def wait(self, done: Callable[[], bool], until: float = float("inf")) -> None:
        engine, clock = self.engine, self.clock
        hang = clock() + _HANG_SECONDS
        while True:
            for peer in self._peers:
                if peer.channel:
                    peer.receive()
                if peer.alarm <= clock():
                    peer.ring()
            engine.advance()
            for ticket, status, nanoseconds in engine.take_finished():
                ticket.finish(status, nanoseconds)
            for peer in self._peers:
                peer.send()
            if done() or clock() >= until:
                return
            assert clock() < hang, "the pool hangs"
            clock.step(min(until, hang, engine.alarm, *[peer.alarm for peer in self._peers]))

    def finish(self, *tickets: Ticket) -> None:
        self.wait(lambda: all(ticket.status is not None for ticket in tickets))

    def sleep(self, seconds: float) -> None:
        self.wait(lambda: False, self.clock() + seconds)
