"""Builds, binaries, links, headers and launches."""

import ctypes
import struct

import numpy as np
import pytest

from outboard.cl import constants as c
from outboard.cl.errors import CLError
from outboard.config.limits import SOURCE_BYTES
from outboard.driver import sources
from tests.driver.opencl import ADD, Callback, fails, words

pytestmark = pytest.mark.both_fronts

STORE = "\nkernel void k(global int *out) { *out = ANSWER; }"


def binary_of(api, program):
    binary = np.zeros(api.number("Program", program, c.PROGRAM_BINARY_SIZES), np.uint8)
    size, targets = ctypes.c_size_t(8), words(binary.ctypes.data)
    api.library.clGetProgramInfo(ctypes.c_void_p(program), c.PROGRAM_BINARIES, size, targets, None)
    return binary


def load(api, binary):
    sizes, addresses = words(len(binary)), words(binary.ctypes.data)
    return api.CreateProgramWithBinary(api.context, [api.device], sizes, addresses, None)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_launch_takes_its_arguments_as_they_were(api, add):
    gate, first, second = api.user_event(), api.buffer([0]), api.buffer([0])
    add(first, 1, waits=[gate])
    add(second, 20)
    api.launch(add.kernel, 1)
    api.SetUserEventStatus(gate, c.COMPLETE)
    assert (api.read(first), api.read(second)) == ([1], [40])


def test_a_buffer_argument_may_be_null(api):
    program = api.program("kernel void k(global int *out, global int *in) { *out += !in; }")
    kernel, out = api.CreateKernel(program, "k"), api.buffer([0])
    for null in (8, struct.pack("P", 0)):
        api.set(kernel, out, out)
        api.SetKernelArg(kernel, 1, null)
        api.launch(kernel, 1)
    assert api.read(out) == [2]


def test_a_clone_keeps_its_own_arguments(api, add):
    buffer = api.buffer([0])
    add(buffer, 1)
    clone = api.CloneKernel(add.kernel)
    add(api.buffer([0]), 50)
    api.launch(clone, 1)
    assert api.read(buffer) == [2]


@pytest.mark.parametrize(
    ("index", "value", "code"),
    [
        (2, bytes(4), c.INVALID_ARG_INDEX),
        (1, bytes(8), c.INVALID_ARG_SIZE),
        (1, bytes(10000), c.INVALID_ARG_SIZE),
        (1, 4, c.INVALID_ARG_VALUE),
        (0, b"", c.INVALID_ARG_SIZE),
        (0, bytes(3), c.INVALID_ARG_SIZE),
        (0, struct.pack("P", 1234), c.INVALID_MEM_OBJECT),
    ],
    ids=lambda value: len(value) if isinstance(value, bytes) else value,
)
def test_a_bad_argument_fails_its_own_call(api, add, index, value, code):
    with fails(code):
        api.SetKernelArg(add.kernel, index, value)


@pytest.mark.parametrize(
    ("geometry", "code"),
    [
        ((0, None, [1], None), c.INVALID_WORK_DIMENSION),
        ((4, None, [1] * 4, None), c.INVALID_WORK_DIMENSION),
        ((1, None, [6], [4]), c.INVALID_WORK_GROUP_SIZE),
        ((1, None, [6], [0]), c.INVALID_WORK_GROUP_SIZE),
        ((2, None, [512, 512], [512, 512]), c.INVALID_WORK_GROUP_SIZE),
        ((1, [-1], [2], None), c.INVALID_GLOBAL_OFFSET),
    ],
)
def test_a_bad_range_fails_its_own_call(api, add, geometry, code):
    add(api.buffer([0]), 1)
    with fails(code):
        api.EnqueueNDRangeKernel(api.queue, add.kernel, *geometry)


def test_a_launch_needs_all_its_arguments_set_and_alive(api, add):
    with fails(c.INVALID_KERNEL_ARGS):
        api.launch(add.kernel, 1)
    buffer = api.buffer([0])
    api.set(add.kernel, buffer, np.int32(1))
    api.ReleaseMemObject(buffer)
    with fails(c.INVALID_KERNEL_ARGS):
        api.launch(add.kernel, 1)


def test_an_empty_launch_succeeds_after_its_dependencies(api, add):
    gate, buffer = api.user_event(), api.buffer([0])
    event = add(buffer, 1, 0, waits=[gate])
    assert api.status(event) == c.QUEUED
    api.SetUserEventStatus(gate, c.COMPLETE)
    assert (api.status(event), api.read(buffer)) == (c.COMPLETE, [0])


