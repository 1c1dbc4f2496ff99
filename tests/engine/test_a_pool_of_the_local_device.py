"""Bulk bytes pass straight to and from a device on this machine."""

from random import Random

import pytest

from outboard.coherence import region
from outboard.config.limits import KIB, MIB

SIZE = 12 * MIB
REGIONS = [
    (0, SIZE),
    (5, 100 * KIB),
    (3, 5 * MIB + 1),
    region.from_box((7, 3000, 0), (1000, 4000, 1)),
    region.from_box((0, 4, 0), (2, 40_000, 1)),
]


@pytest.fixture
def host(pool):
    host = pool("local", servers=0)
    host.buffer = host.create(SIZE)
    host.write(host.buffer, (0, SIZE), Random(0).randbytes(SIZE))
    return host


@pytest.mark.parametrize("wanted", REGIONS, ids=range(len(REGIONS)))
def test_a_read_gives_the_bytes_of_its_own_turn(host, wanted):
    for seed in (1, 2):
        host.read(host.buffer, wanted, wait=False)
        host.write(host.buffer, wanted, Random(seed).randbytes(region.size(wanted)))
    assert host.verify()


def test_the_client_keeps_no_copy_of_what_it_reads(host):
    host.world.sleep(1)
    arena, reading = host.world.arena, host.read(host.buffer, wait=False)
    assert 0 < arena.taken <= SIZE // 4
    host.world.finish(reading)
    assert (arena.taken, reading.got) == (0, reading.expected)


def test_a_read_fails_if_the_worker_dies_part_way(host):
    host.world.sleep(1)
    reading = host.read(host.buffer, wait=False)
    host.world.wait(lambda: any(reading.got[:64]))
    host.world.machines[0].crash()
    host.world.finish(reading)
    assert reading.status < 0
    host.write(host.buffer, (0, SIZE), Random(1).randbytes(SIZE))
    again = host.read(host.buffer)
    assert (again.status, again.got) == (0, again.expected)
