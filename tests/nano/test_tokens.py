"""The challenge that admits firmware."""

import ctypes
import hmac
import random
import subprocess

import pytest

from examples.drone import fly
from outboard.cl import constants as c
from outboard.protocol import nano
from outboard.protocol.nano import Kind, Verdict
from tests.conftest import OUTBOARD, environment, serving
from tests.nano.conftest import LOST, Speaker
from tests.nano.links import Deck

REFUSED = {"error": c.INVALID_OPERATION}

RFC_4231 = [
    (b"\x0b" * 20, b"Hi There", "b0344c61d8db38535ca8afceaf0bf12b881dc200c9833da726e9376c2e32cff7"),
    (
        b"Jefe",
        b"what do ya want for nothing?",
        "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
    ),
    (
        b"\xaa" * 20,
        b"\xdd" * 50,
        "773ea91e36800e46854db8ebd09181a72959098b3ef8c122d9635514ced565fe",
    ),
    (
        bytes(range(1, 26)),
        b"\xcd" * 50,
        "82558a389a443c0ea4cc819899f2083a85f0faa3e578f8077a2e3ff46729665b",
    ),
    (b"\x0c" * 20, b"Test With Truncation", "a3b6167473100ee06e0c796c2955552b"),
    (
        b"\xaa" * 131,
        b"Test Using Larger Than Block-Size Key - Hash Key First",
        "60e431591ee0b67f0d8a26aacbf5b77f8e0bc6213728c5140546040f0ee37f54",
    ),
    (
        b"\xaa" * 131,
        b"This is a test using a larger than block-size key and a larger than block-size data. "
        b"The key needs to be hashed before being used by the HMAC algorithm.",
        "9b09ffa71b942fcb27635fbcd5b0e944bfdc63644f0713938a7f51535c3a35e2",
    ),
]


def test_its_hmac_gives_the_published_results_and_pythons_at_every_length(tmp_path):
    root = fly.HERE.parents[1] / "nano"
    build = ["cc", "-shared", "-fPIC", f"-I{root}/include", "-o", tmp_path / "nano.so"]
    subprocess.run([*build, *root.glob("src/*.c")], check=True)
    function = ctypes.CDLL(tmp_path / "nano.so").nano_hmac
    function.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2 + [ctypes.c_char_p]

    def ours(key, text):
        result = ctypes.create_string_buffer(32)
        function(key, len(key), text, len(text), result)
        return result.raw

    for key, text, expected in RFC_4231:
        assert ours(key, text).hex().startswith(expected)
    rng = random.Random(0)
    for size in range(200):
        key, text = rng.randbytes(size), rng.randbytes(199 - size)
        assert ours(key, text) == hmac.digest(key, text, "sha256")


def test_a_wrong_token_is_refused_and_the_right_one_never_crosses(
    build, hosted, native, deck, nano_server
):
    token = nano_server.token
    for wrong, cause in (("", "no token"), (token[:-1], "wrong or revoked")):
        assert hosted(build("sanitized"), deck, token=wrong, status=1) == [REFUSED] * 3
        assert {packet[0] for packet in deck.up} == {Kind.HELLO, Kind.PROOF}
        assert cause in (nano_server.home / "serve.log").read_text()
    assert hosted(build("sanitized"), deck, frames=1) == native(None, 1)
    assert token[-20:].encode() not in b"".join(deck.up + deck.down)


def test_a_proof_admits_one_session_and_nothing_runs_without_one(deck, nano_server):
    with Speaker(deck) as firmware:
        challenge = firmware.hello()
        assert firmware.hello() == challenge
        assert firmware.exchange(Kind.FLUSH)[0] == Kind.RESET
        proof = nano.proof(nano_server.token, challenge)
        assert firmware.prove(proof) == firmware.prove(proof) == Verdict.ADMITTED
        assert firmware.exchange(Kind.FLUSH)[0] == Kind.DATA
        assert firmware.prove(proof) == Verdict.STALE
        assert firmware.hello() != challenge
        assert firmware.prove(proof) == Verdict.REFUSED
        assert firmware.exchange(Kind.FLUSH)[0] == Kind.RESET


def test_revoking_a_token_ends_its_session(build, deck, nano_server):
    def outboard_token(*words):
        command = [*OUTBOARD, "token", "lost-drone", *words]
        return subprocess.check_output(command, env=environment(nano_server.home), text=True)

    token = outboard_token().strip()
    with fly.hosted(build("sanitized"), token, status=1, frames=10**6) as (port, lines):
        deck.plug(port)
        assert next(lines)["frame"] == 0
        outboard_token("--revoke")
        assert [line for line in lines if "error" in line] == [LOST, REFUSED, REFUSED]


def test_an_operator_can_do_without_tokens(tmp_path):
    with (
        Deck() as deck,
        serving(tmp_path, "--cpx", deck.address, "--no-link-token"),
        Speaker(deck) as firmware,
    ):
        assert firmware.prove(nano.proof("", firmware.hello())) == Verdict.ADMITTED


@pytest.mark.parametrize("version", [1, 3])
def test_firmware_of_another_version_is_told_the_servers(deck, version):
    with Speaker(deck) as firmware:
        assert firmware.hello(version) == bytes([nano.VERSION])
