"""The link's speed and delay, from ordinary traffic, between clocks that disagree."""

import os

import pytest

from tests.protocol.wire import Wire, feed


@pytest.mark.parametrize(("rate", "round_trip"), [(125e6, 0.0005), (12.5e6, 0.005), (1e6, 0.04)])
def test_one_transfer_each_way_measures_the_link(rate, round_trip):
    wire = Wire(rate, round_trip)
    wire.upload(os.urandom(100_000))
    wire.download(os.urandom(100_000))
    link = wire.client.link()
    assert (link.up, link.down) == pytest.approx((rate, rate), rel=0.05)
    assert link.round_trip == pytest.approx(round_trip, rel=0.05)


def test_a_tenfold_drop_shows_within_two_transfers_and_a_probe_sees_it_end():
    wire = Wire(10e6)
    for _ in range(8):
        wire.upload(os.urandom(100_000))
    wire.rate = 1e6
    for _ in range(2):
        wire.upload(os.urandom(100_000))
    assert wire.client.link().up == pytest.approx(1e6, rel=0.1)

    wire.rate, before = 10e6, wire.client.outbox.total
    for _ in range(100):
        wire.now += 0.1
        wire.client.tick()
        wire.flow()
    assert wire.client.link().up == pytest.approx(10e6, rel=0.1)
    assert wire.client.outbox.total - before < 150_000


def test_one_small_transfer_is_no_evidence():
    wire = Wire(1e6)
    wire.upload(os.urandom(4000))
    assert wire.client.link().up == 0


def test_one_held_up_transfer_is_not_believed():
    wire = Wire(10e6)
    for rate in (10e6, 10e6, 10e6, 10e6, 2e6):
        wire.rate = rate
        wire.upload(os.urandom(100_000))
    assert wire.client.link().up == pytest.approx(10e6, rel=0.1)


def test_one_long_steady_transfer_is_believed_and_one_with_a_stall_is_not():
    wire = Wire(10e6)
    for _ in range(8):
        wire.upload(os.urandom(100_000))
    wire.command(data=os.urandom(100_000))
    for pause in (0.01, 0.005, 0.2):
        piece = bytes(wire.client.output()[:16384])
        wire.client.wrote(len(piece))
        wire.now += pause
        feed(wire.server, piece)
    wire.flow()
    wire.answer(wire.commands.popleft())
    wire.flow()
    assert wire.client.link().up == pytest.approx(10e6, rel=0.1)

    wire.rate = 1e6
    wire.upload(os.urandom(100_000))
    assert wire.client.link().up == pytest.approx(1e6, rel=0.1)
