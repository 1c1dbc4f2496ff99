"""Outlines, macros and options, the program for parts, and the analyst's own process."""

import signal
import subprocess
import sys

import numpy as np
import pyopencl as cl
import pytest
from msgspec.structs import replace

from outboard.kernels.analyst import Analyst
from outboard.kernels.proof import extra_arguments
from outboard.protocol.analysis import Analyse, Analysed, Discard, Prove, Wanted, decode_answers
from outboard.protocol.frames import Frame
from outboard.protocol.messages import Recipe, Unit, encode
from outboard.transport import spawn
from tests.kernels import host
from tests.kernels.asking import A, B, analyse, kernel, question, words

LAUNCH = Prove(1, "k", (A, B, bytes(4)), None, (64,), (8,), (0.5, 0.5))


def test_an_outline_names_what_matters():
    parameters = "global int *a, global int *b, global int *c, int n, int bound, int data, float f"
    source = kernel(
        "for (int k = 0; k < bound; k++) f *= f; a[i + n] = b[i] + data + f;", parameters
    )
    outline = analyse(source).kernels["k"]
    assert (outline.writes[:3], outline.reads[:3]) == ((True, False, False), (False, True, False))
    assert outline.deciding == (3, 4)
    assert not (outline.sees_group or outline.needs_whole or outline.obstacle)


@pytest.mark.parametrize(
    ("body", "sees_group", "needs_whole"),
    [
        ("a[i] = get_local_size(0);", True, False),
        ("local int x; x = 1; a[i] = x;", True, False),
        ("barrier(CLK_GLOBAL_MEM_FENCE);", True, False),
        ("a[i] = get_global_size(0);", False, True),
        ("a[i] = get_num_groups(0);", True, True),
    ],
)
def test_what_a_kernel_can_see_of_its_launch(body, sees_group, needs_whole):
    analysed = analyse(kernel(body))
    outline = analysed.kernels["k"]
    assert (outline.sees_group, outline.needs_whole) == (sees_group, needs_whole)
    assert (analysed.parts is not None) == needs_whole


def test_macros_in_conditionals_are_asked_for():
    source = "#define FAST VENDOR\n// #if NOT_THIS\n#if FAST > 1 || \\\r\n defined(GIVEN)\n#endif\n"
    headers = {"a.h": b"#ifdef cl_khr_fp64\n#endif"}
    assert analyse(source, "-D GIVEN", headers) == Wanted(("FAST", "VENDOR", "cl_khr_fp64"))


def test_a_macro_that_is_only_tested_for_is_not_expanded():
    source = "#define JOIN(a) a##b\n#ifdef JOIN\n#elif defined(JOIN) && !defined OTHER\n#endif"
    assert analyse(source) == Wanted(("JOIN", "OTHER"))
    assert analyse("#define A B\n#if ID(defined(A))\n#endif") == Wanted(("A", "B", "ID"))


def test_a_drivers_macro_for_a_built_in_function_is_still_that_function():
    source = "#ifndef min\n#error\n#endif\n#if !linux\n#error\n#endif\n"
    assert analyse(source + kernel("a[min(i, n)] = 1;"), macros=[{"min": 1, "linux": 1}]).kernels


@pytest.mark.parametrize(
    ("members", "writes", "portable"),
    [
        ([{"X": 1, "cl_khr_fp64": 1}, {"X": 1, "cl_khr_fp64": None}], (True, False, False), True),
        ([{"X": None, "cl_khr_fp64": 1}], (False, True, False), True),
        ([{"X": 1, "cl_khr_fp64": 1}, {"X": None, "cl_khr_fp64": 1}], None, False),
        ([], None, False),
    ],
)
def test_members_macros_decide_the_summary(members, writes, portable):
    body = "#ifdef cl_khr_fp64\n#define UNUSED\n#endif\n#if X\na[i] = 1;\n#else\nb[i] = 1;\n#endif"
    analysed = analyse(kernel(body), macros=members)
    assert (analysed.kernels["k"].writes if analysed.kernels else None) == writes
    assert analysed.portable == portable


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("kernel void k(", ""),
        (kernel(""), "-funsigned-char"),
        (kernel(""), "-D 'unclosed"),
        ('#include "/dev/null"\n' + kernel(""), ""),
        (kernel("a[X] = 1;"), "-DX='n'"),
        ("#define CAT(a, b) a##b\n#if CAT(cl_khr_, fp64)\n#endif\n" + kernel(""), ""),
    ],
)
def test_source_that_cannot_be_trusted_has_no_summary_and_is_not_portable(source, options):
    assert replace(analyse(source, options), obstacle="") == Analysed({}, portable=False)


