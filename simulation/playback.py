"""Play a recording of a real program against simulated members and links.

The engine, the planner, the analyst and the pipe's coding are the real ones. The program's own
time, and each device's, come from recordings; its data is noise that compresses about as well.
Each run is a first run, and the times are modelled.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from emulator.profiles import PROFILES, Profile
from outboard.coherence.buffer import Buffer
from outboard.coherence.region import size
from outboard.config.limits import ANALYSIS_SECONDS
from outboard.driver import recorder as r
from outboard.driver.loop import ANALYST
from outboard.engine import events
from outboard.engine.analysis import FIRST_SECONDS
from outboard.kernels.analyst import Analyst
from outboard.protocol import analysis
from outboard.protocol import messages as m
from outboard.protocol.frames import Frame
from outboard.protocol.steps import filled
from outboard.work.commands import Command, Form
from outboard.work.program import Program
from outboard.worker.analyst import answer_in_time
from simulation.clock import Clock
from simulation.machines import Machine, SimulatedChannel
from simulation.timings import Timings
from simulation.worker import Device
from simulation.world import Ticket, World

_QUIET_SECONDS = 0.001
"""After this long without a command, the driver's pump sends what it has."""

_PAGE = 4096

Answering = Callable[[analysis.Question], tuple[analysis.Answer | None, float]]


class Seat(NamedTuple):
    """A member: the local device, or with a link a server."""

    recorded: r.Recorded
    """The same program on this member's kind of device."""
    link: Profile | None = None
    speed: float = 1
    """How many times as fast as that device it runs kernels."""


class Player:
    """Keeps the analyst's answers, and their times, from one play to the next."""

    def __init__(self, recorded: r.Recorded) -> None:
        self.recorded = recorded
        self.timings = Timings(recorded)
        self._analyst = Analyst()
        self._answers: dict[bytes, tuple[analysis.Answer | None, float]] = {}

    def play(
        self, policy: str, seats: Sequence[Seat], prepare: Callable[[World], None] | None = None
    ) -> World:
        """The world after the program's exit. `prepare` may give its planner a past."""
        unwanted = {"local": lambda seat: seat.link, "remote": lambda seat: not seat.link}
        seats = [seat for seat in seats if not (policy in unwanted and unwanted[policy](seat))]
        play = _Play(self, policy, seats)
        if prepare:
            prepare(play.world)
        for entry in self.recorded.entries:
            play.pause(entry.pause)
            play.do(entry)
        failed = sum(bool(ticket.status) for ticket in play.tickets)
        assert not failed, f"{failed} commands failed: {play.world.said}"
        return play.world

    def answer(self, question: analysis.Question) -> tuple[analysis.Answer | None, float]:
        """With the processor time that it took. The question names its program by number."""
        if (key := m.encode(question)) not in self._answers:
            began = time.process_time()
            answer = answer_in_time(self._analyst, question, ANALYSIS_SECONDS)
            self._answers[key] = answer, time.process_time() - began
        return self._answers[key]


