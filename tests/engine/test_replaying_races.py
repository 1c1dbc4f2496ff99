"""A launch with a race gives other bytes in a replay. The program must never get some of each.

`Host.verify` demands that all reads agree with one run.
"""

from itertools import count
from random import Random

import pytest

from outboard.cl import constants as cl
from outboard.coherence.blob import Digest
from outboard.config.limits import KIB
from simulation import kernels

SIZE = 128 * KIB


@pytest.fixture
def racing(pool):
    """A pool in which each run of a launch takes the other order than its last."""

    def racing(policy="remote", **options):
        runs = {}

        def order(launch):
            return next(runs.setdefault(launch.arguments[2], count())) % 2

        devices = {"device": kernels.device(1e-7, order=order)}
        return pool(policy, local=kernels.device(1e-4, order=order), **devices, **options)

    return racing


def noise(host, seed=0):
    buffer = host.create(SIZE)
    host.write(buffer, (0, SIZE), Random(seed).randbytes(SIZE))
    return buffer


def restart(host, index=-1):
    machine = host.world.machines[index]
    machine.kill()
    machine.up = True


def points_and_scores(host):
    points, scores = host.create(SIZE), host.create(SIZE)
    host.launch("ranked", points, noise(host))
    host.launch("scale", scores, points)
    return points, scores


def download_unseen(host, buffer, region=(0, SIZE)):
    host.world.finish(*host.tickets)
    host.engine.directory.fetch(buffer, region)
    host.world.sleep(0.1)


def assert_refused(host, buffer):
    assert host.read(buffer).status == cl.OUT_OF_RESOURCES
    assert "different results" in host.world.said[-1]
    host.verify(errors_allowed=True)


@pytest.mark.parametrize("analyst", [True, False])
def test_the_source_of_a_result_that_was_seen_is_lost(racing, analyst):
    host = racing(analyst=analyst)
    points, scores = points_and_scores(host)
    host.read(scores)
    restart(host)
    assert_refused(host, points)
    assert host.read(scores).status == 0


def test_so_it_is_if_the_result_was_seen_in_a_copy_that_is_gone(racing):
    host = racing()
    points, scores = points_and_scores(host)
    copied = host.create(SIZE)
    host.copy(scores, copied, (0, 0, 0), (0, 0, 0), (SIZE, 1, 1))
    host.read(copied)
    host.release(scores)
    host.release(copied)
    host.engine.executor.checkpoints.compact()
    restart(host)
    assert_refused(host, points)


def test_so_it_is_if_the_result_was_made_on_another_member(racing):
    host = racing("split=1")
    points, scores = host.create(SIZE), host.create(SIZE)
    host.world.finish(host.launch("ranked", points, noise(host)))
    host.engine.planner.share = 0
    host.copy(points, scores, (0, 0, 0), (0, 0, 0), (64, 1, 1))
    host.world.finish(host.launch("accumulate", scores, scores))
    assert host.engine.members[0].allocated
    host.read(scores)
    restart(host)
    assert_refused(host, points)


def test_a_checkpoint_of_the_second_run_is_lost_with_it(racing):
    host = racing()
    points, scores = points_and_scores(host)
    download_unseen(host, points)
    host.read(scores, (0, 64))
    restart(host)
    host.world.sleep(2)
    assert_refused(host, points)


def test_a_checkpoint_that_nobody_saw_takes_the_second_run(racing):
    host = racing()
    points, _ = points_and_scores(host)
    download_unseen(host, points)
    restart(host)
    host.world.sleep(2)
    reading = host.read(points)
    assert reading.got == reading.outcomes[1]
    assert host.verify()