def test_a_linked_program_is_analysed_only_if_it_has_one_source():
    unit = Unit(kernel("a[get_group_id(0)] = 1;").encode(), "")
    one, two = (
        Analyst().answer(Analyse(1, Recipe(units, "link", "-cl-denorms-are-zero"), None))
        for units in ((unit,), (unit, Unit(b"", "")))
    )
    assert one.portable
    assert (one.parts.stage, one.parts.link_options) == ("link", "-cl-denorms-are-zero")
    assert (two.kernels, two.portable) == ({}, False) and "several sources" in two.obstacle


def on_clang(source):
    """As if the one member's compiler had feature tests, and no other macro."""
    answer = analyse(source)
    if isinstance(answer, Wanted):
        macros = {name: 1 if name.startswith(("__has", "__is")) else None for name in answer.names}
        return analyse(source, macros=[macros])
    return answer


@pytest.mark.parametrize(
    ("text", "portable"),
    [
        ("#if __has_builtin(__builtin_popcount)\n#endif", False),
        ("#define HAS __has_attribute\n#if defined(__has_attribute) && HAS(x)\n#endif", False),
        ("#define J(a, b) a##b\nconstant int c = J(__has_, builtin)(__builtin_abs);", False),
        ("#if __is_target_arch(spir64)\n#endif", False),
        ('#if __has_include("vendor.h")\n#endif', False),
        ("#ifdef HIP\n#if __has_builtin(__builtin_popcount)\n#endif\n#endif", True),
    ],
)
def test_a_feature_test_that_is_reached_is_not_portable(text, portable):
    analysed = on_clang(f"{text}\n{kernel('')}")
    assert (analysed.portable, bool(analysed.kernels)) == (portable, portable)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("constant int c = __SIZEOF_LONG__;", "__SIZEOF_LONG__"),
        ("int c = cl_khr_fp16;\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable", "cl_khr_fp16"),
        ("??=ifdef X\n??=endif", "X"),
        ("#if 0\nit's /* no comment\n#elif X\n#endif /* */", "X"),
    ],
)
def test_no_way_of_naming_a_members_macro_is_missed(text, name):
    assert analyse(text) == Wanted((name,))


@pytest.mark.parametrize(
    "source",
    [
        kernel("enum { SHIFT = X } e = SHIFT; a[i + e] = 1;"),
        "#if X == 1\n#pragma pack(1)\n#endif\nstruct S { char c; int n; };",
    ],
)
def test_differences_that_the_printer_leaves_out_are_seen(source):
    assert analyse(source, macros=[{"X": 1}]).portable
    assert not analyse(source, macros=[{"X": 1}, {"X": 2}]).portable


@pytest.mark.parametrize(("bits", "start"), [((64,), 16), ((32,), 8)])
def test_size_t_has_the_members_width(bits, start):
    analyst = Analyst()
    source = kernel("a[i + 2 * sizeof(size_t)] = 1; (b + 1)[i - 1u] = 1;")
    analyst.answer(replace(question(source), address_bits=bits))
    a, b = analyst.answer(LAUNCH).whole
    assert (a.sure, b.sure) == (words(start, start + 64), words(int(bits == (64,)), 64))


def test_members_of_both_widths_leave_no_summary():
    asked = replace(question(kernel("a[i] = 1;")), address_bits=(32, 64))
    why = "the members differ in the width of size_t"
    assert Analyst().answer(asked) == Analysed({}, portable=False, obstacle=why)


def test_a_discarded_program_is_forgotten():
    analyst = Analyst()
    analyst.answer(question(kernel("a[i] = 1;")))
    assert analyst.answer(Discard(1)) is None
    assert analyst.answer(LAUNCH).whole is None


