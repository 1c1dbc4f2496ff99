"""Proofs are tight enough to be worth having, and cautious where a driver's habits could differ."""

import struct

import pytest

from outboard.coherence import region
from outboard.config.limits import REGION_INTERVALS
from outboard.kernels.work import KINDS
from outboard.protocol.messages import BufferArgument, ImageArgument, SamplerArgument
from tests.kernels.asking import EVERYTHING, A, B, kernel, prove, words


@pytest.mark.parametrize(
    ("body", "writes", "sure"),
    [
        ("a[i] = 1;", (0, 64), (0, 64)),
        ("if (i >= 10) return; a[i] = 1;", (0, 10), (0, 10)),
        ("if (b[i]) a[i] = 1;", (0, 64), ()),
        ("if (b[i]) a[i] = 1; else a[i] = 2;", (0, 64), (0, 64)),
        ("if (b[i]) { a[i] = 1; return; } a[i] = 2;", (0, 64), (0, 64)),
        ("switch (i / 32) { case 0: a[i] = 1; break; default: a[i + 8] = 1; }",
         (0, 32, 40, 72), (0, 32, 40, 72)),
        ("for (int k = 0; k < 3; k++) a[3 * i + k] = 1;", (0, 192), (0, 192)),
        ("for (int k = 0; k < 3 && b[k]; k++) a[3 * i + k] = 1;", (0, 192), ()),
        ("for (int k = i; k < 1000; k += get_global_size(0)) a[k] = 1;", (0, 1000), (0, 1000)),
        ("int k = i; while (k < 128) k += 64; a[k] = 1;", (128, 192), ()),
        ("if (get_local_id(0) == 0) a[get_group_id(0)] = 1;", (0, 8), (0, 8)),
        ("if (get_global_id(0) - 1 < 20) a[i] = 1;", (1, 21), (1, 21)),
        ("a[i << 1 | 1] = a[i << 1] = 1;", (0, 128), (0, 128)),
        ("a[4 * i + (b[i] & 3)] = 1;", (0, 256), ()),
        ("((global int3 *)a)[i] = 1;", (0, 256), ()),
        ("((global int4 *)a)[i].x = 1;", (0, 256), ()),
        ("vstore3((int3)1, i, a);", (0, 192), (0, 192)),
        ("(n ? a : b)[i] = 1;", (0, 64), (0, 64)),
    ],
)  # fmt: skip
def test_what_a_launch_writes(body, writes, sure):
    proof = prove(kernel(body))
    assert (proof.whole[0].writes, proof.whole[0].sure) == (words(*writes), words(*sure))
    assert region.union(*(part.accesses[0].writes for part in proof.parts)) == words(*writes)


def test_a_stencil_needs_only_its_halo():
    body = (
        "a[j * n + i] = b[max(j - 1, 0) * n + i] + b[min(j + 1, n - 1) * n + clamp(i - 1, 0, n)];"
    )
    top, bottom = prove(kernel(body), (64, 64), (8, 8)).parts
    assert (top.size, bottom.offset) == ((64, 32), (0, 32))
    upper, lower = top.accesses[1].reads, bottom.accesses[1].reads
    assert (upper[0], upper[-1]) == words(0, 33 * 64 - 1)
    assert (lower[0], lower[-1]) == words(31 * 64, 64 * 64 - 1)


def test_a_column_major_kernel_splits_along_its_columns():
    assert prove(kernel("a[i * n + j] = 1;"), (64, 64), (8, 8)).parts[0].size == (32, 64)


def test_a_dimension_that_clashes_gives_way_to_one_that_does_not():
    assert prove(kernel("atomic_inc(a + i);"), (64, 64), (8, 8)).parts[0].size == (32, 64)


def test_a_triangle_and_its_mirror_are_kept_apart():
    body = "for (int k = i; k < n; k++) a[k * n + i] = a[i * n + k];"
    first, second = (part.accesses[0].writes for part in prove(kernel(body)).parts)
    assert (region.size(first), region.size(second)) == words(sum(range(33, 65)), sum(range(33)))


def test_a_gather_reads_all_and_still_splits():
    first = prove(kernel("a[i] = b[b[i]];")).parts[0]
    assert (first.accesses[1].reads, first.accesses[0].sure) == (EVERYTHING, words(0, 32))


def test_a_load_of_the_items_own_store_needs_nothing():
    assert prove(kernel("a[i] = 0; for (int k = 0; k < n; k++) a[i] += k;")).whole[0].reads == ()


@pytest.mark.parametrize(
    ("body", "obstacle"),
    [
        ("a[b[i]] = 1;", "line 3: two parts may write the same bytes of a"),
        ("int v = a[i + 1];\n a[i] = v;",
         "line 3: one part may read bytes of a that another writes at line 4"),
        ("a[i * 0x2000001 * 128] = 1;", "two parts may write"),
        ("a[mul24(i + 0x800000, 1) - 0x800000] = 1;", "two parts may write"),
        ("((global int16 *)a)[i / 48][i % 16] = 1;", "two parts may write"),
        ('printf("%d", i);', "line 3: it calls printf"),
        ("again: if (a[i]--) goto again;", "line 3: goto is not understood"),
        ("void elsewhere(void); elsewhere();", "line 3: elsewhere is not understood"),
        ("a[i] = ({ b[0] = 1; 2; });", "line 3: this syntax is not understood"),
    ],
)  # fmt: skip
def test_what_stops_a_split(body, obstacle):
    proof = prove(kernel(body))
    assert obstacle in proof.obstacle
    assert not proof.parts


