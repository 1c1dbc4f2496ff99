"""The shim as apps have it, with no Python: its build, its imports, sanitizers and bad input."""

import random
import socket
import struct
import subprocess
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outboard.driver.hosting.line import Ended, Line
from outboard.driver.shim import generate
from outboard.protocol.shim import HEAD, PROTOCOL, Order, Own
from tests.driver.hosts import admitted

ROOT = Path(__file__).parents[2]
SHIM = ROOT / "src/outboard/driver/shim"
PROGRAMS = Path(__file__).with_name("programs")

# Each of these is in the libc.so or libdl.so of Android 9, which is API 28.
API_28 = """
    access calloc clock_gettime close connect dladdr dlsym environ fclose fcntl fopen free fstat
    getdelim getegid getentropy getenv geteuid getpgrp getpriority getrlimit getsockopt htonl htons
    ioctl malloc memcpy memset mmap munmap open poll posix_spawn posix_spawn_file_actions_adddup2
    posix_spawn_file_actions_addopen posix_spawn_file_actions_destroy posix_spawn_file_actions_init
    posix_spawnattr_destroy posix_spawnattr_init posix_spawnattr_setflags posix_spawnattr_setsigmask
    pthread_cond_destroy pthread_cond_signal pthread_cond_wait pthread_create pthread_detach
    pthread_getspecific pthread_key_create pthread_mutex_lock pthread_mutex_unlock pthread_once
    pthread_setspecific pthread_sigmask read realloc realpath recv sched_getaffinity sched_yield
    send setsockopt shutdown sigemptyset sigfillset snprintf socket socketpair sscanf stat strcmp
    strcpy strerror strlen strncmp strrchr strspn syslog tcgetpgrp usleep vsnprintf waitpid write
    __cxa_atexit __errno __register_atfork
"""
GLIBCS_NAMES = {"__errno_location": "__errno", "__isoc99_sscanf": "sscanf", "__environ": "environ"}


def test_the_example_builds_with_a_token_and_imports_only_what_android_9_has(run, token, tmp_path):
    options = [f"-DOUTBOARD_HOST={token}", "-DCMAKE_C_FLAGS=-D__ANDROID__ -fno-stack-protector"]
    run(["cmake", "-S", ROOT / "examples/android", "-B", tmp_path, *options], None)
    run(["cmake", "--build", tmp_path], None)
    assert run([tmp_path / "draw"], None).stdout == "276716 pixels are inside\n"

    listing = run(
        ["nm", "-Du", "--without-symbol-versions", tmp_path / "outboard/libOpenCL.so"], None
    )
    symbols = [line.split() for line in listing.stdout.splitlines()]
    imports = {GLIBCS_NAMES.get(name, name) for kind, name in symbols if kind == "U"}
    assert "syslog" in imports and not imports - set(API_28.split())


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shim")
    generated = generate.write(folder)

    def sanitized(sanitizers, program, *more):
        sources = [SHIM / f"{name}.c" for name in ("entry", "forward", "line", "orders", "blake2s")]
        flags = ["-g", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all", "-pthread"]
        flags += ["-DCL_TARGET_OPENCL_VERSION=300", f"-I{SHIM}", f"-I{folder}"]
        command = ["clang", *flags, generated, *sources, PROGRAMS / program, *more]
        subprocess.run([*command, "-o", folder / sanitizers], check=True)
        return folder / sanitizers

    return sanitized


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_it_is_clean_under(run, token, sanitized, sanitizers):
    program = sanitized(sanitizers, "host.c", SHIM / "dial.c")
    for mode in ("threads", "calls_back", "maps"):
        # ThreadSanitizer cannot cope with as random a layout as newer kernels give.
        result = run(["setarch", "-R", program, mode], None, env={"OUTBOARD_HOST": token})
        assert result.stderr == ""


def test_no_order_harms_the_shim(run, sanitized, tmp_path):
    wrapped = "-Wl,--wrap=pthread_create,--wrap=pthread_detach,--wrap=pthread_atfork"
    fuzzer = sanitized("fuzzer,address,undefined", "fuzz.c", wrapped)
    options = ["-seed=1", "-runs=5000", "-close_fd_mask=3", "-detect_leaks=0"]
    run([fuzzer, *options], None, cwd=tmp_path, env={"ASAN_OPTIONS": "detect_leaks=0"})


def framed(body):
    return struct.pack("=q", len(body)) + body


VALUES = st.recursive(
    st.none() | st.integers(-(2**63), 2**64 - 1) | st.binary() | st.text(), st.lists, max_leaves=12
)
CALLS = st.tuples(st.integers(0, 200), st.lists(VALUES, max_size=4), st.integers(0, 2), VALUES)
FRAMES = st.one_of(
    st.binary(),
    st.binary().map(framed),
    st.binary().map(lambda answer: struct.pack("=q", ~len(answer)) + answer),
    st.lists(CALLS, max_size=3).map(msgspec.msgpack.encode).map(framed),
)


@given(st.lists(FRAMES, max_size=6), st.booleans())
@settings(max_examples=200, derandomize=True, deadline=None)
def test_any_bytes_are_calls_or_the_lines_end(frames, asking):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        line = Line(ours)
        theirs.sendall(b"".join(frames))
        theirs.shutdown(socket.SHUT_WR)
        with pytest.raises(Ended):
            while True:
                if asking:
                    assert len(line.ask(b"?", b"", 16)) <= 16
                line.receive()
        assert all(len(call) == 4 for call in line.calls)


def test_calls_of_any_kind_each_get_a_reply(token):
    chance = random.Random(1)

    def argument():
        number = chance.choice([0, 1, 3, 4096, 4104, 0x1000 + chance.randrange(400), 2**64 - 1, -1])
        return chance.choice([number, number, number, None, b"-I.", (), (number, 2)])

    with admitted(token) as connection, connection.makefile("rb") as orders:

        def status(slot, *arguments):
            connection.sendall(framed(msgspec.msgpack.encode([[slot, arguments, 1, None]])))
            while True:
                kind, _, first, second, _, _, size = HEAD.unpack(orders.read(HEAD.size))
                orders.read(size)
                if kind == Order.REPLY:
                    return first
                if kind in (Order.READ, Order.READ_STRING, Order.ALLOCATE, Order.LOAD):
                    answer = bytes(second if kind == Order.READ else 0)
                    connection.sendall(struct.pack("=q", ~len(answer)) + answer)

        assert status(Own.HELLO, PROTOCOL, 4096, None) == 0
        statuses = [
            status(chance.randrange(Own.HELLO), *(argument() for _ in range(chance.randrange(7))))
            for _ in range(3000)
        ]
        assert len(set(statuses)) > 8


def test_a_library_of_another_version_is_told_so(token):
    with admitted(token) as connection:
        hello = [Own.HELLO, [PROTOCOL + 1, 0, None], 1, None]
        connection.sendall(framed(msgspec.msgpack.encode([hello])))
        assert b"Build it again" in connection.makefile("rb").read()
