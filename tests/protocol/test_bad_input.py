"""Whatever a peer sends is refused with a reason, quickly, and touches nothing else."""

import random
import struct
import tracemalloc
import zlib

import pytest
import zstandard

from outboard.config import limits
from outboard.protocol import floats, greeting
from outboard.protocol.frames import Frame
from outboard.protocol.messages import ProtocolError, encode
from outboard.protocol.records import DataRecord, Filter, Hello, Miss, Payload, Report, Resend
from tests.protocol import fuzzing
from tests.protocol.wire import Wire, feed, feed_greeting


def packed(record):
    return struct.pack("<I", len(encode(record))) + encode(record)


def data_record(**fields):
    return packed(DataRecord(0, 0.0, **{"body": b"", "count": 1} | fields))


@pytest.fixture
def wire():
    wire = Wire()
    wire.command(room=1000)
    wire.flow()
    return wire


BOMB = zstandard.compress(bytes(1 << 26))
UNSIZED_BOMB = zstandard.ZstdCompressor(write_content_size=False).compress(bytes(1 << 26))
HONEST = zstandard.compress(bytes(1000))
FLOATS_BOMB = floats.compress(bytes(1 << 24), 4)
LYING_BOMB = HONEST[:7] + UNSIZED_BOMB[6:]


@pytest.mark.parametrize("side", ["client", "server"])
@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (struct.pack("<I", 1 << 31), "limit on message size"),
        (data_record(payload=Payload(limits.MESSAGE_BYTES + 1)), "limit on message size"),
        (data_record(room=limits.MESSAGE_BYTES + 1), "limit on message size"),
        (data_record(payload=Payload(1000, planes=(BOMB,))), "declared size"),
        (data_record(payload=Payload(1000, planes=(UNSIZED_BOMB,))), "declared size"),
        (data_record(payload=Payload(1000, planes=(LYING_BOMB,))), "declared size"),
        (data_record(payload=Payload(1000, planes=(HONEST + BOMB,))), "declared size"),
        (data_record(payload=Payload(1000, planes=(HONEST,), filter=Filter(4))), "does not fit"),
        (data_record(payload=Payload(1000, planes=(), base=9, changed=b"")), "not kept"),
        (data_record(payload=Payload(1000, planes=(HONEST,), floats=4)), "do not unpack"),
        (data_record(payload=Payload(1000, planes=(FLOATS_BOMB,), floats=4)), "declared size"),
        (data_record(payload=Payload(1000, planes=(FLOATS_BOMB,), floats=8)), "do not unpack"),
        (packed(Report(1 << 40, 0.0, 0.0, None)), "never sent"),
        (packed(Report(0, 0.0, float("nan"), None)), "malformed"),
        (packed(Resend(0, 0.0, Payload(1000))), "not asked for|not missing"),
        (packed(Miss(0, 0.0, bytes(32))), "not offered|no content cache"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_refused_in_little_memory(wire, side, data, reason):
    tracemalloc.start()
    try:
        with pytest.raises(ProtocolError, match=reason):
            feed(getattr(wire, side), data)
        assert tracemalloc.get_traced_memory()[1] < 4 * limits.MIB
    finally:
        tracemalloc.stop()


def test_a_body_that_inflates_past_the_limit_is_refused(wire):
    bomb = zlib.compress(bytes(limits.MESSAGE_BYTES + 9), 1, wbits=-15)
    with pytest.raises(ProtocolError, match="limit on message size"):
        feed(wire.server, data_record(body=bomb, deflated=True))


@pytest.mark.parametrize("size", [999, 1001])
def test_a_client_takes_only_a_payload_of_its_rooms_size(wire, size):
    with pytest.raises(ProtocolError, match="not asked for"):
        feed(wire.client, data_record(payload=Payload(size)) + b"x" * size)
    assert not any(wire.client.arena.view[:2000])


def test_a_room_is_filled_only_once(wire):
    feed(wire.client, data_record(payload=Payload(1000)) + bytes(1000))
    with pytest.raises(ProtocolError, match="not asked for"):
        feed(wire.client, data_record(payload=Payload(1000)))


def test_a_room_cannot_be_given_back_before_it_is_filled(wire):
    with pytest.raises(ProtocolError, match="without answering"):
        feed(wire.client, data_record())


def test_a_worker_cannot_name_other_bytes_than_its_room(wire):
    with pytest.raises(ProtocolError, match="not asked for"):
        wire.server.send(Frame(b"", 0, 5000, 0, 1))


@pytest.mark.parametrize(
    ("record", "times"),
    [(data_record(room=limits.MIB), 300), (data_record(), limits.LENT_FRAMES + 2)],
    ids=["bytes", "frames"],
)
def test_a_client_that_ignores_its_window_is_refused(wire, record, times):
    with pytest.raises(ProtocolError, match="limit on outstanding work"):
        for _ in range(times):
            feed(wire.server, record)


def test_a_long_hello_and_another_version_are_refused():
    with pytest.raises(ProtocolError, match="limit on its size"):
        feed_greeting(greeting.pack(Hello(bytes(5000), b"")))
    with pytest.raises(greeting.OtherVersion):
        feed_greeting(b"\xff" + greeting.pack(Hello(b"", b""))[1:])


def test_damaged_streams_raise_only_protocol_errors():
    rng = random.Random(0)
    for _ in range(1500):
        data = bytearray(rng.choice(fuzzing.corpus()))
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(min(len(data), rng.choice([150, 10_000])))] = rng.randrange(256)
        fuzzing.consume(bytes(data))
