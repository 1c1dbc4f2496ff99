"""A simulated worker: real bytes, kernels written in Python, and time that is only said to pass."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from outboard.cl import constants as cl
from outboard.coherence.region import from_box, intervals
from outboard.coherence.region import size as size_of
from outboard.protocol import analysis
from outboard.protocol import messages as m

Bytes = NDArray[np.uint8]
Snapshots = dict[int, tuple[dict[int, Bytes], set[int]]]
"""Each has buffers and programs. The latest is also under -1."""


class Crash(Exception):
    """Raised by a kernel to kill its worker."""


class Stray(Exception):
    """Raised by a kernel that writes all over its worker's memory."""


class Device(NamedTuple):
    signatures: Callable[[m.Recipe], tuple[m.Signature, ...]]
    launch: Callable[[m.Launch, list[Any]], tuple[float, bytes]]
    """Runs a launch on its arguments, with arrays for buffers. Gives its seconds and output."""
    build_seconds: float = 0.05
    start_seconds: float = 0.02
    name: str = "simulated"
    memory: int = 1 << 36
    free: int = 1 << 36
    """What others have left of its memory."""
    description: m.Description | None = None
    macros: dict[str, int] = {}
    compiling: Callable[[m.Recipe], float] = lambda _: 0
    """Seconds that a build takes beyond `build_seconds`."""
    specialising: Callable[[m.Launch], float] = lambda _: 0
    """Seconds before a kernel's first launch, which the device's own timer does not see."""
    stand_in: Callable[[int, int], bytes] | None = None
    """For kernels that compute nothing: what a read gives, from the buffer's id and the size."""
    analyst: Callable[[analysis.Question], analysis.Answer | None] | None = None
    """For a client that has none."""

    def describe(self) -> m.Description:
        if self.description:
            return self.description
        sizes = {"GLOBAL_MEM_SIZE": self.memory, "MAX_MEM_ALLOC_SIZE": self.memory}
        return m.Description({"NAME": self.name, **sizes}, [])


