"""Buffers from the files in `--programs`."""

import os

import numpy as np
import pytest

from outboard.cl import constants as c
from outboard.config.limits import CHUNK_BYTES, MESSAGE_BYTES
from outboard.protocol import messages as m
from outboard.protocol import nano
from outboard.server import identity
from outboard.server.nano_answers import Answerer
from outboard.server.nano_files import Files
from outboard.server.nano_session import NanoSession
from tests.nano.conftest import message


def test_only_a_file_in_the_folder_becomes_a_buffer(build, hosted, deck, programs, tmp_path):
    data = np.random.default_rng(0).integers(256, size=CHUNK_BYTES + 77, dtype="u1")
    (programs / "model").mkdir()
    data.tofile(programs / "model/größe 1.bin")
    (programs / "inner link").symlink_to("model/größe 1.bin")
    (secret := tmp_path / "secret").write_text("secret")
    (programs / "outer link").symlink_to(secret)
    (programs / "outer folder").symlink_to(tmp_path)
    (programs / "loop").symlink_to("loop")
    (programs / ".env").write_text("secret")
    (programs / "empty").touch()
    with (programs / "huge").open("wb") as huge:
        huge.truncate(1 << 32)
    os.mkfifo(programs / "pipe")

    outside = [str(secret), os.path.relpath(secret, programs), "outer link", "outer folder/secret"]
    no_files = ["absent", "", "model", "pipe", "loop", "x" * 5000]
    total = int((data * (np.arange(data.size) % 251 + 1)).sum()) % 2**31
    expected = {
        **dict.fromkeys([*outside, *no_files, ".env"], (c.INVALID_VALUE, 0, 0)),
        **dict.fromkeys(["empty", "huge"], (c.INVALID_BUFFER_SIZE, 0, 0)),
        # Each buffer is overwritten before the next is made from the same file.
        **dict.fromkeys(["./model/größe 1.bin", "inner link"], (0, data.size, total)),
    }
    program = build("sanitized", "files.c")
    program.with_name("names").write_text("".join(f"{name}\n" for name in expected))
    lines = hosted(program, deck)
    assert [tuple(line.values()) for line in lines] == list(expected.values())
    assert sum(map(len, deck.up)) < 6000


def test_the_servers_secrets_cannot_be_named_even_inside_the_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("OUTBOARD_HOME", str(tmp_path))
    identity.fingerprint()
    said = []
    answer, contents = Files(tmp_path, said.append).load(nano.Load(1, b"server/identity.pem"))
    assert (answer.status, contents) == (c.INVALID_VALUE, None)
    assert "secrets" in said[0]


def test_an_include_cannot_follow_a_link_out_either(tmp_path):
    (folder := tmp_path / "programs").mkdir()
    (tmp_path / "outside.h").write_text("out")
    (folder / "inside.h").write_text("in")
    (folder / "link.h").symlink_to(tmp_path / "outside.h")
    said = []
    assert Files(folder, said.append).headers(1 << 20) == {"inside.h": b"in"}
    assert "leads out" in said[0]


def test_a_large_file_is_read_a_chunk_at_a_time_and_must_stay_whole(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(4 * MESSAGE_BYTES)
    session = NanoSession(Answerer(Files(tmp_path, print), 4))
    session.receive(message(nano.Load(1, b"large")), flush=True)
    first = m.Write(1, (0, CHUNK_BYTES), bytes(CHUNK_BYTES))
    assert session.commands() == [m.Allocate(1, 4 * MESSAGE_BYTES), first]
    os.truncate(tmp_path / "large", CHUNK_BYTES + 1)
    with pytest.raises(OSError, match="shrank"):
        session.commands()
