import struct

import pytest

from outboard.cl import constants as c
from outboard.config.limits import PRINTED_BYTES
from outboard.protocol import messages as m
from tests.worker.peer import launch

SOURCE = """
typedef struct { int a; char b; long c; } Triple;
typedef sampler_t Sampler;
kernel void add(global int *x, int n) { if (x) x[get_global_id(0)] += n; }
kernel __attribute__((reqd_work_group_size(2, 1, 1)))
void kinds(global const float *g, constant int *k, local int *l, float3 v, Triple t,
           read_only image2d_t i, Sampler s) {}
kernel void brighten(read_only image2d_t in, write_only image2d_t out, sampler_t s) {
    int2 at = (int2)(get_global_id(0), 0);
    write_imageui(out, at, read_imageui(in, s, at) + 1);
}
kernel void row(read_only image1d_array_t a, read_only image1d_buffer_t b, global int *out) {
    out[0] = read_imageui(a, (int2)(1, 1)).x;
    out[1] = read_imageui(b, 2).x;
}
"""


def ints(*values):
    return struct.pack(f"{len(values)}i", *values)


def image(buffer, kind=c.MEM_OBJECT_IMAGE2D, extent=(4, 1, 1)):
    return m.ImageArgument(buffer.buffer, 0, buffer.end, kind, c.RGBA, c.UNSIGNED_INT8, extent)


@pytest.fixture(scope="module")
def built(worker):
    return worker.build(SOURCE)


def test_signatures_say_what_each_parameter_takes(built):
    signature = next(kernel for kernel in built.kernels if kernel.name == "kinds")
    kinds = "buffer buffer local value value image sampler".split()  # noqa: SIM905
    assert [parameter.kind for parameter in signature.parameters] == kinds
    assert signature.parameters[3].size == 16
    assert signature.parameters[4].size in (0, 16)
    assert signature.required_group == (2, 1, 1)


def test_arguments_follow_each_launch(worker, built):
    whole = worker.buffer(1024)
    part = m.BufferArgument(whole.buffer, 512, 1024)
    steps = [(whole, 1), (whole, 1), (whole, 5), (part, 5), (None, 9), (part, 2)]
    assert worker.run(*(launch(built, "add", x, ints(n)) for x, n in steps)) == []
    assert worker.read(whole) == (ints(7) + bytes(508)) * 2
    again = m.Free(whole.buffer), m.Allocate(whole.buffer, 1024)
    assert worker.run(*again, launch(built, "add", part, ints(2))) == []
    assert worker.read(whole) == bytes(512) + ints(2) + bytes(508)


def test_each_launch_copy_and_fill_has_a_time_and_a_failure_has_none(worker, built):
    x = worker.buffer(8)
    worker.send(
        launch(built, "add", x, ints(1)),
        launch(built, "add", bytes(8), ints(1)),
        m.Fill(x.buffer, 0, 4, b"\1"),
        m.Copy(x.buffer, x.buffer, (0, 0, 0), (4, 0, 0), (4, 1, 1)),
    )
    replies = [reply for frame in worker.frames() for reply in m.decode_replies(frame.body)]
    times = [time for reply in replies if isinstance(reply, m.Done) for time in reply.nanoseconds]
    assert [time > 0 for time in times] == [True, False, True, True]
    assert [r.status for r in replies if isinstance(r, m.Failed)] == [c.INVALID_ARG_VALUE]


def test_a_slow_batch_reports_progress(worker):
    built = worker.build("kernel void burn(volatile global int *x, int n) { while (n--) ++*x; }")
    x = worker.buffer(4)
    for _ in range(2):  # The worker comes to think of the kernel as quick.
        worker.run(launch(built, "burn", x, ints(1)))
    worker.send(*[launch(built, "burn", x, ints(50_000_000))] * 3)
    assert len(worker.frames()) > 1


def test_images_and_their_buffers_stay_in_step(worker, built):
    a, b = worker.buffer(16, bytes(range(16))), worker.buffer(16, b"\x50" * 16)
    sampler = m.SamplerArgument(False, c.ADDRESS_NONE, c.FILTER_NEAREST)
    step = launch(built, "brighten", image(a), image(b), sampler, size=(2,))
    for change, first in [
        ((), 0),
        ((m.Write(a.buffer, (0, 1), b"\x20"),), 0x20),
        ((launch(built, "add", a, ints(3)),), 0x23),
        ((m.Fill(a.buffer, 0, 1, b"\x09"),), 9),
    ]:
        assert worker.run(*change, step) == []
        assert worker.read(b) == bytes([first + 1, *range(2, 9)]) + b"\x50" * 8


