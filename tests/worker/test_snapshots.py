"""Saving a session's buffers, and getting them back in the same worker or in another."""

import os
from random import Random

import pyopencl as cl
import pytest

from outboard.config.limits import MIB, SNAPSHOTS
from outboard.protocol import messages as m
from outboard.transport import spawn
from outboard.worker import transfers
from outboard.worker.memory import Memory
from outboard.worker.programs import Saved
from outboard.worker.snapshots import Snapshots
from tests.worker.peer import Peer

PROGRAMS = Saved({1: b"recipe"}, {1})


@pytest.fixture
def file():
    with os.fdopen(spawn.memory_file(), "rb") as opened:
        yield opened.fileno()


def new_memory():
    return Memory(cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices())), None)


def contents(memory):
    found = {number: bytearray(size) for number, size in memory.sizes().items()}
    for number, into in found.items():
        transfers.read(memory, number, (0, len(into)), into).wait()
    return found


@pytest.mark.parametrize("may_map", [False, True])
@pytest.mark.parametrize("same_worker", [False, True])
def test_any_snapshot_that_is_kept_comes_back_whole(file, may_map, same_worker):
    chance, memory, states = Random(0), new_memory(), {}
    snapshots = Snapshots(file, memory, may_map=may_map)
    for turn in range(40):
        number = chance.randrange(6)
        if number in memory.sizes() and chance.random() < 0.3:
            memory.free(number)
        else:
            if number not in memory.sizes():
                memory.allocate(number, 9 * MIB + 1 if turn == 3 else chance.choice([1, 70_000]))
            size = memory.sizes()[number]
            transfers.write(memory, number, (size - 1, size), bytes([turn + 1])).wait()
        name = chance.randrange(4)
        snapshots.save(m.Save(name, (number,) if turn else None), PROGRAMS)
        states[name] = contents(memory)
    if not same_worker:
        snapshots = Snapshots(file, memory := new_memory(), may_map=may_map)
    for name, state in states.items():
        snapshots.restore(name)
        assert contents(memory) == state
    assert snapshots.programs() == PROGRAMS


def test_a_long_loop_reuses_its_room(file):
    memory = new_memory()
    snapshots = Snapshots(file, memory, may_map=False)
    memory.allocate(1, MIB // 2)
    for turn in range(200):
        snapshots.save(m.Save(turn % 3, (1,) if turn else None), PROGRAMS)
    assert os.fstat(file).st_blocks * 512 < 3 * MIB
    with pytest.raises(m.ProtocolError):
        snapshots.save(m.Save(SNAPSHOTS, ()), PROGRAMS)


def test_a_worker_with_no_server_keeps_none():
    with Peer() as worker:
        (lost,) = worker.run(m.Save(0, None))
    assert lost.cause == "refused" and "snapshots" in lost.reason
