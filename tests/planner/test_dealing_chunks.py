import pytest

from emulator.profiles import Profile
from simulation import kernels
from tests.planner.pools import KIB, Pool


def make_irregular(pool, seconds):
    """Work-items cost nothing at the ends of the range, and most a third of the way along."""
    items = pool.size // 4

    def before(item):
        x = item / items
        return 3 * x * x if x < 1 / 3 else 1 - 1.5 * (1 - x) ** 2

    for machine, whole in zip(pool.world.machines, seconds, strict=True):

        def launch(command, arguments, whole=whole):
            start = (command.offset or (0,))[0]
            end = start + command.size[0]
            kernels.run(command.kernel, arguments, start, end)
            return whole * (before(end) - before(start)), b""

        machine.session.worker.device = machine.device._replace(launch=launch)


@pytest.mark.parametrize("seconds", [(1, 1), (1, 0.4), (0.4, 1)])
def test_an_irregular_launch_is_balanced_the_first_time_that_it_is_split(seconds):
    pool = Pool(1, 1)
    make_irregular(pool, seconds)
    assert max(pool.frames(4)[1:]) < 1.06 / sum(1 / each for each in seconds)
    pool.verify()


def test_a_link_that_sags_during_a_launch_is_given_less():
    pool = Pool(2, 0.5, link="wifi", size=2048 * KIB)
    pool.frames(3)
    usual = pool.shares()[1]
    pipe = pool.world.machines[1].pipe
    pool.world.clock.after(0.02, lambda: pipe.change(Profile.steady(5, 5, 5)))
    assert pool.frame() < 1.7  # The usual share would take 2.7 s, and none 2 s.
    assert pool.shares()[1] < 0.6 * usual
    pool.verify()


@pytest.mark.parametrize("kernel", ["scale", "accumulate", "masked", "blur"])
@pytest.mark.parametrize("victim", [0, 1])
@pytest.mark.parametrize("after", [0.001, 0.1, 0.3, 0.49])
def test_a_member_lost_between_chunks_changes_no_result(kernel, victim, after):
    pool = Pool(1, 1, link="wifi")
    pool.frames(2, kernel)
    pool.world.clock.after(after, pool.world.machines[victim].crash)
    pool.frame(kernel)
    assert sum(run.share for run in pool.runs()) > 1
    pool.frame(kernel)
    pool.verify()


def test_a_server_lost_after_a_dealt_launch_is_replayed_from_the_right_inputs():
    pool = Pool(1, 1, link="wifi")
    pool.frames(2, "accumulate")
    pool.world.finish(pool.launch("accumulate", pool.out, pool.source))
    pool.launch("accumulate", pool.out, pool.source)
    pool.world.sleep(0.7)
    pool.world.machines[1].kill()
    pool.verify()


@pytest.mark.parametrize("seconds", [0.04, 1])
@pytest.mark.parametrize("when", [0, 0.1, 0.45])
def test_the_local_member_takes_over_from_a_server_that_stalls(seconds, when):
    pool = Pool(seconds, seconds, link="wifi")
    pool.frames(4)
    pool.world.clock.after(when * seconds, lambda: pool.world.machines[1].pipe.stall(3 + seconds))
    assert max(pool.frames(2)) < 1.3 * seconds + 0.05
    pool.world.sleep(4)
    assert pool.frames(4)[-1] < 0.6 * seconds + 0.01
    pool.world.machines[1].kill()
    pool.verify()


@pytest.mark.parametrize("kernel", ["accumulate", "masked"])
def test_a_launch_that_changes_its_own_inputs_waits_out_a_stall(kernel):
    pool = Pool(0.3, 0.3, link="wifi")
    pool.frames(4, kernel)
    pool.world.clock.after(0.05, lambda: pool.world.machines[1].pipe.stall(3))
    assert pool.frame(kernel) > 3
    pool.verify()