@pytest.mark.parametrize(
    "source",
    [
        "int g(void);\n#define G g( )\nkernel void k(global int *a) { a[I] = G; }\n"
        "int g() { return V; }",
        "kernel void inner(global int *a /* :) */) { a[I] = V; }"
        "kernel void k(global int *a) { inner(a); }",
        "#define K(n) kernel void n(global int *a) { a[I] = V; }\nK(k) K(other)",
        "#define N(a, b) a##b\n#define P global int *a\nint N(g, h)(int x) { return V; }\n"
        "kernel void N(k,)(P) { a[I] = N(g, h)((0)); }",
        "\ufeffkernel void k(global int a[]) { a[I] = V + __LINE__ - 1; }",
    ],
)  # fmt: skip
def test_a_part_sees_the_whole_launch(source):
    options = "-DI=get_global_id(0) -DV=get_group_id(0)+100*get_global_size(0)"
    (unit,) = analyse(source, options).parts.units
    queue = host.open_queue()
    program = cl.Program(queue.context, unit.source.decode()).build(options, cache_dir=False)
    result = np.zeros(16, np.int32)
    buffer = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=result)
    program.k(queue, (8,), (4,), buffer, *extra_arguments((0,), (16,)), global_offset=(8,))
    cl.enqueue_copy(queue, result, buffer)
    assert result.tolist() == [0] * 8 + [1602] * 4 + [1603] * 4


def test_headers_are_rewritten_too():
    headers = {"1~/a.h": b'#include "2~/b.h"', "2~/b.h": b"int g() { return get_group_id(0); }"}
    (unit,) = analyse('#include "1~/a.h"\n' + kernel("a[g()] = 1;"), "", headers).parts.units
    assert b"int g(outboard_range" in unit.headers["2~/b.h"]


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (kernel("#undef get_group_id\na[i] = get_group_id(0);"), ""),
        (kernel("a[i] = get_group_id(0);"), "-Ds0=s1"),
        # The edit to the macro would also put a comma expression inside `sizeof`.
        ("int g(int n) { return get_group_id(n); }\n#define BOTH(f) f(n)\n"
         + kernel("a[i] = BOTH(g) + BOTH(sizeof);"), ""),
        ("int g(int n) { return get_group_id(n); }\n"
         "#define BOTH(f, list) f list + sizeof list\n" + kernel("a[i] = BOTH(g, (n));"), ""),
    ],
)  # fmt: skip
def test_code_that_the_rewriting_would_change_or_miss_is_an_obstacle(source, options):
    analysed = analyse(source, options)
    assert analysed.parts is None
    assert "macros keep the whole range" in analysed.kernels["k"].obstacle


def test_each_members_branch_is_rewritten():
    source = "int g() { return get_group_id(0); }\n" + kernel(
        "#if X\na[i] = g();\n#else\na[i] = g();\n#endif"
    )
    (unit,) = analyse(source, macros=[{"X": 1}, {"X": 0}]).parts.units
    assert unit.source.count(b"= g(outboard_offset, outboard_size)") == 2


def test_the_process_answers_in_order(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTBOARD_CACHE", str(tmp_path))
    channel = spawn.start("outboard.worker.analyst")
    channel.send(Frame(encode([question(kernel("a[i] = 1;")), LAUNCH, Discard(1), LAUNCH])))
    answers = []
    while len(answers) < 3:
        answers += (a for frame in channel.receive(wait=True) for a in decode_answers(frame.body))
    channel.close()
    assert [len(answers[0].kernels), len(answers[1].parts), answers[2].whole] == [1, 2, None]


def within_time(source, seconds):
    script = (
        "import sys; from outboard.worker.analyst import *; from tests.kernels.asking import *;"
        "import outboard.kernels.program;"
        f"print(answer_in_time(Analyst(), question(sys.stdin.read()), {seconds}))"
    )
    command = [sys.executable, "-c", script]
    return subprocess.run(command, input=source, capture_output=True, text=True, timeout=60)


def test_a_slow_summary_is_given_up(pytestconfig, monkeypatch):
    monkeypatch.chdir(pytestconfig.rootpath)
    calls = "".join(f"int f{k + 1}(int x) {{ return f{k}(x) + f{k}(x + 1); }}" for k in range(40))
    result = within_time("int f0(int x) { return x; }" + calls + kernel("a[i] = f40(i);"), 0.1)
    why = "the analysis took more than 0.1 s"
    assert result.stdout.strip() == repr(Analysed({}, portable=True, obstacle=why))


def test_a_hang_in_libclang_ends_the_process(pytestconfig, monkeypatch):
    monkeypatch.chdir(pytestconfig.rootpath)
    doubling = "".join(f"#define M{k + 1} M{k} M{k}\n" for k in range(50))
    result = within_time(f"#define M0\n{doubling}M50", 0.1)
    assert (result.returncode, result.stdout, result.stderr) == (-signal.SIGVTALRM, "", "")
