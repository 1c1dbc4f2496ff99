import re
import socket

import pytest

from outboard.cl import constants as cl
from outboard.engine import journal as j
from outboard.protocol.messages import Description
from outboard.report.estimate import Devices, Timings
from outboard.report.verdict import verdict
from tests.report.journals import JOINED, account_of, ran


def device(name, cores, kind=cl.DEVICE_TYPE_CPU):
    return Description({"NAME": name, "MAX_COMPUTE_UNITS": cores, "TYPE": kind}, [])


ALIKE = Devices(device("a", 1), {"lab": device("a", 4)})
UNLIKE = Devices(device("a", 1), {"lab": device("b", 4)})


def judged(records, devices, earlier=(), **options):
    timings = Timings()
    for account in (*earlier, latest := account_of(records, **options)):
        timings.learn(account, devices)
    return verdict(latest, devices, timings, [])


def step(member, kernel_seconds, began=2, ended=10, **more):
    run = ran(member, began, began + kernel_seconds, kernel_seconds, **more)
    return [run, j.Waited(began, ended, cl.COMMAND_READ_BUFFER, bool(member))]


@pytest.mark.parametrize(
    ("seconds", "kind", "local"), [(7, "faster", 30), (2, "equal", 10), (0.5, "slower", 4)]
)
def test_a_server_with_more_of_the_same_cores_wins_ties_or_loses(seconds, kind, local):
    found = judged(step(1, seconds), ALIKE)
    assert (found.kind, found.estimate.total.likely) == (kind, pytest.approx(local))
    assert "estimated" in found.detail


def test_a_guess_that_could_go_either_way_says_so_until_the_local_device_has_been_timed():
    guess = judged(step(1, 2), UNLIKE)
    assert guess.kind == "unsure" and guess.estimate.total.low < 10 < guess.estimate.total.high
    earlier = account_of(step(0, 20, ended=22), seconds=22, policy="local")
    known = judged(step(1, 2), UNLIKE, [earlier])
    assert known.headline == "about 2.2 times as fast as the local device alone"
    assert not known.rough
    twice_the_size = judged(step(1, 2, size=(2000,)), UNLIKE, [earlier])
    assert twice_the_size.estimate.total.likely == pytest.approx(2 + 40)


def test_a_compile_in_the_local_run_does_not_flatter_later_ones():
    cold = account_of(
        [j.Delayed(0, 18), ran(0, 2, 22, 2), j.Waited(2, 22, j.FINISH, False)],
        seconds=22,
        policy="local",
    )
    assert judged(step(1, 2), UNLIKE, [cold]).estimate.total.likely == pytest.approx(4)


def test_launches_that_ran_locally_stand_for_the_rest_unless_they_were_tiny():
    def local_seconds(seconds, items):
        sample = step(0, seconds, 0, seconds, size=(items,))
        return judged([*sample, *step(1, 2, size=(10**6,))], UNLIKE).estimate.total.likely

    assert local_seconds(1, 10**5) == pytest.approx(2 + 10)
    assert local_seconds(1e-4, 1) == pytest.approx(2 + 2 * 4, rel=0.01)


def test_a_local_gpu_would_have_run_beside_the_program_and_its_one_core_would_not():
    records = [ran(1, 1, 2, 1), j.Waited(9, 9, j.FINISH, False)]
    gpus = Devices(device("g", 2, cl.DEVICE_TYPE_GPU), {"lab": device("g", 8, cl.DEVICE_TYPE_GPU)})
    assert judged(records, gpus).estimate.total.likely == pytest.approx(10)
    assert judged(records, ALIKE).estimate.total.likely == pytest.approx(14)


@pytest.mark.parametrize(
    ("records", "devices", "joined", "why"),
    [
        ([*step(1, 1), j.Failed(2)], ALIKE, JOINED, "2 commands failed"),
        ([*step(1, 1), j.Dropped(9)], ALIKE, JOINED, "records are missing"),
        (step(1, 1), ALIKE._replace(local=None), JOINED, "no working device"),
        (step(0, 1), ALIKE, JOINED[:1], "no server was reached"),
    ],
)
def test_where_there_is_no_estimate_it_says_why(records, devices, joined, why):
    found = judged(records, devices, joined=joined)
    assert found.estimate is None and why in found.headline


def test_a_real_local_run_is_remembered_for_the_next_verdict(run, habits, tmp_path):
    def page(policy, **options):
        files = {"OUTBOARD_REPORT": str(tmp_path / "r.html"), "OUTBOARD_CACHE": str(tmp_path)}
        run([habits, "frames", "1"], policy, env=files, **options)
        return (tmp_path / "r.html").read_text()

    assert "from the count of cores" in page("remote")
    assert "nothing to compare" in page("local")
    assert "an earlier run of this command" in page("remote")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        text = page("auto", address="{}:{}".format(*closed.getsockname()))
    assert re.search("No server was reached, so every launch ran on the local device", text)
