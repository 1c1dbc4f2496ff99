"""Simulated machines, and the channels through which the driver's peers reach them."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial

from emulator.profiles import Profile
from outboard.protocol import analysis
from outboard.protocol import messages as m
from outboard.protocol.arena import Arena
from outboard.protocol.frames import PREPARE, TAKE_OVER, Frame
from outboard.protocol.steps import Slots
from simulation.clock import Clock
from simulation.links import Direct, Piped
from simulation.worker import Crash, Device, Worker

_RETRY_SECONDS = 0.25
_SILENCE_SECONDS = 4.0


class Disk:
    """Stands in for `driver.disk.SpillFile`."""

    name = "the simulated folder"

    def __init__(self) -> None:
        self.size = math.inf
        self.written = 0
        self.blocks: dict[int, bytes] = {}

    @property
    def used(self) -> int:
        return sum(map(len, self.blocks.values()))

    def has_room(self, size: int) -> bool:
        return self.size == math.inf or self.used + size <= self.size

    def write(self, at: int, data: bytes | memoryview) -> bool:
        self.blocks.pop(at, None)
        if room := self.has_room(len(data)):
            self.blocks[at] = bytes(data)
            self.written += len(data)
        return room

    def read(self, at: int, size: int) -> bytes:
        start = at if at in self.blocks else max(each for each in self.blocks if each < at)
        return self.blocks[start][at - start : at - start + size]

    def discard(self, at: int, size: int) -> None:
        self.blocks.pop(at, None)


class SimulatedChannel:
    """Stands in for `transport.channel.Channel`."""

    def __init__(self) -> None:
        self.unsent = bytearray()
        self.arrived: list[Frame] = []
        self.closed = False

    def send(self, *frames: Frame) -> None:
        for frame in frames:
            self.take(frame)

    def take(self, frame: Frame) -> None:
        raise NotImplementedError

    def receive(self) -> list[Frame]:
        frames = self.arrived.copy()
        self.arrived.clear()
        return frames

    def close(self) -> None:
        self.closed = True


class Machine:
    """The local device, or with a `link` a server."""

    def __init__(self, device: Device, link: Profile | None = None) -> None:
        self.device = device
        self.link = link
        self.up = True
        self.session: Session | None = None

    @property
    def pipe(self) -> Piped | None:
        wire = self.session and self.session.wire
        return wire if isinstance(wire, Piped) else None

    def kill(self, noticed_after: float = 0) -> None:
        """Lose the machine until `up` is set again."""
        self.up = False
        if self.session:
            self.session.end(noticed_after)

    def crash(self) -> None:
        if self.session:
            self.session.crash()

    def stall(self, seconds: float) -> None:
        if self.session and self.pipe:
            self.pipe.stall(seconds)
            if seconds > _SILENCE_SECONDS:
                self.session.go_silent(seconds)


class Session(SimulatedChannel):
    """One worker, and whatever lies between it and the client."""

    def __init__(self, machine: Machine, clock: Clock, arena: Arena) -> None:
        super().__init__()
        machine.session = self
        self.worker = Worker(machine.device, {})
        self.wire: Direct | Piped | None = None
        self._machine = machine
        self._clock = clock
        self._arena = arena
        self._slots = Slots()
        self._early: list[Frame] = []
        self._commands: deque[tuple[m.Command, Frame]] = deque()
        self._has_standby = False
        self._busy = self._crashed = self._ended = self._absent = self._silent = False
        clock.after(machine.device.start_seconds, self._connect)

    def _connect(self) -> None:
        if self.closed:
            return
        if not self._machine.up:
            if not self._absent:
                self._absent = True
                self._hear(Frame(m.encode([m.Absent("the simulated server is away.")])))
            self._clock.after(_RETRY_SECONDS, self._connect)
            return
        ends = (self._clock, self._arena, self._at_worker, self._hear)
        self.wire = Piped(*ends, self._machine.link) if self._machine.link else Direct(*ends)
        self._reply([m.Ready(self._machine.device.describe())])
        for frame in self._early:
            self.wire.up(frame)

    def crash(self) -> None:
        """The worker dies. What it had already said still arrives."""
        if self.wire and not self._crashed:
            self._reply([m.Lost("the simulated worker crashed.", "crash")])
            self._crashed = True
            if not self._has_standby:
                self._clock.after(1, self.end)

    def end(self, noticed_after: float = 0) -> None:
        if self.wire and not self._ended:
            self._ended = True
            self.wire.close()
            lost = m.Lost("the simulated server was lost.", "link")
            self._clock.after(noticed_after, partial(self.arrived.append, Frame(m.encode([lost]))))

    def go_silent(self, seconds: float) -> None:
        """Say what a courier says of a long stall."""

        def stalled() -> None:
            self._hear(Frame(m.encode([m.Stalled("the simulated server is silent.")])))
            self._silent = True

        self._clock.after(_SILENCE_SECONDS, stalled)
        self._clock.after(seconds, partial(self._hear, Frame(m.encode([]))))

    def close(self) -> None:
        super().close()
        self.end()

    def _hear(self, frame: Frame) -> None:
        if not self._ended:
            if self._silent:
                self._silent = False
                self.arrived.append(Frame(m.encode([m.Resumed()])))
            self.arrived.append(frame)

    def take(self, frame: Frame) -> None:
        if self.wire:
            self.wire.up(frame)
        else:
            self._early.append(frame)

    def _at_worker(self, frame: Frame) -> None:
        if frame.standby == TAKE_OVER and (self._has_standby or not self._crashed):
            self.worker, self._slots = Worker(self.worker.device, self.worker.snapshots), Slots()
            self._commands.clear()
            self._busy, self._crashed = True, False
            self._clock.after(
                self.worker.device.start_seconds, partial(self._work, self.worker, [])
            )
        if frame.standby and not self._crashed:
            self._has_standby = frame.standby == PREPARE
        commands = self._slots.expand(m.decode_commands(frame.body))
        self._commands += [(command, frame) for command, _ in commands]
        if not self._busy:
            self._work(self.worker, [])

    def _work(self, worker: Worker, replies: list[m.Reply]) -> None:
        """Run commands up to the next that takes time, and reply to them together."""
        assert self.wire is not None
        if worker is not self.worker:
            return None
        self._busy = False
        while self._commands and not (self._ended or self._crashed or self._busy):
            command, frame = self._commands.popleft()
            place = self.wire.arena.slice(frame.at, frame.payload + frame.room)
            try:
                seconds, more = self.worker.run(command, place)
            except Crash:
                self._reply(replies)
                return self.crash()
            if seconds:
                self._busy = True
                self._clock.after(seconds, partial(self._work, worker, more))
            elif frame.room and self.worker.count == frame.count:
                *failure, data, done = more
                assert isinstance(data, m.Data) and data.data
                place[:] = data.data
                self._reply(replies + failure)
                self._reply([m.Data(None), done], frame)
                replies = []
            else:
                replies += more
        return self._reply(replies)

    def _reply(self, replies: list[m.Reply], room: Frame | None = None) -> None:
        assert self.wire is not None
        if replies and not (self._ended or self._crashed):
            count = replies[-1].count if isinstance(replies[-1], m.Done) else 0
            at, size = (room.at, room.room) if room else (0, 0)
            self.wire.down(Frame(m.encode(replies), at, size, 0, count))


class AnalystChannel(SimulatedChannel):
    """Answers come from `answer`, each `seconds` after the last. An estimate takes `estimating`."""

    def __init__(
        self,
        clock: Clock,
        answer: Callable[[analysis.Question], analysis.Answer | None],
        seconds: float,
        estimating: float,
    ) -> None:
        super().__init__()
        self._clock = clock
        self._answer = answer
        self._seconds = seconds
        self._estimating = estimating
        self._free = 0.0

    def take(self, frame: Frame) -> None:
        for question in analysis.decode_questions(frame.body):
            if (answer := self._answer(question)) is not None:
                quick = isinstance(question, analysis.Prove) and question.shares is None
                seconds = self._estimating if quick else self._seconds
                self._free = max(self._free, self._clock()) + seconds
                self._clock.at(self._free, partial(self.arrived.append, Frame(m.encode([answer]))))
