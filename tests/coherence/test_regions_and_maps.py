import mmap

from hypothesis import given, settings
from hypothesis import strategies as st

from outboard.coherence import region
from outboard.coherence.blob import Blob, Pattern, copy_of
from outboard.coherence.buffer import UNTOUCHED, Buffer, Piece
from outboard.coherence.changes import changed
from outboard.config.limits import MIB, REGION_INTERVALS
from outboard.protocol.arena import Arena

seeded = settings(derandomize=True, deadline=None, database=None)
spans = st.tuples(st.integers(0, 40), st.integers(0, 40))
regions = st.lists(spans, max_size=6).map(region.from_intervals)


def points(bounds):
    assert list(bounds) == sorted(set(bounds))
    return {n for start, end in region.intervals(bounds) for n in range(start, end)}


@seeded
@given(regions, regions)
def test_regions_behave_as_sets(a, b):
    assert points(region.union(a, b)) == points(a) | points(b)
    assert points(region.intersection(a, b)) == points(a) & points(b)
    assert points(region.difference(a, b)) == points(a) - points(b)
    assert region.size(a) == len(points(a))


def test_a_box_is_its_rows():
    assert region.from_box((2, 10, 100), (3, 2, 2)) == (2, 5, 12, 15, 102, 105, 112, 115)
    assert region.from_box((0, 4, 8), (4, 2, 3)) == (0, 24)


@seeded
@given(st.lists(st.tuples(spans, st.integers(1, 3)), max_size=12), regions)
def test_a_map_knows_the_last_holder_of_each_byte(assignments, asked):
    buffer, model = Buffer(40), [UNTOUCHED] * 40
    buffer.homes = 3
    for span, holders in assignments:
        start, end = sorted(span)
        if start < end:
            buffer.assign(start, end, Piece(holders))
            model[start:end] = [Piece(holders)] * (end - start)
    buffer.check()
    assert all(a != b for a, b in zip(buffer.pieces, buffer.pieces[1:], strict=False))
    found = {n: span.piece for span in buffer.within(asked) for n in range(span.start, span.end)}
    assert found == {n: model[n] for n in points(asked)}


def test_a_pattern_keeps_its_phase():
    assert Pattern(b"abcd", 4).slice(6, 7) == b"cdabcda"


def test_only_the_blocks_that_differ_count_as_changed():
    old = bytes(range(256)) * 256
    buffer = Buffer(len(old))
    buffer.assign(0, len(old), Piece(1, Blob(old, len(old))))
    new = bytearray(old)
    assert changed(buffer, 0, memoryview(new)) == ()
    new[5000] ^= 1
    new[-1] ^= 1
    assert changed(buffer, 0, memoryview(new)) == (4096, 8192, 61440, 65536)


def test_a_sliver_does_not_keep_a_large_blob():
    arena = Arena(mmap.mmap(-1, 4 * MIB))
    buffer = Buffer(MIB)
    buffer.hold((0, MIB), copy_of(b"x" * MIB, arena))
    buffer.assign(4, MIB, Piece(1))
    buffer.unpin(3)
    assert arena.taken == 0
    assert buffer.pieces[0].blob.data == b"xxxx"


@seeded
@given(regions, st.integers(1, 20))
def test_stretches_are_a_region_in_order_and_as_full_as_allowed(whole, most):
    found = list(region.stretches(whole, most))
    assert [n for part, _ in found for n in sorted(points(part))] == sorted(points(whole))
    assert all(size == region.size(part) <= most for part, size in found)
    assert all(size == most for _, size in found[:-1])


def test_a_stretch_holds_no_more_intervals_than_a_message():
    rows = region.from_box((0, 2, 0), (1, REGION_INTERVALS + 5, 1))
    assert [size for _, size in region.stretches(rows, MIB)] == [REGION_INTERVALS, 5]
