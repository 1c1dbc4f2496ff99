import pickle
import random

import pytest

from outboard.cl import constants as cl
from outboard.config import words
from outboard.engine import journal as j
from outboard.protocol.messages import Link
from outboard.report import page
from outboard.report.account import Account, Cause
from outboard.report.advice import advise
from outboard.report.lanes import Lane
from outboard.report.readers import DriverReader
from tests.report.journals import JOINED, NO_VERDICT, account_of, ran

READ = cl.COMMAND_READ_BUFFER


def waited(account):
    assert account.own + sum(account.waited.values()) == pytest.approx(account.seconds)
    return {cause: round(s, 6) for cause, s in account.waited.items() if s > 1e-6}


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        pytest.param(
            [
                j.Prepared(1, 0, 3),
                ran(0, 2, 5, 3, share=0.25),
                ran(1, 2, 6, 2, share=0.75),
                j.Waited(1, 9, READ, True),
            ],
            {Cause.BUILDS: 1, Cause.KERNELS: 4, Cause.LINK: 3},
            id="a build, both parts of a split, and a download",
        ),
        pytest.param(
            [j.Prepared(1, 0, 4), ran(0, 1, 5, 3), j.Waited(1, 6, READ, False)],
            {Cause.KERNELS: 3, Cause.OVERHEAD: 2},
            id="a local kernel while a server builds",
        ),
        pytest.param(
            [ran(1, 1, 2, 1), j.Prepared(None, 0, 4), j.Waited(1, 5, READ, True)],
            {Cause.KERNELS: 1, Cause.LINK: 3},
            id="a download while the analyst works",
        ),
        pytest.param(
            [j.Prepared(None, 0, 4), ran(1, 4, 5, 1), j.Waited(1, 5, READ, True)],
            {Cause.KERNELS: 1, Cause.ANALYSIS: 3},
            id="a launch that is held back for its proof",
        ),
        pytest.param(
            [j.Probed(0, 4), ran(0, 1, 5, 1), j.Waited(1, 5, READ, False)],
            {Cause.KERNELS: 1, Cause.ANALYSIS: 3},
            id="a launch behind a probe of macros",
        ),
        pytest.param(
            [
                *(j.Delayed(1, 2), ran(1, 1, 4, 1), j.Waited(1, 4, READ, True)),
                *(j.Delayed(1, 3), ran(1, 4, 8, 1), j.Waited(4, 8, READ, True)),
            ],
            {Cause.KERNELS: 2, Cause.COMPILING: 2, Cause.BUSY: 3},
            id="a first launch is slow to begin, and then a second",
        ),
        pytest.param(
            [j.Blocked(1, 3, "building", 1), j.Blocked(1, 9.9, "running", 1)],
            {Cause.BUILDS: 2, Cause.KERNELS: 7},
            id="a wait that never ends",
        ),
        pytest.param(
            [
                *(j.Changed(1, 2, "lost"), j.Changed(1, 6, "joined")),
                *(ran(1, 6, 7, 1), j.Waited(1, 7, READ, True)),
            ],
            {Cause.LINK: 1, Cause.JOINING: 4, Cause.KERNELS: 1},
            id="a server that is lost and joins again",
        ),
    ],
)
def test_each_moment_of_a_wait_has_one_cause(records, expected):
    assert waited(account_of(records)) == expected


def test_the_parts_of_a_launch_count_once_and_so_do_those_of_a_replay():
    parts = [ran(0, 2, 5, 3, share=0.25), ran(1, 2, 6, 2, share=0.75)]
    again = [ran(0, 7, 8, 0.1, share=0.25, replayed=True)] * 4
    unfinished = ran(0, 6, 6.5, 0.5, share=0.5, decision=j.Decision(1, "it was cut short"))
    account = account_of([*parts, unfinished, j.Changed(1, 7, "lost"), *again])
    assert account.launches == account.faults[0].replayed == 1
    assert account.work() == pytest.approx({"here": 1.25, "lab": 3.75})


def test_processes_side_by_side_share_the_run_and_those_in_turn_do_not():
    def run_of(*lives):
        account = Account(["script"], "remote", 0)
        readers = [DriverReader(account, ["here", "lab"], None, 1, False) for _ in lives]
        moments = sorted((at, n) for n, life in enumerate(lives) for at in life)
        for at, n in moments:
            began, ended = lives[n]
            first = [j.Began(began, [False, True]), *JOINED]
            last = [j.Waited(began + 1, ended, READ, True), j.Ended(ended)]
            readers[n].read(first if at == began else last)
        account.ended = 10
        return waited(account)

    assert run_of((0, 10), (0, 10)) == {Cause.LINK: 9}
    assert run_of((0, 4), (5, 10)) == {Cause.LINK: 7}


def test_advice_tells_round_trips_from_bytes():
    waits = [j.Waited(n / 10, (n + 1) / 10, READ, True) for n in range(80)]

    def findings(received, round_trip, seconds=10):
        link = j.Measured(0, 9, Link(1e6, 1e6, round_trip, 100, received, 100, received))
        advice = advise(account_of(waits, [link], seconds), NO_VERDICT)
        assert [tip.finding for tip in advice.user] == [tip.finding for tip in advice.author]
        return [tip.finding.partition(" cost")[0] for tip in advice.user]

    assert findings(1000, 0.1) == ["round trips for 80 blocking reads"]
    assert findings(7_900_000, 0.001) == ["downloads"]
    assert not findings(1000, 0.1, seconds=1000)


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
    assert len(page.render(account, NO_VERDICT)) < 1_000_000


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
