from random import Random

import pytest

from outboard.cl import constants as cl
from outboard.config.limits import KIB, MIB
from outboard.protocol import messages as m
from simulation import kernels

SIZE = 256 * KIB


def filled(host, size=SIZE, seed=0):
    buffer = host.create(size)
    host.write(buffer, (0, size), Random(seed).randbytes(size))
    return buffer


def warm(host, name, out, source):
    """Launch until the kernel's summary and proof have come."""
    for _ in range(3):
        host.launch(name, out, source)
        host.world.sleep(0.5)


def moved(host, action):
    server = host.engine.members[-1]
    up, down = server.uploaded, server.downloaded
    action()
    host.world.sleep(1)
    return server.uploaded - up, server.downloaded - down


def test_bytes_that_no_launch_needs_never_leave_the_client(pool):
    host = pool()
    a, b = filled(host), host.create(SIZE)
    host.copy(a, b, (0, 0, 0), (0, 0, 0), (SIZE, 1, 1))
    host.fill(a, 64, 4096, b"abcd")
    before = host.world.clock()
    assert host.verify()
    assert host.world.clock() == before
    assert host.engine.members[0].uploaded == 0


def test_a_fill_and_a_new_buffer_cost_no_upload(pool):
    host = pool(analyst=False)
    a, b = host.create(SIZE), host.create(SIZE)
    host.fill(b, 0, SIZE, b"abcd")
    assert moved(host, lambda: host.launch("accumulate", a, b)) == (0, 0)
    assert host.verify()


def test_a_second_read_costs_nothing(pool):
    host = pool()
    out = host.create(SIZE)
    host.world.finish(host.launch("scale", out, filled(host)))
    assert moved(host, lambda: host.read(out, (0, 1000))) == (0, 1000)
    assert moved(host, lambda: host.read(out)) == (0, SIZE - 1000)
    assert moved(host, lambda: host.read(out)) == (0, 0)


def test_writing_again_sends_only_the_block_that_changed(pool):
    host = pool()
    out, source = host.create(SIZE), filled(host)
    warm(host, "scale", out, source)
    host.read(source)
    data = bytearray(host.gather(source, (0, SIZE)))

    def again():
        host.write(source, (0, SIZE), bytes(data))
        host.launch("scale", out, source)

    assert moved(host, again) == (0, 0)
    data[70000] ^= 1
    assert moved(host, again) == (4096, 0)
    assert host.verify()


def test_a_summary_spares_what_is_overwritten_and_keeps_what_is_only_read(pool):
    host = pool()
    warm(host, "scale", host.create(SIZE), host.create(SIZE))
    out, source = filled(host, seed=1), filled(host)
    assert moved(host, lambda: host.launch("scale", out, source)) == (SIZE, 0)
    assert moved(host, lambda: host.read(source)) == (0, 0)
    assert host.verify()


def test_a_habitual_read_is_sent_with_its_launch_until_the_habit_breaks(pool):
    host = pool()
    out, source = host.create(KIB), filled(host, KIB)
    for _ in range(2):
        host.launch("scale", out, source)
        host.read(out)
    host.world.finish(host.launch("scale", out, source))
    before = host.world.clock()
    host.read(out)
    assert host.world.clock() == before
    assert moved(host, lambda: [host.launch("scale", out, source) for _ in range(9)]) == (0, KIB)
    assert host.verify()


@pytest.mark.parametrize("size", [SIZE, 8 * SIZE])
def test_a_split_stencil_moves_its_halo_whatever_its_area(pool, size):
    host = pool("split=0.5", lineage_bytes=0)  # A checkpoint would move more.
    a, b = filled(host, size), filled(host, size, 1)

    def iterate():
        for _ in range(5):
            host.launch("blur", b, a)
            host.launch("blur", a, b)
        host.world.finish(*host.tickets)

    iterate()
    assert moved(host, iterate) == (10 * 4, 0)
    assert host.verify()


def test_three_members_share_a_launch(pool):
    host = pool("split=0.5", servers=2)
    host.launch("scale", host.create(SIZE), filled(host))
    assert host.verify()
    shares = {
        record.member: record.share
        for record in host.engine.output.journal[-9:]
        if hasattr(record, "share")
    }
    assert shares == {0: 0.5, 1: 0.25, 2: 0.25}


def test_a_launch_with_no_room_anywhere_fails_with_one_line(pool):
    host = pool(device=kernels.device(memory=MIB))
    launch = host.launch("scale", host.create(MIB), host.create(MIB))
    host.world.finish(launch)
    assert launch.status == cl.OUT_OF_RESOURCES
    assert len(host.world.said) == 1


def test_a_program_far_ahead_of_its_link_is_told_to_wait(pool):
    host = pool(analyst=False)
    a, b = host.create(64), host.create(64)
    while not host.engine.congested:
        host.launch("accumulate", a, b)
    host.world.wait(lambda: not host.engine.congested)
    assert host.verify()


def test_a_source_past_the_limit_is_refused_on_the_client(pool):
    host = pool()
    sent = host.engine.members[0].sent
    program = host.world.build(m.Recipe((m.Unit(bytes(17 * MIB), ""),)))
    assert program.built.status == cl.BUILD_PROGRAM_FAILURE
    assert "limit" in program.built.log
    assert host.engine.members[0].sent == sent


@pytest.mark.parametrize(("vendor", "status"), [(m.NVIDIA, 0), (1, cl.OUT_OF_RESOURCES)])
def test_a_group_past_the_kernels_stated_limit_goes_only_to_nvidia(pool, vendor, status):
    host = pool(analyst=False)
    host.engine.members[0].description.info.update(VENDOR_ID=vendor, MAX_WORK_GROUP_SIZE=1024)
    a = host.create(SIZE)
    ticket = host.world.launch(host.program, "scale", (a, a), [bytes(4)], (1024,), (512,))
    host.world.finish(ticket)
    assert ticket.status == status
