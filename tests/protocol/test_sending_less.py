"""Each way of sending less gives back the same bytes, and saves what it should."""

import itertools
import subprocess
import sys
from statistics import geometric_mean

import numpy as np
import pytest
from sklearn.datasets import load_sample_images

from outboard.protocol import bytewise, filters
from outboard.protocol.choosing import choose, row_length
from outboard.protocol.coding import Copies, Index
from outboard.protocol.planes import Compressor
from outboard.protocol.records import Filter
from tests.protocol import samples
from tests.protocol.wire import Wire


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.mark.parametrize("width", [1, 2, 4, 8])
@pytest.mark.parametrize("lanes", [1, 2, 3, 4])
def test_any_bytes_survive_any_filter(rng, width, lanes):
    for steps in itertools.product((0, 1, 2), (0, 1, 2), *[(False, True)] * 2):
        size = int(rng.integers(32, 20_000))
        filter = Filter(width, lanes, int(rng.choice([0, 1, 5, 16, 33, 130, 99_999])), *steps)
        data, base, result = rng.bytes(size), rng.bytes(size), memoryview(bytearray(size))
        planes = list(map(bytes, filters.apply(filter, data, base)))
        assert list(map(len, planes)) == filters.plane_sizes(filter, size)
        filters.undo(filter, planes, base, result)
        assert result == data, filter