def test_argument_info_needs_its_option(api):
    kernel = api.CreateKernel(api.program(ADD, "-cl-kernel-arg-info"), "add")
    assert api.GetKernelArgInfo(kernel, 1, c.KERNEL_ARG_NAME) == b"n\0"
    with fails(c.KERNEL_ARG_INFO_NOT_AVAILABLE):
        api.GetKernelArgInfo(api.CreateKernel(api.program(ADD, ""), "add"), 1, c.KERNEL_ARG_NAME)


def test_a_failed_build_calls_back_with_its_log_and_says_one_line(api, capfd):
    program, logs = api.source(STORE), []
    notify = Callback(
        lambda p, _: logs.append(api.GetProgramBuildInfo(p, api.device, c.PROGRAM_BUILD_LOG))
    )
    with fails(c.BUILD_PROGRAM_FAILURE):
        api.BuildProgram(program, [], None, notify, None)
    (line,) = capfd.readouterr().err.splitlines()
    assert b"ANSWER" in logs[0]
    assert line.startswith("outboard: a program did not build") and "ANSWER" in line
    with fails(c.INVALID_PROGRAM_EXECUTABLE):
        api.CreateKernel(program, "k")


def test_a_program_lives_and_stays_as_it_is_while_it_has_kernels(api):
    program = api.program(ADD)
    kernel = api.CreateKernel(program, "add")
    with fails(c.INVALID_KERNEL_NAME):
        api.CreateKernel(program, "subtract")
    with fails(c.INVALID_OPERATION):
        api.BuildProgram(program, [], None, None, None)
    api.ReleaseProgram(program)
    assert api.GetProgramInfo(program, c.PROGRAM_KERNEL_NAMES) == b"add\0"
    api.ReleaseKernel(kernel)
    with fails(c.INVALID_PROGRAM):
        api.RetainProgram(program)


def test_a_binary_carries_its_options_and_headers_and_still_needs_building(api, tmp_path):
    write(tmp_path, {"answer.h": "#define ANSWER (40 + MORE)"})
    binary = binary_of(api, api.program('#include "answer.h"' + STORE, f"-DMORE=2 -I{tmp_path}"))
    (tmp_path / "answer.h").unlink()
    program = load(api, binary)
    with fails(c.INVALID_PROGRAM_EXECUTABLE):
        api.CreateKernel(program, "k")
    api.BuildProgram(program, [], None, None, None)
    assert api.result(program) == 42
    assert (binary_of(api, program) == binary).all()

    for damaged in (binary[:-1], binary[:3], np.append(binary[:-1], np.uint8(1))):
        with fails(c.INVALID_BINARY):
            load(api, damaged)


def test_a_binary_that_version_0_1_stored_still_builds(api):
    stored = (
        b'Outboard program 1\n\xa2\xd4P \x93\x91\x93\xc4>#include "0~/a.h"\n'
        b"kernel void k(global int *a) { *a = A + B; }"
        b"\xa5-DB=2\x81\xa60~/a.h\xc4\x0c#define A 40\xa5build\xa0"
    )
    program = load(api, np.frombuffer(stored, np.uint8))
    api.BuildProgram(program, [], None, None, None)
    assert (api.result(program), binary_of(api, program).tobytes()) == (42, stored)


def test_programs_link_through_a_library_and_given_headers_come_first(api, tmp_path):
    write(tmp_path, {"seven.h": "#define SEVEN 0"})
    name = ctypes.create_string_buffer(b"seven.h")
    part = api.source('#include "seven.h"\nint seven(void) { return SEVEN; }')
    headers = [api.source("#define SEVEN 7")], words(ctypes.addressof(name))
    api.CompileProgram(part, [], f"-I {tmp_path}", *headers, None, None)
    library = api.LinkProgram(api.context, [], "-create-library", [part], None, None)
    main = api.source("int seven(void);" + STORE)
    api.CompileProgram(main, [], "-DANSWER=seven()", [], None, None, None)
    parts = [main, load(api, binary_of(api, library))]
    assert api.result(api.LinkProgram(api.context, [], None, parts, None, None)) == 7

    with pytest.raises(CLError, match="CL_LINK_PROGRAM_FAILURE") as caught:
        api.LinkProgram(api.context, [], None, [main], None, None)
    failed = caught.value.handle
    assert api.number("ProgramBuild", failed, api.device, c.PROGRAM_BUILD_STATUS) == c.BUILD_ERROR


