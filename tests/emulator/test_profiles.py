import pytest

from emulator.profiles import CHANGES, PROFILES, Line, Steady, Trace, changing, lines


def test_bytes_queue_behind_earlier_ones_and_then_travel():
    up, down = lines(PROFILES["lte"])
    assert up.send(0, 1_250_000) == pytest.approx(1.02)
    assert up.send(0.5, 1_250_000) == pytest.approx(2.02)
    assert down.send(0, 3_750_000) == pytest.approx(1.02)


def test_idle_time_earns_no_credit():
    line = Line(Steady(1000), 0)
    assert line.send(10, 500) == 10.5


def test_a_change_applies_after_the_bytes_already_sent():
    line = Line(Steady(1000), 0)
    line.send(0, 1000)
    line.change(Steady(100), 0.5)
    assert line.send(0, 100) == 2.5


def test_a_trace_delivers_a_packet_at_each_chance_and_repeats():
    line = Line(Trace.parse("2\r\n2\r\n10\r\n\r\n"), 0)
    assert [line.send(0, 1500) for _ in range(4)] == [0.002, 0.002, 0.010, 0.012]
    assert line.send(0.0125, 1) == 0.020


@pytest.mark.parametrize("text", ["", "0", "3\n2", "1.5", "-1\n4"])
def test_a_bad_trace_is_refused(text):
    with pytest.raises(ValueError, match="a trace"):
        Trace.parse(text)


@pytest.mark.parametrize("kind", CHANGES)
def test_a_changing_link_follows_its_seed_and_stays_below_its_base(kind):
    base = PROFILES["drone"]
    first, again, other = (changing(base, kind, seed, 10).up for seed in (1, 1, 2))
    assert Trace.parse(str(first)).chances == again.chances != other.chances
    assert 0.05 * base.up.rate < first.rate < base.up.rate