class Worker:
    def __init__(self, device: Device, snapshots: Snapshots) -> None:
        self.device = device
        self.snapshots = snapshots
        self.corrupt = False
        """Once it is, each launch gives wrong bytes."""
        self.buffers: dict[int, Bytes] = {}
        self.programs: set[int] = set()
        self.refused: dict[int, int] = {}
        self.count = 0
        self._launched: set[tuple[int, str]] = set()

    @property
    def wanted(self) -> int:
        return sum(map(len, self.buffers.values())) + sum(self.refused.values())

    def run(self, command: m.Command, payload: memoryview) -> tuple[float, list[m.Reply]]:
        """How long a command takes, and its replies."""
        self.count += 1
        seconds = untimed = 0.0
        replies: list[m.Reply] = []
        match command:
            case m.Allocate(buffer, size) if self.wanted + size > self.device.free:
                self.refused[buffer] = size
                replies += self._refusal()
            case m.Free(buffer) if buffer in self.refused:
                del self.refused[buffer]
            case m.Read(buffer, region) if buffer in self.refused:
                replies += [*self._refusal(), m.Data(bytes(size_of(region)))]
            case _ if self.refused and not self.refused.keys().isdisjoint(_buffers(command)):
                replies += self._refusal()
            case _ if missing := self._missing(command):
                replies.append(m.Failed(self.count, cl.INVALID_MEM_OBJECT, missing))
                if isinstance(command, m.Read):
                    replies.append(m.Data(bytes(size_of(command.region))))
            case m.Allocate(buffer, size):
                self.buffers[buffer] = np.zeros(size, np.uint8)
            case m.Free(buffer):
                del self.buffers[buffer]
            case m.Write(buffer, region, data):
                self._scatter(buffer, region, payload if data is None else data)
            case m.Read(buffer, region) if self.device.stand_in:
                replies.append(m.Data(self.device.stand_in(buffer, size_of(region))))
            case m.Read(buffer, region):
                replies.append(m.Data(self._gather(buffer, region)))
            case m.Copy(source, target, source_box, target_box, shape):
                data = self._gather(source, from_box(source_box, shape))
                self._scatter(target, from_box(target_box, shape), data)
            case m.Fill(buffer, start, end, pattern):
                self._scatter(buffer, (start, end), pattern * ((end - start) // len(pattern)))
            case m.Build(program, recipe):
                assert program not in self.programs
                self.programs.add(program)
                decoded = m.decode_recipe(recipe or payload)
                kernels = self.device.signatures(decoded)
                prints = any(b"printf" in unit.source for unit in decoded.units)
                seconds = self.device.build_seconds + self.device.compiling(decoded)
                replies.append(m.Built(program, 0, "", kernels, prints=prints))
            case m.Forget(program):
                self.programs.remove(program)
            case m.Probe(names):
                replies.append(m.Macros({name: self.device.macros.get(name) for name in names}))
            case m.Save(snapshot, changed):
                if self.refused:
                    raise Crash
                kept = {} if changed is None else self.snapshots[-1][0]
                buffers = {
                    n: each.copy() if n in (changed or ()) or n not in kept else kept[n]
                    for n, each in self.buffers.items()
                }
                self.snapshots[snapshot] = self.snapshots[-1] = buffers, set(self.programs)
            case m.Restore(snapshot, number):
                buffers, programs = self.snapshots[snapshot]
                self.buffers = {n: each.copy() for n, each in buffers.items()}
                self.programs, self.count = set(programs), number
            case m.Ask(_, questions) if self.device.analyst:
                answers = map(self.device.analyst, analysis.decode_questions(questions or payload))
                replies += [m.Answers(m.encode([each])) for each in answers if each is not None]
            case m.Launch():
                assert command.program in self.programs
                arguments = [
                    self.buffers[each.buffer][each.start : each.end]
                    if isinstance(each, m.BufferArgument | m.ImageArgument)
                    else each
                    for each in command.arguments
                ]
                if (kernel := (command.program, command.kernel)) not in self._launched:
                    self._launched.add(kernel)
                    untimed = self.device.specialising(command)
                    replies += [m.Delayed(int(untimed * 1e9))] if untimed else []
                try:
                    seconds, printed = self.device.launch(command, arguments)
                except Stray:
                    self.corrupt, printed = True, b""
                for each in self.buffers.values() if self.corrupt else ():
                    each += 1
                replies += [m.Printed(self.count, printed)] if printed else []
        timed = isinstance(command, m.Launch | m.Copy | m.Fill)
        done = m.Done(self.count, [int(seconds * 1e9)] if timed else [])
        return seconds + untimed, [*replies, done]

    def _missing(self, command: m.Command) -> str:
        """A guess may name any buffer. The engine says so if another command does."""
        if isinstance(command, m.Allocate):
            return "the buffer exists" * (command.buffer in self.buffers)
        return "there is no such buffer" * (not self.buffers.keys() >= set(_buffers(command)))

    def _refusal(self) -> list[m.Reply]:
        status = cl.MEM_OBJECT_ALLOCATION_FAILURE
        return [m.Exhausted(self.wanted), m.Failed(self.count, status, "its memory is full")]

    def _gather(self, buffer: int, region: m.Region) -> bytes:
        return b"".join(self.buffers[buffer][a:b].tobytes() for a, b in intervals(region))

    def _scatter(self, buffer: int, region: m.Region, data: bytes | memoryview) -> None:
        rest = np.frombuffer(data, np.uint8)
        for start, end in intervals(region):
            self.buffers[buffer][start:end], rest = rest[: end - start], rest[end - start :]
        assert not len(rest)


def _buffers(command: m.Command) -> list[int]:
    if isinstance(command, m.Copy):
        return [command.source, command.target]
    named = command.arguments if isinstance(command, m.Launch) else [command]
    return [each.buffer for each in named if hasattr(each, "buffer")]
