"""The same C against desktop OpenCL, and against nano and a real server."""

import time

import pytest

from examples.drone import fly
from outboard.cl import constants as c
from outboard.protocol.nano import Kind
from tests.nano.conftest import LOST, emulated


@pytest.mark.parametrize(("flight", "frames"), [(None, 2), ("calls.c", 2)])
def test_rv32_firmware_gets_native_results(build, native, wire, flight, frames):
    assert emulated(build("firmware", flight, frames=frames), wire) == native(flight, frames)


def test_the_drone_finds_the_pad_and_closes_in(native):
    first, *_, last = native(None, 6)
    assert abs(first["x"] - (162 + 105)) <= 2 and abs(first["y"] - (122 - 68)) <= 2
    assert abs(last["x"] - 162) + abs(last["y"] - 122) < 40


@pytest.mark.parametrize(("buffer", "compress"), [(16, 1), (1020, 1), (100, 0)])
def test_each_call_acts_as_on_the_desktop(build, hosted, native, deck, buffer, compress):
    program = build("sanitized", "calls.c")
    lines = hosted(program, deck, frames=35, buffer=buffer, compress=compress)
    assert lines == native("calls.c", 35)
    assert max(map(len, deck.down)) <= buffer


def test_a_frame_takes_one_round_trip_and_the_coder_shrinks_it(build, hosted, native, deck):
    def traffic(frames):
        assert hosted(build("sanitized"), deck, frames=frames) == native(None, frames)
        while deck.firmware:
            time.sleep(0.01)
        # The server speaks only to answer a flush.
        flushes = [packet for packet in deck.up if packet[0] == Kind.FLUSH]
        return len(flushes), sum(map(len, deck.up))

    (few, little), (many, much) = traffic(2), traffic(6)
    assert many - few == 4
    assert (much - little) / 4 < 324 * 244 / 1.6


def test_a_stall_of_three_seconds_loses_nothing(build, hosted, native, deck):
    lines = hosted(
        build("sanitized"), deck, lambda: deck.mishaps.update({30: deck.stall(3)}), frames=2
    )
    assert lines == native(None, 2)


@pytest.mark.parametrize("mishap", ["drop", "hang_up"])
def test_a_broken_link_is_one_error_and_a_fresh_start(build, hosted, native, deck, mishap):
    def upset():
        deck.mishaps[30] = getattr(deck, mishap)

    assert hosted(build("sanitized"), deck, upset, frames=2) == [LOST, *native(None, 2)]


@pytest.mark.parametrize("damage", [{"up": 20_000}, {"down": 60}])
def test_a_damaged_byte_is_never_taken_for_data(build, hosted, native, wire, damage):
    settings = {"frames": 2, "serial": 1, "timeout": 3000}
    lines = hosted(build("sanitized"), wire, lambda: wire.flip_at.update(damage), **settings)
    assert LOST in lines
    assert [line for line in lines if line != LOST] == native(None, 2)


def test_with_no_server_each_call_gives_up(build):
    with fly.hosted(build("sanitized"), "", status=1, timeout=50) as (_, lines):
        assert list(lines) == [LOST] * 3


def test_a_fault_on_the_server_ends_the_session_with_its_code(build, hosted, deck):
    stale = c.INVALID_MEM_OBJECT
    assert [tuple(line.values()) for line in hosted(build("sanitized", "mishaps.c"), deck)] == [
        (stale, c.INVALID_WORK_GROUP_SIZE, c.INVALID_WORK_GROUP_SIZE, -1),
        (stale, c.OUT_OF_RESOURCES, c.OUT_OF_RESOURCES, -1),
        (stale, 0, 0, 42),
    ]


def test_a_nano_session_is_confined(build, hosted, deck, tmp_path):
    (tmp_path / "secret.h").write_text("kernel void k() {}")
    (tmp_path / "peek.c").write_text(f"""#include "drone.h"
        int fly(cl_uchar *log, int frames) {{
            const char *source = "#include \\"{tmp_path}/secret.h\\"";
            cl_device_id device;
            (void)log, (void)frames, clGetDeviceIDs(0, CL_DEVICE_TYPE_ALL, 1, &device, 0);
            cl_context context = clCreateContext(0, 1, &device, 0, 0, 0);
            cl_program program = clCreateProgramWithSource(context, 1, &source, 0, 0);
            print("build=", clBuildProgram(program, 0, 0, 0, 0, 0));
            return 0;
        }}\n""")
    program = fly.make("posix", tmp_path, flight=tmp_path / "peek.c")
    assert hosted(program, deck) == [{"build": c.BUILD_PROGRAM_FAILURE}]