def test_array_and_buffer_images(worker, built):
    pixels, out = worker.buffer(16, bytes(range(16))), worker.buffer(8)
    array = image(pixels, c.MEM_OBJECT_IMAGE1D_ARRAY, (2, 2, 1))
    line = image(pixels, c.MEM_OBJECT_IMAGE1D_BUFFER)
    assert worker.run(launch(built, "row", array, line, out)) == []
    assert worker.read(out) == ints(12, 8)


def test_a_kernel_writes_every_layer_of_an_array(worker):
    built = worker.build("""kernel void mark(write_only image1d_array_t a) {
        write_imageui(a, (int2)(0, get_global_id(0)), (uint4)(9));
    }""")
    pixels = worker.buffer(16, bytes(range(16)))
    array = image(pixels, c.MEM_OBJECT_IMAGE1D_ARRAY, (2, 2, 1))
    assert worker.run(launch(built, "mark", array, size=(2,))) == []
    assert worker.read(pixels) == bytes([9, 9, 9, 9, 4, 5, 6, 7, 9, 9, 9, 9, 12, 13, 14, 15])


@pytest.mark.parametrize("stage", ["build", "link"])
def test_a_kernel_with_no_parameters_builds_beside_others(worker, stage):
    source = b"kernel void idle(void) {}\nkernel void where(global int *x) { *x = __LINE__; }"
    built, out = worker.make(m.Recipe((m.Unit(source, ""),), stage=stage)), worker.buffer(4)
    assert {k.name: len(k.parameters) for k in built.kernels} == {"idle": 0, "where": 1}
    assert worker.run(launch(built, "idle"), launch(built, "where", out)) == []
    assert worker.read(out) == ints(2)


def test_output_names_its_launch_and_is_bounded(worker):
    built = worker.build('kernel void say(int n) { printf("%200d\\n", n); }')
    first, second = worker.run(launch(built, "say", ints(1)), launch(built, "say", ints(2)))
    assert first == m.Printed(worker.count - 1, b"%200d\n" % 1)
    assert second == m.Printed(worker.count, b"%200d\n" % 2)
    (flood,) = worker.run(launch(built, "say", ints(3), size=(40_000,), group=(1,)))
    assert len(flood.text) == PRINTED_BYTES


def test_a_log_quotes_source_in_any_encoding(worker):
    built = worker.build(b"// caf\xe9\n#error caf\xe9 nonsense")
    assert built.status == c.BUILD_PROGRAM_FAILURE
    assert "nonsense" in built.log


def test_a_changed_header_changes_the_program(worker):
    out = worker.buffer(4)
    source = '#include "deep/n.h"\nkernel void k(global int *x) { *x = N; }'
    for value in (1, 2):
        built = worker.build(source, headers={"deep/n.h": b"#define N %d" % value})
        worker.run(launch(built, "k", out))
        assert worker.read(out) == ints(value)
    assert worker.build(source, headers={"../n.h": b""}).status == c.INVALID_VALUE


def test_units_compile_and_link(worker):
    caller = m.Unit(b"int f(void); kernel void k(global int *x) { *x = f(); }", "")
    callee = m.Unit(b"int f(void) { return N; }", "-DN=6")
    assert worker.make(m.Recipe((caller,), "compile")).status == 0
    assert worker.make(m.Recipe((callee,), "library")).status == 0
    unlinked = worker.make(m.Recipe((caller,), "link"))
    assert unlinked.status == c.LINK_PROGRAM_FAILURE and unlinked.log
    out = worker.buffer(4)
    worker.run(launch(worker.make(m.Recipe((caller, callee), "link")), "k", out))
    assert worker.read(out) == ints(6)


def test_probing_macros(worker):
    (macros,) = worker.run(m.Probe(("N", "ABSENT", "T", "INT_MIN"), "-DN=(1<<4) -DT=float"))
    assert macros.values == {"N": 16, "ABSENT": None, "T": 1, "INT_MIN": -(1 << 31)}