KINDS = {
    "grey frame": (lambda rng: samples.photographed(samples.scene(244, 324), rng), 2.0),
    "colour frame": (lambda rng: samples.colour(240, 320, rng), 2.0),
    "pixels as floats": (lambda rng: samples.colour(120, 160, rng).astype("f4") / 255, 7.5),
    "smooth floats": (lambda _: samples.field(256, 256), 5),
    "random floats": (lambda rng: rng.random(50_000, "f4"), 1.2),
    "signed floats": (lambda rng: rng.standard_normal(50_000, "f4"), 1.17),
    "signed doubles": (lambda rng: rng.standard_normal(50_000), 1.1),
    "labels": (lambda rng: rng.integers(0, 10, 50_000, "i4"), 9),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("direction", [Wire.upload, Wire.download])
def test_filters_suit_the_data(rng, kind, direction):
    make, ratio = KINDS[kind]
    data = make(rng).tobytes()
    assert len(data) / direction(Wire(), data) > ratio


@pytest.mark.parametrize("width", [97, 324, 640, 1920])
def test_rows_are_found_even_in_a_piece_of_a_frame(rng, width):
    data = samples.colour(150, width, rng).tobytes()[1000:-77]
    chosen = choose(data, None, 0, 1e6, Compressor()).filter
    assert (chosen.width, chosen.lanes, row_length(data, chosen)) == (1, 3, width)


def test_a_still_scene_is_predicted_from_the_last_frame_even_in_a_new_buffer(rng):
    wire, texture = Wire(), rng.uniform(20, 230, (200, 300))
    sizes = [wire.upload(samples.photographed(texture, rng).tobytes(), key) for key in (1, 2, 3)]
    assert sizes[0] > 0.95 * texture.size
    assert max(sizes[1:]) < 0.5 * texture.size


@pytest.mark.parametrize("filter", bytewise.FILTERS)
def test_filters_without_numpy_give_the_same_planes(rng, filter):
    for size in (12, 4099, 30_001):
        data = rng.bytes(size)
        assert bytewise.apply(filter, data) == list(map(bytes, filters.apply(filter, data, None)))


def photographs():
    """Real ones, whole and in pieces. Some are noisy, or all leaves."""
    for picture in load_sample_images().images:
        for piece in (picture, picture[150:300, :200], picture[-100:, -120:]):
            yield from (piece, piece[..., 1], np.pad(piece, ((0, 0), (0, 0), (0, 1))))


@pytest.mark.parametrize("loaded", [True, False])
def test_no_photograph_goes_raw_on_a_slow_link(loaded):
    ratios = []
    for picture in photographs():
        wire = Wire(rate=1.25e6, round_trip=0.04)
        wire.client.encoder.codecs.loaded = loaded
        ratios.append(picture.size / wire.upload(picture.tobytes()))
    assert min(ratios) > 1.03
    assert geometric_mean(ratios[::3]) > (1.9 if loaded else 1.3)


@pytest.mark.parametrize("direction", [Wire.upload, Wire.download])
@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_sparse_floats_go_by_pcodec_to_a_peer_that_has_it(rng, direction, kind, monkeypatch):
    values = np.maximum(rng.standard_normal(50_000, "f4"), 0).astype(kind)
    odd = values.view(f"u{values.itemsize}")[::500]  # NaNs with payloads, and negative zeros.
    odd[::2], odd[1::2] = ~np.arange(50, dtype=odd.dtype), 1 << 8 * values.itemsize - 1

    def sent():
        wire = Wire()
        wire.flow()
        return direction(wire, values.tobytes())

    with_it = sent()
    monkeypatch.setattr("outboard.protocol.end.installed", lambda _: False)
    assert with_it < 0.95 * sent()


def test_changed_blocks_and_simple_filters_do_not_wait_for_numpy():
    script = """if True:
        import os, sys
        from outboard.protocol.coding import Encoder
        from outboard.protocol.messages import encode
        encoder, noise = Encoder(1 << 24, lambda: 0.0, None), os.urandom(100_000)
        encoder.codecs.loaded = False
        ramp = b"".join((n * 3).to_bytes(4, "little") for n in range(20_000))
        for data in (noise, b"changed" + noise[7:], ramp):
            print(len(encode(encoder.payload(memoryview(data), 1, 0, 1e7))))
        print(int("numpy" in sys.modules))
    """
    printed = subprocess.check_output([sys.executable, "-c", script])
    _, changed, ramp, imported = map(int, printed.split())
    assert (changed < 500, ramp < 8000, imported) == (True, True, 0)


@pytest.mark.parametrize("direction", [Wire.upload, Wire.download])
def test_only_changed_blocks_cross(rng, direction):
    wire, data = Wire(), bytearray(rng.bytes(300_001))
    direction(wire, bytes(data), key=5)
    assert direction(wire, bytes(data), key=5) < 200
    data[100_000:101_000], data[-1] = rng.bytes(1000), data[-1] ^ 1
    assert direction(wire, bytes(data), key=5) < 1600


def test_random_data_goes_raw(rng):
    assert 100_000 < Wire().upload(rng.bytes(100_000)) < 100_150


def test_a_fast_link_is_neither_hashed_nor_compressed():
    wire = Wire(rate=1e9, round_trip=1e-4)
    assert wire.upload(bytes(100_000)) > 100_000
    assert not wire.content


def test_busy_cores_do_not_make_loopback_look_slow(rng):
    wire = Wire(rate=1e9, round_trip=1e-5)
    wire.upload(rng.bytes(100_000))
    wire.rate = 5e7
    assert all(wire.upload(bytes(100_000)) > 100_000 for _ in range(5))


def test_a_thousand_launches_shrink():
    wire, body = Wire(), b"".join(b"launch step %d of a kernel" % n for n in range(1000))
    wire.command(body)
    wire.flow()
    assert wire.commands[0].body == body
    assert wire.client.outbox.total < len(body) / 8


def test_filters_wait_until_the_peer_has_loaded_them():
    wire, ramp = Wire(rate=1e7, round_trip=0.005), np.arange(50_000, dtype=np.uint32)
    wire.client.encoder.codecs.loaded = False
    plain = wire.download(ramp.tobytes())
    assert wire.client.encoder.codecs.wanted
    wire.client.encoder.codecs.loaded = True
    assert 10 * wire.download((3 * ramp).tobytes()) < plain < ramp.nbytes


def test_a_second_session_sends_only_digests(rng):
    first, data = Wire(), rng.bytes(100_000)
    first.upload(data)
    assert Wire(content=first.content, index=Index(first.index.sizes)).upload(data) < 200


def test_an_evicted_entry_costs_one_resend(rng):
    first, data = Wire(), rng.bytes(100_000)
    first.upload(data)
    second = Wire(index=Index(first.index.sizes))
    assert 100_000 < second.upload(data) < 100_300
    assert second.upload(data) < 200


def test_copies_stay_within_their_budget():
    copies = Copies(25_000)
    for name in (1, 2, 1, 3):
        copies.keep(name, bytes(10_000))
    assert [name for name in (1, 2, 3) if copies.get(name, 10_000)] == [1, 3]
    assert copies.held == 20_000