class _Play:
    def __init__(self, player: Player, policy: str, seats: Sequence[Seat]) -> None:
        self.tickets: list[Ticket] = []
        self._player = player
        self._buffers: dict[int, Buffer] = {}
        self._programs: dict[int, Program] = {}
        self._builds: list[tuple[r.Build, Program]] = []
        self._forms: dict[m.Launch | m.Copy, Form] = {}
        self._finished = 0
        self._data = _Data(player.recorded)
        self._densities: dict[int, float] = {}
        machines = [Machine(self._device(seat), seat.link) for seat in seats]
        self.world = world = World(machines, policy, lambda _: None, checked=False)
        world.engine.analysis.first_seconds = FIRST_SECONDS
        world.loop.channels[ANALYST] = _TimedAnalyst(world.clock, self._answer)

    def pause(self, seconds: float) -> None:
        world = self.world
        clock, loop = world.clock, world.loop
        until = clock() + min(seconds, _QUIET_SECONDS)
        while clock() < until:
            clock.step(min(until, world.engine.alarm))
            loop.serve_all()
            loop.ring()
            loop.deliver()
        if seconds > _QUIET_SECONDS:
            world.sleep(seconds - _QUIET_SECONDS)

    def do(self, entry: r.Entry) -> None:
        world, buffers = self.world, self._buffers
        match entry:
            case r.Create(_, buffer, length):
                buffers[buffer] = made = world.create(length)
                self._densities[made.id] = self._data.densities.get(buffer, 1)
            case r.Release(_, buffer):
                world.give(events.Release(buffers.pop(buffer)))
            case r.Write(_, buffer, region, contents):
                world.write(buffers[buffer], region, self._data.written(contents, size(region)))
            case r.Fill(_, buffer, start, end, length):
                world.give(events.Fill(buffers[buffer], start, end, bytes(length), self._ticket()))
            case r.Read(_, buffer, region, contents):
                target = memoryview(bytearray(size(region)))
                self._data.reading(contents, target)
                world.give(events.Read(buffers[buffer], region, target, self._ticket()))
            case r.Run(_, command):
                world.give(events.Enqueue(self._command(command), self._ticket()))
            case r.Build(_, program, recipe):
                self._programs[program] = Program(recipe)
                self._builds.append((entry, self._programs[program]))
                world.give(events.Build(self._programs[program], ticket := Ticket()))
                world.finish(ticket)
            case r.Forget(_, program):
                world.give(events.Forget(self._programs[program]))
            case r.Flush():
                world.give(events.Flush())
            case r.Await(_, commands):
                world.wait(partial(self._have_ended, commands))
                world.give(events.Waited())
        if world.engine.congested:
            world.wait(lambda: not world.engine.congested)

    def _have_ended(self, commands: int) -> bool:
        while self._finished < commands and self.tickets[self._finished].status is not None:
            self._finished += 1
        return self._finished >= commands

    def _ticket(self) -> Ticket:
        self.tickets.append(Ticket())
        return self.tickets[-1]

    def _command(self, message: m.Launch | m.Copy) -> Command:
        blank = filled(message, repeat(0), repeat(b""))
        if isinstance(message, m.Copy):
            ends = self._buffers[message.source], self._buffers[message.target]
            return Command(Form(None, blank), ends)
        if blank not in self._forms:
            program = self._programs[message.program]
            kernel = program.kernels[message.kernel]
            self._forms[blank] = Form(kernel, replace(blank, program=program.id))
        named = [each.buffer for each in message.arguments if hasattr(each, "buffer")]
        values = tuple(each for each in message.arguments if type(each) is bytes)
        return Command(self._forms[blank], tuple(self._buffers[each] for each in named), values)

    def _number(self, matches: Callable[[Program], bool]) -> int:
        """Of the latest build whose program matches, or whose program for parts does."""
        for number in reversed(range(len(self._builds))):
            program = self._builds[number][1]
            if matches(program) or (program.parts and matches(program.parts)):
                return number
        raise LookupError("the engine named a program that was not recorded")

    def _answer(self, question: analysis.Question) -> tuple[analysis.Answer | None, float]:
        if isinstance(question, analysis.Discard):
            return None, 0
        number = self._number(lambda program: program.id == question.program)
        return self._player.answer(replace(question, program=number))

    def _device(self, seat: Seat) -> Device:
        own, theirs = self._player.timings, Timings(seat.recorded)
        numbers: dict[int, int] = {}

        def built(recipe: m.Recipe) -> int:
            return self._number(lambda program: program.recipe == recipe)

        def compiling(recipe: m.Recipe) -> float:
            number = built(recipe)
            return (theirs if number < len(theirs.builds) else own).builds[number]

        def number_of(command: m.Launch) -> int:
            if command.program not in numbers:
                numbers[command.program] = self._number(lambda each: each.id == command.program)
            return numbers[command.program]

        def launch(command: m.Launch, _: list[Any]) -> tuple[float, bytes]:
            seconds = theirs.launch(number_of(command), command)
            if seconds is None:  # The program chose another kernel on that device.
                seconds = (own.launch(number_of(command), command) or 0) * theirs.total / own.total
            return seconds / seat.speed, b""

        description = seat.recorded.device
        assert description is not None
        macros = dict.fromkeys(str(description.info["EXTENSIONS"]).split(), 1)
        return Device(
            lambda recipe: self._builds[built(recipe)][0].kernels,
            launch,
            build_seconds=0,
            start_seconds=0 if seat.link else seat.recorded.start_seconds,
            description=description,
            macros=macros | {"__OPENCL_VERSION__": 300, "__OPENCL_C_VERSION__": 120},
            compiling=compiling,
            specialising=lambda each: theirs.first.get((number_of(each), each.kernel), 0),
            stand_in=lambda buffer, length: self._data.noise(
                length, self._densities.get(buffer, 1)
            ),
        )


