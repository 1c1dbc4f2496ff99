import pickle
import random

import pytest

from outboard.cl import constants as cl
from outboard.config import words
from outboard.engine import journal as j
from outboard.protocol.messages import Link
from outboard.report import account as a
from outboard.report import page
from outboard.report.advice import advise
from outboard.report.lanes import Lane
from outboard.report.readers import CourierReader, DriverReader

POLICY = j.Decision(0, "the policy")


def account_of(records, links=(), seconds=10):
    account = a.Account(["program"], "auto", 0)
    began = [j.Began(0, [False, True]), j.Changed(0, 0, "joined"), j.Changed(1, 0, "joined")]
    DriverReader(account, ["here", "lab"], None, 1, True).read([*began, *records])
    CourierReader(account, ["lab"], None, 2, True).read(links)
    account.ended = seconds
    return account


def ran(member, issued, ended, seconds, kernel="k", share=1, decision=POLICY):
    return j.Ran(kernel, member, share, issued, ended, int(seconds * 1e9), decision, False)


def test_a_wait_is_shared_out_between_its_causes_once():
    account = account_of(
        [
            j.Prepared(1, 0, 3),
            ran(0, 2, 5, 3, share=0.25),
            ran(1, 2, 6, 2, share=0.75),
            j.Waited(1, 9, cl.COMMAND_READ_BUFFER, True),
            j.Waited(8, 10, 0, False),  # Another thread's.
        ]
    )
    expected = {a.BUILDS: 1, a.COMPUTE: 4, a.LINK: 3, a.OVERHEAD: 1, a.START: 0}
    assert account.waited == pytest.approx(expected)
    assert account.launches == 1
    assert account.work() == pytest.approx({"here": 1.25, "lab": 3.75})


def test_advice_tells_round_trips_from_bytes():
    waits = [j.Waited(n / 10, (n + 1) / 10, cl.COMMAND_READ_BUFFER, True) for n in range(80)]

    def habits(received):
        link = j.Measured(0, 9, Link(1e6, 1e6, 0.001, 100, received, 100, received))
        return [each.habit for each in advise(account_of(waits, [link]))]

    assert habits(1000) == ["A blocking read in a loop"]
    assert habits(7_900_000) == ["Large downloads"]
    assert not advise(account_of(waits, seconds=1000))


def test_a_long_run_of_many_kernels_stays_small():
    def run_of(count):
        decisions = [j.Decision(n, f"reason {n}") for n in range(count)]
        records = []
        for n, decision in enumerate(decisions):
            records.append(ran(n % 2, n, n + 0.9, 0.5, f"kernel{n}", decision=decision))
            records.append(j.Waited(n, n + 0.95, cl.COMMAND_READ_BUFFER, True))
        links = [j.Measured(0, n, Link(1e6, n, 0.01, n, n, n, n)) for n in range(0, count, 10)]
        return account_of(records, links, count)

    account = run_of(100_000)
    assert account.launches == 100_000
    assert len(pickle.dumps([account.members, account.waits])) < 1_500_000
    assert len(account.kernels) <= 501
    assert len(page.render(account)) < 1_000_000


def test_a_coarse_lane_keeps_its_totals():
    lane, chance = Lane(), random.Random(1)
    spans = [
        (start := chance.uniform(0, 100), start + chance.expovariate(50)) for _ in range(20000)
    ]
    for start, end in spans:
        lane.add(start, end, "k")
    assert len(lane.spans) <= 4000
    assert sum(span.things for span in lane.spans) == len(spans)
    assert sum(span.busy for span in lane.spans) == pytest.approx(sum(b - a for a, b in spans))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (words.duration(0.0009996), "1 ms"),
        (words.duration(119), "119 s"),
        (words.duration(7300), "2 h 1 min"),
        (words.size(999_600), "1 MB"),
        (words.rate(12.5e6), "100 Mbit/s"),
        (words.share(1, 1000), "<1%"),
        (words.share(999, 1000), ">99%"),
    ],
)
def test_quantities_round_into_the_next_unit(text, expected):
    assert text == expected
