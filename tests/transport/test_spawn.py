"""A started process is a stranger to the program that started it."""

import json
import os
import sys

import pytest

from outboard.transport import spawn

WITNESS = """
import json, os
from outboard.protocol.frames import Frame
from outboard.transport import spawn

def main(arguments):
    files = sorted(int(file) for file in os.listdir("/proc/self/fd"))[:-1]
    spawn.inherited_memory()[:2] = b"hi"
    facts = [arguments, files, os.getppid(), os.getpgid(0), dict(os.environ)]
    spawn.inherited_channel().send(Frame(json.dumps(facts).encode()))
"""


@pytest.mark.parametrize("as_on_termux", [False, True])
def test_it_shares_only_its_channel_and_memory(tmp_path, monkeypatch, as_on_termux):
    if as_on_termux:
        monkeypatch.delattr(os, "posix_spawn")
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/witness.py").write_text(WITNESS)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path / "site-packages")])
    environment = {
        "PYTHONHOME": "/nowhere",
        "OCL_ICD_VENDORS": "outboard's",
        "OUTBOARD_OCL_ICD_VENDORS": "",
        "OCL_ICD_FILENAMES": "outboard's",
        "OUTBOARD_OCL_ICD_FILENAMES": "the user's",
    }
    file, memory = spawn.shared_memory()
    os.set_inheritable(file, True)  # As a C program's files are.
    channel = spawn.start("witness", "a b", "$HOME", memory=file, environment=environment)
    (frame,) = channel.receive(wait=True)
    arguments, files, parent, group, variables = json.loads(frame.body)
    assert (arguments, files, memory[:2]) == (["a b", "$HOME"], [0, 1, 2, 3, 4], b"hi")
    assert parent != os.getpid()
    assert group != os.getpgid(0)
    assert (variables["OUTBOARD_INSIDE"], variables["OCL_ICD_FILENAMES"]) == ("1", "the user's")
    assert "OCL_ICD_VENDORS" not in variables
    with pytest.raises(PermissionError):
        os.ftruncate(file, 0)
    os.close(file)
    channel.close()