class _Data:
    """Bytes that are equal where the program's were, and that compress about as well."""

    def __init__(self, recorded: r.Recorded) -> None:
        writes = [entry for entry in recorded.entries if isinstance(entry, r.Write)]
        self._written = {number for write in writes for number in write.contents.blocks}
        self._blocks: dict[int, bytes | memoryview] = {}
        self._chance = np.random.default_rng(0)
        self.densities = {
            entry.buffer: entry.contents.density
            for entry in recorded.entries
            if isinstance(entry, r.Write | r.Read)
        }

    def noise(self, length: int, density: float) -> bytes:
        pages = np.zeros((-(-length // _PAGE), _PAGE), np.uint8)
        dense = min(length, _PAGE) * density
        pages[:, : round(dense)] = self._chance.integers(0, 256, (len(pages), round(dense)), "u1")
        return pages.tobytes()[:length]

    def written(self, contents: r.Contents, length: int) -> bytes:
        for at, number in zip(range(0, length, r.BLOCK_BYTES), contents.blocks, strict=True):
            if number not in self._blocks:
                self._blocks[number] = self.noise(min(r.BLOCK_BYTES, length - at), contents.density)
        return b"".join(self._blocks[number] for number in contents.blocks)

    def reading(self, contents: r.Contents, target: memoryview) -> None:
        """A program may write back what it has read."""
        for at, number in zip(range(0, len(target), r.BLOCK_BYTES), contents.blocks, strict=False):
            if number in self._written:
                self._blocks[number] = target[at : at + r.BLOCK_BYTES]


class _TimedAnalyst(SimulatedChannel):
    def __init__(self, clock: Clock, answer: Answering) -> None:
        super().__init__()
        self._clock = clock
        self._answer = answer
        self._free = 0.0

    def take(self, frame: Frame) -> None:
        for question in analysis.decode_questions(frame.body):
            answer, seconds = self._answer(question)
            if answer is not None:
                self._free = max(self._free, self._clock()) + seconds
                self._clock.at(self._free, partial(self.arrived.append, Frame(m.encode([answer]))))


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    add = options.add_argument
    add("client", type=Path, help="a recording on the client's device")
    add("server", type=Path, nargs="?", help="the same program on the server's (default: alike)")
    add("--speed", type=float, default=1, help="make the server this many times as fast")
    add("--links", nargs="+", choices=list(PROFILES), default=["lan", "wifi", "lte"])
    add("--policies", nargs="+", default=["local", "remote", "auto"])
    chosen = options.parse_args()
    sys.setrecursionlimit(20_000)  # As the analyst's own process does.
    client, server = r.read(chosen.client), r.read(chosen.server or chosen.client)
    player = Player(client)
    for link in chosen.links:
        seats = [Seat(client), Seat(server, PROFILES[link], chosen.speed)]
        for policy in chosen.policies:
            print(f"{link}, {policy}: {player.play(policy, seats).clock():.3f} s", flush=True)


if __name__ == "__main__":
    main()
