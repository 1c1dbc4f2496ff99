from outboard.engine.journal import Ran
from tests.planner.pools import KIB, Pool


def settle(pool, kernel="total"):
    """One launch on unchanged input, waited for."""
    return pool.timed(lambda: pool.world.finish(pool.launch(kernel, pool.out, pool.source)))


def test_an_upload_that_a_loop_repays_is_made_once():
    pool = Pool(0.05, 0.002, link="drone", size=1024 * KIB)
    pool.redescribe(1, MAX_COMPUTE_UNITS=25)
    times = [settle(pool) for _ in range(100)]
    assert (
        sum(times) < 2 * 1.7 + 100 * 0.012
    )  # The upload takes 1.7 s, and at most as much is lost.
    assert max(times[-10:]) < 0.015
    assert pool.engine.members[1].uploaded < 1.2 * pool.size
    pool.verify()


def test_a_single_launch_makes_no_such_upload():
    pool = Pool(0.05, 0.002, link="drone", size=1024 * KIB)
    settle(pool)
    pool.world.sleep(3)
    assert pool.moved() < pool.size / 8


def test_state_moves_to_a_faster_member_once_and_stays_there():
    pool = Pool(0.1, 0.001, link="lte", size=256 * KIB)
    times = [settle(pool, "accumulate") for _ in range(150)]
    before = pool.moved()
    assert sum(settle(pool, "accumulate") for _ in range(20)) < 20 * 0.045
    assert pool.moved() - before < pool.size
    assert sum(times) < 150 * 0.06
    pool.verify()


def test_a_split_stencil_moves_only_its_halo_and_its_halves_overlap():
    pool = Pool(0.04, 0.04, link="wifi", size=1024 * KIB)

    def steps():
        for _ in range(30):
            pool.launch("blur", pool.out, pool.source)
            pool.out, pool.source = pool.source, pool.out
        pool.world.finish(*pool.tickets)

    steps()
    before = pool.moved()
    assert pool.timed(steps) < 30 * 0.025
    assert pool.moved() - before < pool.size / 16
    pool.verify()


def test_a_pipeline_goes_to_the_server_whole_though_no_stage_would_alone():
    pool = Pool(0.02, 0.001, link="wifi", size=256 * KIB)
    middle = [pool.create(pool.size) for _ in range(2)]
    chain = [pool.source, *middle, *middle, *middle, pool.out]

    def frame():
        pool.refresh()
        for kernel, source, out in zip(["scale", "blur"] * 4, chain, chain[1:], strict=False):
            pool.launch(kernel, out, source)
        pool.read(pool.out)

    for _ in range(8):
        frame()
    before = pool.moved()
    assert pool.timed(frame) < 0.065  # Locally 0.14 s; each crossing of the link takes 0.02 s.
    assert pool.moved() - before <= 2 * pool.size
    pool.verify()


def test_losing_a_server_that_was_only_probed_replays_nothing():
    pool = Pool(0.03, 0.001, link="drone", size=1024 * KIB)
    server = pool.engine.members[1]
    while server.idle or not server.downloads or server.downloads[0].blob is not server.probe:
        pool.frame("total")
    pool.launch("accumulate", pool.out, pool.source)
    pool.world.machines[1].kill()
    pool.verify()
    assert not any(isinstance(each, Ran) and each.replayed for each in pool.journal)