def test_includes_mean_the_clients_files(api, tmp_path, monkeypatch):
    files = {
        "with space/a.h": '\ufeff#include "../up/same.h"\r\n#include "same.h"\r\n',
        "with space/same.h": "#pragma once\nenum { BESIDE = 1 };",
        "up/same.h": 'enum { ABOVE = 20 };\n#include "../with space/same.h"',
        "absolute.h": "enum { ABSOLUTE = 300 };",
        "here/working.h": "enum { WORKING = 4000 };",
        "here/chosen.h": "enum { CHOSEN = 50000 };",
        "here/passed.h": "#error the other one",
        "far/pasted.h": "enum { PASTED = 600000 };",
    }
    write(tmp_path, files)
    monkeypatch.chdir(tmp_path / "here")
    source = f"""
        #include <a.h>
        #  include "{tmp_path}/absolute.h" // a comment
        #include "working.h"
        #if 0
        #include "missing.h"
        #define CHOICE "passed.h"
        #else
        #define CHOICE "chosen.h"
        #endif
        #include CHOICE
        #define QUOTE(x) #x
        #define PATH(x) QUOTE(x)
        #include PATH(FOLDER/pasted.h)
        #define ANSWER BESIDE + ABOVE + ABSOLUTE + WORKING + CHOSEN + PASTED
    """
    options = f'-I "{tmp_path}/with space" -D FOLDER={tmp_path}/far'
    assert api.result(api.program(source + STORE, options)) == 654321


@pytest.mark.parametrize(
    "directive",
    [
        '#include \\\n  "seven.h"',
        '#inc\\\r\nlude "sev\\\r\nen.h"',
        "# /* a\n b */ include /* c */ <seven.h> // d",
        '/* a\n b */ #include "seven.h"',
        '%:include "seven.h"',
        "#define Q(x) #x\n#define NAME(a, b) Q(a##b.h)\n#include NAME(sev, en)",
        "#define Q(x) #x\n#define NAME(a) Q(a##en.h)\n"
        "#if __has_include(NAME(sev))\n#define SEVEN 7\n#endif",
        '#define NAME "FOLDER/seven.h"\n#if __has_include(NAME)\n#define SEVEN 7\n#endif',
        '??=include ??/\n"seven.h"',
        '#define NAME \\\n "seven.h" /* a */\n#include \\\n NAME',
        '#if __has_include( \\\n"seven.h")\n#define SEVEN 7\n#endif',
        '#define HAS(x) __has_include(x)\n#if HAS("seven.h")\n#define SEVEN 7\n#endif',
    ],
)
def test_an_include_is_found_however_it_is_spelled(api, tmp_path, directive):
    write(tmp_path, {"seven.h": "#define SEVEN 7"})
    directive = directive.replace("FOLDER", str(tmp_path))
    source = f"{directive}\nenum {{ ANSWER = 100 * SEVEN + __LINE__ }};{STORE}"
    lines = directive.count("\n") + 2
    assert api.result(api.program(source, f"-I {tmp_path}")) == 700 + lines


def test_only_included_files_travel(tmp_path):
    write(tmp_path, {"used.h": '#include "used.h"', "unused.h": "secret"})
    unit = sources.gather(b'#include "used.h"', f'-DA="x -Iy" -I{tmp_path} -DB=unused.h', {})
    assert unit.options == '-DA="x -Iy" -DB=unused.h'
    assert len(unit.headers) == 1


def test_scanning_is_not_upset_by_comments_and_answers_has_include(tmp_path):
    write(tmp_path, {"a b.h": ""})
    source = b"/* 0 */ " * 200 + b'x\n#if __has_include("a b.h")\n#define H "a b.h"\n#include H'
    unit = sources.gather(source, f"-I {tmp_path}", {})
    assert b'__has_include("0~/a_b.h")' in unit.source
    assert unit.headers == {"0~/a_b.h": b"", "a b.h": b'#include "0~/a_b.h"\n'}


def test_a_header_past_the_limit_fails_the_build(api, tmp_path):
    with (tmp_path / "huge.h").open("wb") as file:
        file.truncate(100 * SOURCE_BYTES)
    program = api.source(f'#include "{tmp_path}/huge.h"')
    with fails(c.BUILD_PROGRAM_FAILURE):
        api.BuildProgram(program, [], None, None, None)
    assert b"limited to" in api.GetProgramBuildInfo(program, api.device, c.PROGRAM_BUILD_LOG)
