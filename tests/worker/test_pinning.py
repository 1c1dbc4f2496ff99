import os

from outboard.protocol.arena import RESIDENT_BYTES, Arena
from outboard.transport import spawn
from outboard.worker import drivers
from outboard.worker.pinning import PinnedArena


def test_a_pinned_arena_holds_the_same_bytes_even_across_its_edge():
    file, memory = spawn.shared_memory(2 * RESIDENT_BYTES)
    memory[:5] = b"early"
    arena = PinnedArena(memory, file, drivers.choose(None))
    os.close(file)
    assert arena.slice(0, 5) == b"early"
    for at in (RESIDENT_BYTES - 4, RESIDENT_BYTES - 2, RESIDENT_BYTES):
        arena.slice(at, 4)[:] = at.to_bytes(4)
        assert memory[at : at + 4] == at.to_bytes(4)


def test_pages_that_may_be_pinned_are_never_returned():
    file, memory = spawn.shared_memory(2 * RESIDENT_BYTES)
    os.close(file)
    arena = Arena(memory)
    slots = [arena.take(RESIDENT_BYTES) for _ in range(2)]
    for at in slots:
        memory[at] = 1
        arena.give(at, RESIDENT_BYTES)
    arena.trim(0)
    assert [memory[at] for at in slots] == [1, 0]
