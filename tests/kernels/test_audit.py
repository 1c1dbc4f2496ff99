"""The audit records an unchanged program's launches, and notices a proof that is wrong."""

import subprocess
import sys

from conformance.audit import verdicts
from outboard.kernels import proof

PROGRAM = """
import numpy as np, pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
queue, flags = cl.CommandQueue(context), cl.mem_flags.COPY_HOST_PTR
a, b = (cl.Buffer(context, flags, hostbuf=np.arange(64, dtype=np.int32)) for _ in range(2))
for kernel in cl.Program(context, '''
    kernel void copy(global int *a, global int *b) { a[get_global_id(0)] = b[get_group_id(0)]; }
    kernel void sum(global int *a, global int *b) { atomic_add(a, b[get_global_id(0)]); }
''').build(cache_dir=False).all_kernels():
    for _ in range(3):
        kernel(queue, (64,), (8,), a, b)
queue.finish()
"""


def test_recording_and_checking(tmp_path, pytestconfig, monkeypatch):
    monkeypatch.setenv("OUTBOARD_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(pytestconfig.rootpath)
    audit, folder = [sys.executable, "-m", "conformance.audit"], tmp_path / "small"
    subprocess.run([*audit, "record", folder, "--", sys.executable, "-c", PROGRAM], check=True)
    printed = subprocess.check_output([*audit, "check", folder], text=True)
    assert "| small | 2 | 2 | 2 | 1 | 0 | 6 | 3 | 2 | 1 |" in printed

    monkeypatch.setattr(proof, "conflict", lambda footprint: None)
    found = verdicts.audit(*folder.iterdir())
    assert not found["copy"].differences
    assert "in 2 parts" in found["sum"].differences[0]