def test_a_write_that_equals_such_a_checkpoint_is_kept(racing):
    host = racing()
    points, _ = points_and_scores(host)
    download_unseen(host, points)
    host.write(points, (0, 64), host.gather(points, (0, 64)))
    host.write(points, (0, SIZE // 2), host.gather(points, (0, SIZE // 2)))
    restart(host)
    host.world.sleep(2)
    assert host.verify()


@pytest.mark.parametrize("milliseconds", range(40, 130, 5))
def test_a_second_loss_in_the_middle_of_the_replay_mixes_nothing(pool, milliseconds):
    runs = count()
    host = pool(device=kernels.device(1e-7, order=lambda _: min(next(runs), 1)))
    points, scores = points_and_scores(host)
    download_unseen(host, points, (0, 64))
    host.read(scores)
    host.world.sleep(1)
    reading = host.read(points, wait=False)
    restart(host)
    host.world.sleep(milliseconds / 1000)
    restart(host)
    host.world.finish(reading)
    assert_refused(host, points)


def test_what_has_no_part_in_the_race_survives_it(racing):
    host = racing()
    other = host.create(SIZE)
    host.launch("scale", other, noise(host, 1))
    points, scores = points_and_scores(host)
    host.read(scores)
    restart(host)
    host.world.sleep(0.03)
    host.fill(points, 0, SIZE, b"\1")
    assert host.verify()


@pytest.mark.parametrize("kernel", ["ranked", "scale"])
def test_results_that_only_check_a_replay_are_kept_as_digests(racing, kernel):
    host = racing(lineage_bytes=8 * SIZE)
    points, scores = host.create(32 * SIZE), host.create(SIZE)
    host.launch(kernel, points, noise(host))
    for number in range(20):
        host.launch("scale", scores, points, 2 * number + 5)
        host.read(scores)
    blobs = [getattr(entry, "blob", None) for entry in host.engine.lineage.log]
    assert sum(type(blob) is Digest for blob in blobs) > 8
    host.fill(scores, 0, SIZE, b"\0")
    restart(host)
    if kernel == "ranked":
        assert_refused(host, points)
    else:
        assert host.verify()


def frame(host, found, image, number, share=1, kernel="compact"):
    host.write(image, (0, SIZE), Random(number).randbytes(SIZE))
    host.fill(found, 0, 4, b"\0")
    host.launch(kernel, found, image, number)
    used = int.from_bytes(host.read(found, (0, 4)).got, "little")
    return host.read(found, (4, 4 + 4 * int(used * share)))


@pytest.mark.parametrize("policy", ["remote", "split=1"])
@pytest.mark.parametrize("losses", [{3}, {1, 2, 3}])
def test_a_list_that_is_compacted_for_each_frame_survives(racing, policy, losses):
    host = racing(policy)
    found, image = host.create(SIZE), host.create(SIZE)
    for number in range(4):
        frame(host, found, image, number)
        if number in losses:
            restart(host)
    assert host.verify()
    assert not any(getattr(record, "replayed", 0) for record in host.engine.output.journal)


def test_so_does_a_small_one_whose_kernel_had_no_summary_yet(racing):
    host = racing()
    found, image = host.create(KIB), host.create(KIB)
    host.write(image, (0, KIB), Random(0).randbytes(KIB))
    host.launch("compact", found, image)
    used = int.from_bytes(host.read(found, (0, 4)).got, "little")
    host.read(found, (4, 4 + 4 * used))
    assert host.program.kernels["compact"].outline is None
    restart(host)
    assert host.verify()


def test_so_does_what_was_made_of_it_before_it_was_read(racing):
    host = racing()
    found, scores = host.create(SIZE), host.create(SIZE)
    host.launch("compact", found, noise(host))
    host.launch("scale", scores, found)
    used = int.from_bytes(host.read(found, (0, 4)).got, "little")
    host.read(found, (4, 4 + 4 * used))
    host.read(scores, (0, 4 * used))
    restart(host)
    assert host.verify()


def test_a_tail_that_only_the_first_run_wrote_is_lost(racing):
    """The second run gives the same entries in another order, and leaves the tail as it was."""
    host = racing()
    found, image = host.create(SIZE), host.create(SIZE)
    frame(host, found, image, 1, kernel="flagged")
    restart(host)
    assert_refused(host, found)


def test_the_rest_of_a_list_that_was_read_in_part_is_lost(racing):
    host = racing()
    found, image = host.create(SIZE), host.create(SIZE)
    frame(host, found, image, 0, share=0.5)
    restart(host)
    assert_refused(host, found)