def test_what_is_not_understood_may_touch_everything():
    proof = prove(kernel("goto end; end: ;"))
    assert {(a.reads, a.writes, a.sure) for a in proof.whole} == {(EVERYTHING, EVERYTHING, ())}


def test_groups_of_unequal_size_run_whole():
    proof = prove(
        kernel("a[get_group_id(0) * get_local_size(0)] = 1;"), (60,), options="-cl-std=CL2.0"
    )
    assert "not all of one size" in proof.obstacle
    assert region.difference(words(28, 29), proof.whole[0].writes) == ()


def test_a_program_scope_variable_stops_a_split():
    source = "global int total;\n" + kernel("a[i] = total++;")
    assert "program-scope variable total" in prove(source, options="-cl-std=CL2.0").obstacle


def test_generic_pointers_are_followed():
    source = "void set(int *p) { *p = 1; }\n" + kernel("int own; set(&own); set(a + i);")
    first = prove(source, options="-cl-std=CL3.0").parts[0]
    assert [access.writes for access in first.accesses] == [words(0, 32), ()]


@pytest.mark.parametrize(("start", "splits"), [(0, True), (4, False), (256, True)])
def test_arguments_over_the_same_bytes(start, splits):
    arguments = (A, BufferArgument(0, start, 1024), bytes(4))
    assert bool(prove(kernel("a[i] = b[i];"), arguments=arguments).parts) == splits


def test_a_null_argument_has_no_bytes():
    proof = prove(kernel("if (b) b[0] = 1; a[i] = 1;"), arguments=(A, None, bytes(4)))
    assert [access.buffer for access in proof.parts[0].accesses] == [0]


def test_too_many_intervals_run_whole_with_a_hull():
    items = 4 * REGION_INTERVALS
    proof = prove(kernel("a[2 * i] = 1;"), (items,))
    assert "separate intervals" in proof.obstacle
    assert (proof.whole[0].writes, proof.whole[0].sure) == (words(0, 2 * items - 1), ())


def test_a_range_of_billions_is_never_listed():
    huge = BufferArgument(0, 0, 1 << 40)
    source = kernel("a[(get_group_id(1) * 8 + get_local_id(1)) * n + i] = 1;")
    arguments = (huge, B, struct.pack("<i", 1 << 18))
    proof = prove(source, (1 << 18, 1 << 18), (8, 8), arguments=arguments, shares=(1 / 32,) * 32)
    assert [p.accesses[0].sure for p in proof.parts] == [(k << 33, k + 1 << 33) for k in range(32)]


@pytest.mark.parametrize(
    ("size", "group", "shares", "sizes"),
    [
        (64, (8,), (0.25, 0.75), [16, 48]),
        (64, (8,), (0.99, 0.005, 0.005), [48, 8, 8]),
        (24, (8,), (1 / 32,) * 32, [8, 8, 8]),
        (100_003, None, (0.3, 0.7), [29_952, 70_051]),
        (8, (8,), (0.5, 0.5), []),
        (64, (8,), (), []),
    ],
)
def test_parts_follow_the_shares_in_whole_groups(size, group, shares, sizes):
    proof = prove(kernel("a[i] = 1;"), (size,), group, shares=shares)
    assert [part.size[0] for part in proof.parts] == sizes


@pytest.mark.parametrize(("filter_", "rows"), [(0x1140, 33), (0x1141, 64)])
def test_images_are_packed_pixels(filter_, rows):
    source = kernel(
        "int2 p = (int2)(i, j); if (p.x < get_image_width(to))"
        " write_imagef(to, p, read_imagef(from, s, p) + read_imagef(from, s, p + (int2)(0, 1)));",
        "write_only image2d_t to, read_only image2d_t from, sampler_t s",
    )
    images = [ImageArgument(k, 0, 4 * 60 * 64, 0x10F1, 0x10B5, 0x10D2, (60, 64, 1)) for k in (0, 1)]
    arguments = (*images, SamplerArgument(False, 0x1131, filter_))
    to, from_ = prove(source, (64, 64), (8, 8), arguments=arguments).parts[0].accesses
    assert (to.writes, to.sure, from_.reads) == (
        words(0, 32 * 60),
        words(0, 32 * 60),
        words(0, rows * 60),
    )


def test_an_image_with_padded_rows_leaves_its_padding_alone():
    source = kernel("write_imagef(to, (int2)(i, j), 1);", "write_only image2d_t to")
    image = ImageArgument(0, 0, 2 * 128, 0x10F1, 0x10B5, 0x10D2, (16, 2, 1), 128)
    (access,) = prove(source, (16, 2), (8, 1), arguments=(image,)).whole
    assert access.writes == access.sure == (0, 64, 128, 192)


def test_work_follows_loop_counts():
    body = "float s = 0; for (int k = 0; k < n; k++) s += sqrt((float)b[k]); a[i] = s;"
    work = prove(kernel(body), n=100).work
    assert tuple(work) == KINDS
    assert [work[kind] for kind in ("float", "special", "load", "store", "unbounded")] == [
        100,
        100,
        100,
        1,
        0,
    ]


def test_a_loop_that_data_may_end_is_counted_at_its_bound():
    body = "float z = i; int k = 0; while (k < n && z < 4) { z *= z; k++; } a[b[i]] = k;"
    work = prove(kernel(body), n=65536).work
    assert work["unbounded"] == 65536
    assert work["float"] == pytest.approx(2 * 65536, abs=2)


def test_infinity_and_nan_are_plain_numbers():
    assert prove(kernel("a[i] = fmin(INFINITY, NAN) < HUGE_VALF;")).parts
