"""The server's side of nano, given what no sound firmware would send."""

import random
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from outboard.config.limits import MESSAGE_BYTES, SOURCE_BYTES
from outboard.protocol import messages as m
from outboard.protocol import nano
from outboard.server.nano_answers import Answerer
from outboard.server.nano_files import Files
from outboard.server.nano_session import NanoSession
from outboard.transport.cpx import CpxFraming
from outboard.transport.serial import SerialFraming
from tests.conftest import OUTBOARD, environment
from tests.nano.conftest import Speaker, message


def session():
    return NanoSession(Answerer(Files(Path(__file__).parent, lambda _: None), 4))


def test_a_coded_write_gives_the_same_bytes_however_it_is_cut():
    rice = bytes([1 << 5 | 16]) + bytes(8) + b"\xaa" * 16  # Each value is 2: a step of 1.
    stream = message(nano.CodedWrite(1, (5, 136))) + rice + b"\0" + b"end"
    for size in (1, 7, len(stream)):
        reader = nano.CommandReader()
        pieces = (stream[at : at + size] for at in range(0, len(stream), size))
        commands = [command for piece in pieces for command in reader.feed(piece)]
        assert commands == [m.Write(1, (5, 136), bytes(range(1, 65)) + b"\x40" * 64 + b"end")]
        assert reader.count == 1


def test_damaged_streams_raise_nothing_but_protocol_errors():
    sound = b"".join(
        [
            message(nano.Source(1, 3)) + b"abc",
            message(nano.Compile(1, b"-I x")),
            message(nano.CodedWrite(2, (0, 128))) + (b"\x30" + bytes(8) + b"\xaa" * 16) * 2,
            message(m.Read(2, (0, 9))),
            message(nano.Load(3, b"fuzz.c")),
            message(nano.Ask(nano.Subject.KERNEL, 1, "k")),
        ]
    )
    rng, accepted = random.Random(0), 0
    for _ in range(3000):
        stream = bytearray(sound)
        stream[rng.randrange(len(stream))] = rng.randrange(256)
        with suppress(m.ProtocolError):
            session().receive(bytes(stream), flush=True)
            accepted += 1
    assert 0 < accepted < 3000


@pytest.mark.parametrize(
    "command", [nano.Source(1, SOURCE_BYTES + 1), m.Read(1, (0, MESSAGE_BYTES + 1))]
)
def test_a_request_past_a_limit_is_refused_at_once(command):
    with pytest.raises(m.ProtocolError, match="past the limit"):
        session().receive(message(command), flush=False)


def test_a_restart_is_heard_behind_an_endless_kernel_and_many_frames(deck, nano_server):
    source, size = b"kernel void k(global volatile int *x) { while (!*x); }", 4 << 20
    stream = b"".join(
        [
            message(nano.Source(1, len(source))) + source,
            message(nano.Compile(1, b"")),
            message(m.Allocate(2, size)),
            message(m.Launch(1, "k", (m.BufferArgument(2, 0, size),), None, (1,), None)),
            message(m.Write(2, (0, size), None)) + bytes(size),
        ]
    )
    with Speaker(deck) as firmware:
        challenge = firmware.hello()
        firmware.prove(nano.proof(nano_server.token, challenge))
        for sequence, at in enumerate(range(0, len(stream), 1000)):
            firmware.send(nano.Kind.DATA, stream[at : at + 1000], sequence)
        assert firmware.hello() != challenge


def test_serial_packets_come_through_noise():
    packets = [bytes(range(256)), b"\xc0\xdb\xdc\xdd\xdb"]
    framing = SerialFraming()
    stream = b"boot log\r\n" * 999 + b"".join(map(framing.pack, packets))
    assert [found for byte in stream for found in framing.feed(bytes([byte]))] == packets


def test_another_service_is_not_taken_for_a_deck():
    with pytest.raises(m.ProtocolError, match="CPX"):
        CpxFraming().feed(b"HTTP/1.1 400 Bad Request")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--programs", "."], "--cpx or --serial"),
        (["--no-link-token"], "--cpx or --serial"),
        (["--cpx", "127.0.0.1:1", "--programs", "absent"], "not a folder"),
        (["--cpx", "not an address"], "not an address"),
    ],
)
def test_a_wrong_option_gets_one_line(tmp_path, options, cause):
    command = [*OUTBOARD, "serve", "--listen", "127.0.0.1:0", *options]
    result = subprocess.run(command, env=environment(tmp_path), capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and cause in line
