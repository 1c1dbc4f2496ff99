"""A pool in simulated time: the driver's own engine and loop, and a stand-in for its pump."""

import mmap
from collections.abc import Callable, Sequence
from typing import Any

from outboard.coherence.buffer import Buffer
from outboard.config.limits import GIB, MIB
from outboard.driver.loop import ANALYST, Loop
from outboard.engine import events
from outboard.engine.engine import Engine
from outboard.engine.member import Member
from outboard.protocol import analysis
from outboard.protocol import messages as m
from outboard.protocol.arena import Arena
from outboard.work.commands import Command, launch_form
from outboard.work.program import Program
from simulation.clock import Clock
from simulation.machines import AnalystChannel, Disk, Machine, Session

_HANG_SECONDS = 3600


class Ticket:
    status: int | None = None

    def finish(self, status: int, nanoseconds: int) -> None:
        assert self.status is None, "a ticket was finished twice"
        self.status = status


class CheckedLoop(Loop):
    def give(self, event: events.Event) -> None:
        super().give(event)
        self.engine.check()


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
        checked: bool = True,
    ) -> None:
        """The local machine, if there is one, comes first. `answer` plays the analyst."""
        self.clock = clock = Clock()
        self.machines = machines
        self.said: list[str] = []
        self.printed = bytearray()
        self.arena = arena = Arena(mmap.mmap(-1, 4 * GIB))
        members = []
        for index, machine in enumerate(machines):
            members.append(Member(index, f"member {index}", machine.link is not None, arena))
            members[-1].description = machine.device.describe()
        analyst = "own" if answer else "server" if machines[-1].device.analyst else None
        options = {"patience": patience, "lineage_bytes": lineage_bytes, "analyst": analyst}
        self.disk = Disk()
        self.engine = Engine(members, arena, policy, clock, disk=self.disk, **options)
        self.engine.analysis.first_seconds = analysis_seconds

        def start(peer: int) -> Any:
            if peer == ANALYST:
                return AnalystChannel(clock, answer, analysis_seconds, estimate_seconds)
            return Session(machines[peer], clock, arena)

        loop = CheckedLoop if checked else Loop
        self.loop = loop(self.engine, start, self.said.append, self.printed.extend)
        self.give = self.loop.give
        self.loop.ring()

    def create(self, size: int) -> Buffer:
        self.give(events.Create(buffer := Buffer(size)))
        return buffer

    def write(self, buffer: Buffer, region: m.Region, data: bytes) -> None:
        for event in self.engine.executor.writer.events(buffer, region, memoryview(data)):
            self.give(event)

    def build(self, recipe: m.Recipe) -> Program:
        self.give(events.Build(program := Program(recipe), ticket := Ticket()))
        self.finish(ticket)
        return program

    def launch(
        self,
        program: Program,
        name: str,
        buffers: Sequence[Buffer],
        values: Sequence[bytes],
        size: m.Range,
        group: m.Range | None,
    ) -> Ticket:
        """For a kernel whose buffers come before its values."""
        layout = [*[m.BufferArgument(0, 0, each.size) for each in buffers], *[b""] * len(values)]
        form = launch_form(program.kernels[name], layout, None, size, group)
        self.give(events.Enqueue(Command(form, (*buffers,), (*values,)), ticket := Ticket()))
        return ticket

    def wait(self, done: Callable[[], bool], until: float = float("inf")) -> None:
        loop, clock = self.loop, self.clock
        hang = clock() + _HANG_SECONDS
        loop.give(events.Flush())
        while True:
            loop.serve_all()
            loop.ring()
            loop.deliver()
            if done() or clock() >= until:
                return
            assert clock() < hang, "the pool hangs"
            clock.step(min(until, hang, self.engine.alarm))

    def finish(self, *tickets: Ticket) -> None:
        self.wait(lambda: all(ticket.status is not None for ticket in tickets))
        self.give(events.Waited())

    def sleep(self, seconds: float) -> None:
        self.wait(lambda: False, self.clock() + seconds)
