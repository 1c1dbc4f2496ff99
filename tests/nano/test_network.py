"""ResNet-18, with its real weights, on real photographs."""

import time

import pytest
from PIL import Image

from benchmarks import resnet
from examples.drone import classify, fly, network
from outboard.cl import constants as c
from outboard.protocol.nano import Kind
from tests.nano.conftest import LOST, emulated


@pytest.fixture(scope="module")
def frames():
    return [classify.as_frame(Image.open(path)) for path in classify.samples()]


@pytest.fixture
def survey(build, programs, frames):
    def survey(target, **settings):
        program = build(target, classify.FLIGHT, **settings)
        classify.load_camera(program.parent, frames)
        return program

    network.write(programs)
    return survey


def check(lines, frames):
    for line in lines:
        kind, share = resnet.best(frames[line["frame"]])
        assert (line["kind"], line["name"]) == (kind, network.names()[kind])
        assert line["permille"] == pytest.approx(1000 * share, abs=0.6)


def test_rv32_firmware_sees_what_the_reference_sees_in_2_kb(survey, wire, frames):
    lines = emulated(survey("firmware", frames=2, ram=2048), wire)
    assert [line["name"] for line in lines] == ["Egyptian cat", "espresso"]
    check(lines, frames)


def test_every_sample_agrees_with_the_reference(survey, hosted, deck, frames):
    lines = hosted(survey("sanitized"), deck, frames=len(frames), timeout=60_000)
    assert [line["frame"] for line in lines] == list(range(len(frames)))
    check(lines, frames)


def test_the_next_frame_leaves_before_the_last_is_answered(survey, deck, nano_server, frames):
    """From the first frame on, the deck passes nothing up, so no answer can come."""
    with fly.hosted(survey("sanitized"), nano_server.token, frames=4) as (port, lines):
        with deck.lock:
            deck.plug(port)
            deck.mishaps.update(dict.fromkeys(range(40, 1000), deck.drop))
        while sum(packet[0] == Kind.FLUSH for packet in deck.up[40:]) < 2:
            time.sleep(0.01)
        with deck.lock:
            deck.mishaps.clear()
            deck.hang_up(None)
        error, *later = lines
    assert error == LOST
    assert [line["frame"] for line in later] == [2, 3]
    check(later, frames)


def test_missing_weights_are_an_error(survey, hosted, deck, programs):
    (programs / "resnet18.weights").unlink()
    assert hosted(survey("sanitized"), deck, status=1) == [{"error": c.INVALID_VALUE}] * 3
