import math
import os
import select
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from outboard.protocol import messages as m
from outboard.worker import confine, icd_scan
from tests.worker.peer import Peer, launch


def test_the_first_word_describes_the_device(worker):
    description = worker.notice.description
    assert description.info["MAX_WORK_GROUP_SIZE"] >= 1
    assert len(description.info["MAX_WORK_ITEM_SIZES"]) == 3
    assert description.formats


def test_with_no_driver_or_no_such_device_it_says_what_to_do(tmp_path):
    for arguments, variables, words in [
        ((), {"OCL_ICD_VENDORS": str(tmp_path)}, "no OpenCL driver"),
        (("--device", "abacus"), {}, "no device matches 'abacus'. This machine has: "),
        (("--device", tmp_path / "libcl.so"), {}, "there is no file"),
    ]:
        if variables and icd_scan.cpu_extra():
            continue
        with Peer(*arguments, **variables) as worker:
            assert worker.notice.cause == "refused"
            assert words in worker.notice.reason


@pytest.mark.parametrize("library", ["libpocl.so.2", "libOpenCL.so.1"])
def test_a_driver_or_a_whole_opencl_library_can_be_named_by_path(library):
    with Peer("--device", next(Path("/usr/lib").glob(f"*/{library}"))) as worker:
        assert worker.read(worker.buffer(4, b"data")) == b"data"


def test_it_leaves_an_endless_kernel_when_the_channel_closes():
    with Peer() as worker:
        built = worker.build("kernel void spin(volatile global int *x) { while (!*x); }")
        worker.send(launch(built, "spin", worker.buffer(4)))
        assert not select.select([worker.channel], [], [], 0.5)[0]
        process = os.pidfd_open(worker.pid)
        worker.channel.close()
        assert select.select([process], [], [], 20)[0]
        os.close(process)


@pytest.mark.skipif(not confine.available(), reason="this kernel has no Landlock")
def test_a_confined_worker_builds_and_runs_but_reads_no_other_files(tmp_path, worker):
    secret = tmp_path / "secret.h"
    secret.write_text("#define SECRET 42")
    source = f'#include "{secret}"\nkernel void k(global int *x) {{ *x = SECRET; }}'
    assert worker.build(source).status == 0
    with Peer("--confine", tmp_path / "token") as confined:
        assert confined.build(source).status != 0
        built = confined.build("#include <secret.h>\nint x = SECRET;", f"-I {tmp_path}")
        assert "secret.h" in built.log and "42" not in built.log
        out = confined.buffer(1)
        confined.run(launch(confined.build("kernel void k(global char *x) { *x = 5; }"), "k", out))
        assert confined.run(m.Read(out.buffer, (0, 1))) == [m.Data(b"\5")]
    assert any(path.is_file() for path in (tmp_path / "token/cache").rglob("*"))


def test_the_fingerprint_follows_the_original_variables(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    monkeypatch.setenv("OUTBOARD_OCL_ICD_VENDORS", str(tmp_path))
    (tmp_path / "outboard.icd").write_text("libshim.so")
    assert icd_scan.fingerprint(None) is None
    driver = tmp_path / "libvendor.so"
    driver.touch()
    (tmp_path / "vendor.icd").write_text(f"{driver}\r\n")
    before = icd_scan.fingerprint(None)
    os.utime(driver, (1, 1))
    assert before and icd_scan.fingerprint(None) not in (None, before)


def test_the_fingerprint_imports_no_pyopencl():
    code = "import sys, outboard.worker.icd_scan as p; p.fingerprint(None); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "outboard.worker.icd_scan" in modules and "pyopencl" not in modules


TRY_EACH = """
for name, attempt in attempts.items():
    try:
        attempt()
        print(name)
    except PermissionError:
        pass
"""

CONFINED = """
import os, pathlib, socket, sys
from outboard.worker import confine
folder, port = pathlib.Path(sys.argv[1]), int(sys.argv[2])
confine.enter(folder / "token", [])
attempts = {
    "own": lambda: open(folder / "token/file", "w"),
    "write": lambda: open(folder / "file", "w"),
    "list": lambda: os.listdir(folder),
    "proc": lambda: open(f"/proc/{os.getppid()}/status"),
    "tcp": lambda: socket.socket().connect(("127.0.0.1", port)),
    "signal": lambda: os.kill(os.getppid(), 0),
}
"""


@pytest.mark.skipif(not confine.available(), reason="this kernel has no Landlock")
def test_confined_native_code_reaches_only_its_own_folder(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [
            sys.executable,
            "-c",
            CONFINED + TRY_EACH,
            tmp_path,
            str(listener.getsockname()[1]),
        ]
        allowed = set(subprocess.check_output(command, text=True).split())
    first_versions = {"own": math.inf, "signal": 6}
    assert allowed == {name for name, first in first_versions.items() if confine.version() < first}


FILTERED = """
import ctypes, socket, sys
from outboard.worker import seccomp
libc = ctypes.CDLL(None)
assert libc.prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
assert seccomp.forbid_connections(libc) == 0
attempts = {
    "tcp": lambda: socket.socket(),
    "udp": lambda: socket.socket(socket.AF_INET6, socket.SOCK_DGRAM),
    "datagram": lambda: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM),
    "datagram_pair": lambda: socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM),
    "named": lambda: socket.socket(socket.AF_UNIX).connect(sys.argv[1]),
    "listener": lambda: socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET),
    "pair": lambda: socket.socketpair(),
}
"""


@pytest.mark.skipif(not confine.available(), reason="this kernel has no Landlock")
def test_whatever_landlock_covers_a_worker_can_reach_no_socket(tmp_path):
    with socket.create_server(path := str(tmp_path / "bus"), family=socket.AF_UNIX):
        allowed = subprocess.check_output(
            [sys.executable, "-c", FILTERED + TRY_EACH, path], text=True
        )
    assert allowed.split() == ["listener", "pair"]
