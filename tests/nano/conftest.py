import subprocess
from functools import cache
from pathlib import Path

import pytest

from examples.drone import fly
from tests.conftest import serving
from tests.nano.links import Deck, Wire


@pytest.fixture(scope="package")
def links(tmp_path_factory):
    """One real server, which has dialled both a deck and a serial port."""
    deck, wire = Deck(), Wire()
    deck.start(), wire.start()
    options = "--cpx", deck.address, "--serial", wire.device, "--programs", fly.HERE / "programs"
    with serving(tmp_path_factory.mktemp("nano-server"), *map(str, options)):
        yield deck, wire
    deck.closed = wire.closed = True


@pytest.fixture
def deck(links):
    yield links[0]
    assert links[0].violations == []


@pytest.fixture
def wire(links):
    return links[1]


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """The drone, or another file of flight code from this folder, for one of the drone's boards."""
    folder = tmp_path_factory.mktemp("nano")

    @cache
    def build(target, flight=None, **settings):
        settings |= {"flight": Path(__file__).with_name(flight)} if flight else {}
        return fly.make(target, folder, **settings).rename(folder / f"{target}-{flight}")

    return build


@pytest.fixture(scope="session")
def native(build):
    @cache
    def native(flight, frames):
        command = [build("desktop", flight), f"frames={frames}"]
        output = subprocess.check_output(command, cwd=fly.HERE, text=True)
        return [without_effort(fly.parse(line)) for line in output.splitlines()]

    return native


def without_effort(line):
    return {name: value for name, value in line.items() if name != "effort"}
