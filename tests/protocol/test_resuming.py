"""Every frame arrives once, in order and intact, wherever the link is cut."""

import numpy as np
import pytest

from outboard.protocol.records import CloseRecord
from tests.protocol import samples
from tests.protocol.wire import Wire, payload


def next_payload(rng, history):
    """New data, data seen before, or data seen before with a few bytes changed."""
    if not history or rng.random() < 0.4:
        data = samples.anything(rng, int(rng.choice([100, 5001, 20_000, 48_000])))
    else:
        data = bytearray(history[rng.integers(len(history))])
        for at in rng.integers(len(data), size=rng.choice([0, 1, 20])):
            data[at] ^= 1
    history.append(bytes(data))
    return history[-1]


@pytest.mark.parametrize("seed", range(40))
def test_cuts_at_any_byte_lose_and_repeat_nothing(seed):
    rng = np.random.default_rng(seed)
    wire = Wire(
        rate=float(rng.choice([1e5, 1e7, 1e10])), copies=int(rng.choice([0, 60_000, 1 << 22]))
    )
    history, asked, served = [], [], 0
    while len(wire.replies) < 30:
        for _ in range(min(rng.integers(4), 30 - len(asked))):
            body = bytes([len(asked)]) * int(rng.integers(1, 3000))
            kind, data = rng.choice(["up", "down", "bare"]), next_payload(rng, history)
            up, down = data * (kind == "up"), data * (kind == "down")
            wire.command(body, up, len(down), key=int(rng.integers(4)))
            asked.append((body, up, down))
        if rng.random() < 0.2:
            wire.content.clear()
        wire.flow(int(rng.choice([30, 3000, 100_000]) * rng.random()), int(rng.integers(500, 9000)))
        wire.connect()
        while wire.commands and rng.random() < 0.9:
            command, (body, up, down) = wire.commands.popleft(), asked[served]
            served += 1
            assert (command.count, command.body) == (served, body)
            assert payload(wire.server, command) == up
            wire.answer(command, down)
    wire.flow()
    assert not wire.commands
    answers = [(reply.body, payload(wire.client, reply)) for reply in wire.replies]
    assert answers == [(body, down) for body, _, down in asked]


def test_a_payload_crosses_a_link_that_breaks_more_often_than_it_takes():
    wire, data = Wire(), np.random.default_rng(0).bytes(100_000)
    wire.command(data=data)
    for _ in range(102):
        wire.flow(most=1000)
        wire.connect()
    assert payload(wire.server, wire.commands[0]) == data


def test_acknowledged_bytes_are_let_go():
    wire, rng = Wire(), np.random.default_rng(0)
    for _ in range(50):
        wire.upload(rng.bytes(50_000))
        wire.download(rng.bytes(50_000))
    assert wire.client.backlog < 1000
    assert wire.server.backlog < 51_000
    assert wire.server.arena.take(1 << 20) <= 4 * 65536  # Its slots were used over and over.


def test_a_close_record_comes_after_the_last_replies():
    wire = Wire()
    wire.command(b"last")
    wire.flow()
    wire.answer(wire.commands.popleft())
    wire.server.close(CloseRecord(0, 0.0, "why", "crash"))
    wire.flow()
    assert wire.replies[0].body == b"last"
    assert wire.client.peer_close.reason == "why"


def test_a_client_that_waits_says_nothing_and_hears_heartbeats():
    wire = Wire()
    wire.command(b"long")
    wire.flow()
    wire.client.encoder.codecs.loaded = False
    said = wire.client.outbox.total
    for _ in range(10):
        wire.now += 0.25
        wire.client.tick()
        wire.server.tick()
        wire.flow()
        assert wire.client.silence == 0
    assert wire.client.outbox.total == said
    wire.client.tick()
    wire.now += 2
    assert wire.client.silence == pytest.approx(2, abs=0.01)


def test_silence_counts_only_once_the_server_owes_an_answer():
    wire = Wire()
    wire.flow()
    wire.now += 3600
    assert wire.client.silence == 0
    wire.client.tick()
    wire.now += 2
    assert wire.client.silence == pytest.approx(2)
    wire.flow()
    assert wire.client.silence == 0
