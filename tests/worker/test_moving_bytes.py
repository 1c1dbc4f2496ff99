import math
import random

import pytest

from outboard.cl import constants as c
from outboard.coherence import region as regions
from outboard.protocol import messages as m
from outboard.protocol.frames import Frame
from tests.worker.peer import Peer

SIZE = 4096


def random_region(rng):
    kind = rng.choice(["one", "strided", "few", "many"])
    if kind == "strided":
        pitch = rng.randrange(2, 40)
        return regions.from_box((rng.randrange(99), pitch, 0), (rng.randrange(1, pitch), 90, 1))
    return tuple(sorted(rng.sample(range(SIZE + 1), {"one": 2, "few": 12, "many": 400}[kind])))


def random_box(rng, shape):
    row = shape[0] + rng.choice([0, 5])
    return rng.randrange(1000), row, row * (shape[1] + rng.choice([0, 2]))


def offsets(region):
    return [at for start, end in regions.intervals(region) for at in range(start, end)]


@pytest.mark.parametrize("seed", range(20))
def test_random_transfers_match_a_model(worker, seed):
    rng = random.Random(seed)
    model = {worker.buffer(SIZE).buffer: bytearray(SIZE) for _ in range(2)}
    commands, expected = [], []
    for _ in range(30):
        a, b = rng.choices(list(model), k=2)
        kind, region = rng.randrange(5), random_region(rng)
        if kind == 0:
            data = rng.randbytes(regions.size(region))
            commands.append(m.Write(a, region, data))
            for at, byte in zip(offsets(region), data, strict=True):
                model[a][at] = byte
        elif kind == 1:
            commands.append(m.Read(a, region))
            expected.append(m.Data(bytes(model[a][at] for at in offsets(region))))
        elif kind == 2:
            pattern = rng.randbytes(rng.choice([1, 4, 128]))
            start, end = sorted(rng.sample(range(0, SIZE + 1, len(pattern)), 2))
            commands.append(m.Fill(a, start, end, pattern))
            model[a][start:end] = pattern * ((end - start) // len(pattern))
        elif kind == 3:
            shape = (rng.randrange(1, 30), rng.randrange(1, 5), rng.randrange(1, 4))
            source, target = random_box(rng, shape), random_box(rng, shape)
            commands.append(m.Copy(a, b, source, target, shape))
            data = [model[a][at] for at in offsets(regions.from_box(source, shape))]
            assert len(data) == math.prod(shape)
            for at, byte in zip(offsets(regions.from_box(target, shape)), data, strict=True):
                model[b][at] = byte
        else:  # The new buffer takes over the old one's memory, and must not show its bytes.
            commands += [m.Free(a), m.Allocate(a, SIZE)]
            model[a] = bytearray(SIZE)
    for number, data in model.items():
        commands += [m.Read(number, (0, SIZE)), m.Free(number)]
        expected.append(m.Data(bytes(data)))
    assert worker.run(*commands) == expected


def test_a_room_is_answered_after_the_done_for_what_came_before(worker):
    size, data = 1 << 20, random.Random(0).randbytes(1 << 20)
    number = worker.buffer(size).buffer
    worker.memory[:size] = data
    worker.send(m.Write(number, (0, size), None), at=0, payload=size)
    worker.send(m.Fill(number, 0, 4, b"x"), m.Read(number, (0, size)), at=size, room=size, key=9)
    *_, before, payload, after = worker.frames()
    assert (before.count, before.payload, after.count) == (worker.count - 1, 0, worker.count)
    assert payload == Frame(m.encode([m.Data(None)]), size, size, 0, worker.count - 1, 9, 0)
    assert worker.memory[size : 2 * size] == b"xxxx" + data[4:]


def test_a_read_that_fails_says_so_before_its_room_is_answered(worker):
    worker.send(m.Read(-1, (0, 1 << 16)), at=0, room=1 << 16)
    replies = [type(each) for frame in worker.frames() for each in m.decode_replies(frame.body)]
    assert replies == [m.Failed, m.Done, m.Data, m.Done]


def test_a_last_row_needs_no_room_for_its_padding(worker):
    source, target = worker.buffer(10, b"ab......cd"), worker.buffer(12, b"-" * 12)
    assert worker.run(m.Read(source.buffer, (0, 2, 8, 10))) == [m.Data(b"abcd")]
    for shape, boxes in [((1, 2, 1), [(0, 8, 0), (0, 9, 0)]), ((1, 1, 2), [(1, 1, 8), (2, 1, 9)])]:
        assert worker.run(m.Copy(source.buffer, target.buffer, *boxes, shape)) == []
    assert worker.read(target) == b"a-b------c-d"


@pytest.mark.parametrize(
    "bad",
    [
        lambda n: m.Write(n, (0, 8), b"short"),
        lambda n: m.Write(n, (60, 68), bytes(8)),
        lambda n: m.Write(n, (-8, 0), bytes(8)),
        lambda n: m.Write(n, (8, 12, 0, 4), bytes(8)),
        lambda n: m.Write(n, (0, 4, 8), bytes(4)),
        lambda n: m.Write(-1, (0, 4), bytes(4)),
        lambda n: m.Fill(n, 0, 9, b"odd"),
        lambda n: m.Copy(n, n, (0, 8, 0), (0, 1 << 62, 0), (4, 2, 1)),
        lambda n: m.Allocate(n, 8),
        lambda n: m.Allocate(-1, (1 << 64) - 1),
        lambda n: m.Free(-1),
        lambda n: m.Launch(-1, "none", (), None, (1,), None),
    ],
)
def test_a_bad_command_fails_alone(worker, bad):
    buffer = worker.buffer(64, bytes(range(64)))
    (failed,) = worker.run(bad(buffer.buffer))
    assert (failed.number, failed.status < 0) == (worker.count, True)
    assert worker.read(buffer) == bytes(range(64))


def test_a_read_that_fails_is_answered_with_zeros(worker):
    failed, data = worker.run(m.Read(-1, (0, 4)))
    assert (failed.status, data.data) == (c.INVALID_MEM_OBJECT, bytes(4))


def test_memory_is_bounded_and_freeing_gives_it_back():
    with Peer("--memory", 1 << 20) as worker:
        exhausted, failed = worker.run(m.Allocate(1, 700_000), m.Allocate(2, 600_000))
        assert exhausted == m.Exhausted(1_300_000)
        assert (failed.number, failed.status) == (2, c.MEM_OBJECT_ALLOCATION_FAILURE)
        assert "limit on memory" in failed.reason
        assert worker.run(m.Free(1), m.Read(2, (0, 4))) == [m.Data(bytes(4))]
        (lost,) = worker.run(m.Write(2, (0, 4), None))
        assert lost == m.Lost(lost.reason, "refused") and "payload" in lost.reason
