"""The AI-deck's port and the server, against the stand-ins for the deck."""

import math
import socket
import time
from pathlib import Path

import pytest

from examples.drone import fly
from outboard.protocol import messages as m
from outboard.protocol import nano
from outboard.protocol.nano import Kind
from tests.conftest import serving
from tests.nano.conftest import LOST, Speaker, message
from tests.nano.links import Deck

HERE = Path(__file__).parent
NODES = {"GAP8": Deck.GAP8, "STM32": Deck.STM32}


@pytest.fixture(scope="module")
def ported(build, tmp_path_factory):
    headers = tmp_path_factory.mktemp("sdk")
    for name in ("FreeRTOS", "queue", "task", "cpx", "cpx_internal_router"):
        (headers / f"{name}.h").symlink_to(HERE / "deck_sdk.h")

    def ported(chip, flight=None):
        port = f"../../nano/ports/aideck_cpx.c {HERE}/deck_sdk.c -I{headers} -D{chip} -pthread"
        return build("sanitized", flight, hosted_port=port)

    return ported


@pytest.mark.parametrize("chip", NODES)
def test_each_call_acts_as_on_the_desktop(ported, hosted, native, deck, chip):
    lines = hosted(ported(chip, "calls.c"), deck, node=NODES[chip], frames=35)
    assert lines == native("calls.c", 35)


@pytest.mark.parametrize("chip", NODES)
def test_a_hung_wifi_chip_costs_only_the_time_out(ported, chip):
    """Nothing takes the port's packets, so its queues fill, and then its sends wait."""
    with fly.hosted(ported(chip), "", status=1, timeout=300) as (_, lines):
        assert list(lines) == [LOST] * 3


@pytest.mark.parametrize(
    ("sent", "harm"), [(b"\x03", "length in two pieces"), (b"\x03\x00\x5c", "closed inside")]
)
def test_the_stand_in_notices_what_harms_a_deck(sent, harm):
    with Deck() as deck:
        with socket.create_connection(deck.listener.getsockname()) as server:
            server.sendall(sent)
        while not deck.violations:
            time.sleep(0.01)
        assert harm in deck.violations[0]


def test_a_server_that_stops_with_a_stalled_deck_leaves_only_whole_packets(tmp_path):
    size = 1 << 20
    with Deck() as deck, serving(tmp_path, "--cpx", deck.address) as server:
        with Speaker(deck) as firmware:
            firmware.prove(nano.proof(server.token, firmware.hello()))
            commands = message(m.Allocate(1, size)) + message(m.Read(1, (0, size)))
            deck.stall_after = 10
            firmware.exchange(Kind.FLUSH, commands)
            time.sleep(0.3)  # TCP would join the packets that gather, and then cut them anywhere.
            deck.stall_after = 100
            while len(deck.down) < deck.stall_after:
                time.sleep(0.01)
            time.sleep(0.3)
            with deck.lock:
                server.process.terminate()
                server.process.wait()
                deck.to_server(b"")  # The reset that answers this discards what TCP still held.
                deck.stall_after = math.inf
        while deck.server:
            time.sleep(0.01)
        assert deck.violations == []
        assert 0 < sum(map(len, deck.down)) < size
