"""A workload on simulated members: the real engine, analyst and pipe, in simulated time.

A simulated device takes the time that a real one took for each band of rows, and gives the bytes
that it gave, so that they pack alike. Compiling for parts, and the time to pack, are left out.
"""

import re
import timeit
from collections.abc import Mapping
from functools import cache, lru_cache, partial
from random import Random
from typing import Any

import msgspec
import numpy as np

from benchmarks.regret.workloads import GROUP, Workload
from emulator.profiles import Profile
from outboard.engine.events import Read
from outboard.kernels.analyst import Analyst
from outboard.planner.guess import UNTRAINED
from outboard.planner.prospects import SHARES
from outboard.protocol import analysis
from outboard.protocol import messages as m
from outboard.worker.analyst import preload
from simulation.machines import Machine
from simulation.worker import Device
from simulation.world import Ticket, World

_NOISE = 0.02
_LAUNCH_SECONDS = 30e-6
_PARAMETERS = (
    *[m.Parameter("", kind, "buffer", 0, 0, 0, 0) for kind in ("", "", "float*")],
    *[m.Parameter("", "int", "value", 0, 0, 0, 4)] * 3,
)


def _signature(workload: Workload) -> m.Signature:
    types = re.findall(r"\b(?:float2?|uchar|ushort|uint)\b", workload.source.rpartition("#")[2])[:2]
    buffers = [msgspec.structs.replace(_PARAMETERS[0], type_name=each) for each in types]
    return m.Signature(workload.kernel, (*buffers, *_PARAMETERS[2:]), "", 256, 1, (0, 0, 0), 0, 0)


def device(
    workload: Workload, timings: Mapping[str, Any], driver: str, cores: int = 1, seed: int = 0
) -> Device:
    name = f"{workload.kernel} {workload.n}"
    bands, results = timings[f"{name} seconds"], timings[f"{name} results"]
    edges = np.linspace(0, workload.n, len(bands) + 1)
    sums = np.concatenate([[0], np.cumsum(bands)]) * workload.stretch / cores
    chance = Random(f"{name} {seed}")

    def launch(command: m.Launch, arguments: list[Any]) -> tuple[float, bytes]:
        top = command.offset[1] if command.offset else 0
        rows = np.array([top, top + command.size[1]])
        assert command.size[0] == workload.n
        start, end = rows * workload.out_bytes // workload.n
        arguments[0][start:end] = results[_SEEDS[arguments[5]] % len(results)][start:end]
        began, ended = np.interp(rows, edges, sums)
        return float(ended - began) * (1 + chance.expovariate(1 / _NOISE)) + _LAUNCH_SECONDS, b""

    class Described(Device):
        def describe(self) -> m.Description:
            info = {"VERSION": driver, "MAX_COMPUTE_UNITS": cores}
            return m.Description(super().describe().info | info, [])

    return Described(lambda _: (_signature(workload),), launch)


_SEEDS: dict[bytes, int] = {}


class Program:
    def __init__(
        self,
        workload: Workload,
        local: Device,
        server: Device,
        link: Profile,
        policy: str,
        **analyst: float,
    ) -> None:
        """`policy` may also be `untrained`: `auto` without its trained model."""
        self.workload = workload
        machines = [Machine(local), Machine(server, link)]
        name = "auto" if policy == "untrained" else policy
        answer = partial(_answer, workload)
        self.world = World(machines, name, answer, checked=False, **analyst)
        self.engine = engine = self.world.engine
        if policy == "untrained":
            engine.planner.observer.estimator.model = UNTRAINED
        self._program = self.world.build(_recipe(workload))
        self._seed = 0
        self._result = memoryview(bytearray(workload.out_bytes))
        self._buffers = [self.world.create(workload.out_bytes)]
        for data in (_input(workload, 0) or bytes(4), workload.table()):
            self._buffers.append(self.world.create(len(data)))
            self.world.write(self._buffers[-1], (0, len(data)), data)
        self.world.sleep(0.8 - self.world.clock())

    def step(self) -> float:
        workload, world, buffers = self.workload, self.world, self._buffers
        began = self.world.clock()
        self._seed += 1
        if data := b"" if workload.iterated else _input(workload, self._seed):
            world.write(buffers[1], (0, len(data)), data)
        values = [each.tobytes() for each in workload.values(self._seed)]
        _SEEDS[values[2]] = self._seed
        geometry = ((workload.n,) * 2, GROUP)
        ticket = world.launch(self._program, workload.kernel, buffers, values, *geometry)
        if workload.iterated:
            buffers[:2] = buffers[1::-1]
        else:
            world.give(Read(buffers[0], (0, workload.out_bytes), self._result, ticket := Ticket()))
        self.world.finish(ticket)
        assert not ticket.status, world.said
        return self.world.clock() - began


_input = lru_cache(256)(Workload.input)


def _recipe(workload: Workload) -> m.Recipe:
    return m.Recipe((m.Unit(workload.source.encode(), ""),))


def _answer(workload: Workload, question: analysis.Question) -> analysis.Answer | None:
    if isinstance(question, analysis.Prove):
        return _proof(workload, msgspec.structs.replace(question, program=0))
    return _analysed(workload._replace(n=0))[1] if isinstance(question, analysis.Analyse) else None


@cache
def _analysed(workload: Workload) -> tuple[Analyst, analysis.Answer | None]:
    analyst = Analyst()
    return analyst, analyst.answer(analysis.Analyse(0, _recipe(workload), None))


def first_proof_seconds(workload: Workload) -> tuple[float, float]:
    """What an analyst needs for its first estimate, and then the proof. Needs a new process."""
    sizes = (workload.out_bytes, len(_input(workload, 0)) or 4, len(workload.table()))
    buffers = [m.BufferArgument(index, 0, size) for index, size in enumerate(sizes)]
    arguments = (*buffers, *[each.tobytes() for each in workload.values(0)])
    analyst, geometry = _analysed(workload._replace(n=0))[0], (None, (workload.n,) * 2, GROUP)
    preload()

    def seconds(shares: tuple[float, ...] | None) -> float:
        question = analysis.Prove(0, workload.kernel, arguments, *geometry, shares)
        return timeit.timeit(lambda: analyst.answer(question), number=1)

    return seconds(None), seconds(SHARES)


@lru_cache(64)
def _proof(workload: Workload, question: analysis.Prove) -> analysis.Answer | None:
    return _analysed(workload._replace(n=0))[0].answer(question)
