"""Servers on kernels and with drivers that this machine lacks, each stood in for."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from outboard.config.quotas import Quotas
from outboard.server import tokens
from outboard.server.actor import Options, SessionActor
from outboard.worker import confine
from tests.conftest import OUTBOARD, environment
from tests.machines import Network, until

pytestmark = pytest.mark.skipif(not confine.available(), reason="this kernel has no Landlock")

# A ruleset with only the first version's rights is enforced as that version enforced it.
UNDER_THE_FIRST_LANDLOCK = """
import os, sys, pathlib
from outboard.worker import confine, loader, icd_scan, renames
folder, outside, emulated = sys.argv[1:]
confine._RIGHTS = (13, 0, 0)
if not emulated:
    renames.emulate = lambda libc: None
confine.enter(pathlib.Path(folder), icd_scan.libraries(None))
loader.prepare(None)
from outboard.worker import drivers
drivers.choose(None)
print("ran")
pathlib.Path(mine := f"{folder}/mine").touch()
for source, target in ((mine, f"{outside}/planted"), (f"{outside}/secret", f"{folder}/tmp/got")):
    try:
        os.rename(source, target)
    except OSError:
        print("refused")
"""


def test_pocl_works_confined_under_landlocks_first_version(tmp_path):
    (tmp_path / "secret").write_text("secret")

    def run(name, emulated):
        command = [sys.executable, "-c", UNDER_THE_FIRST_LANDLOCK, tmp_path / name, tmp_path]
        return subprocess.run([*command, emulated], capture_output=True, text=True).stdout.split()

    assert run("control", "") == []
    assert run("worker", "yes") == ["ran", "refused", "refused"]
    assert not (tmp_path / "planted").exists()
    assert not any(b"secret" in each.read_bytes() for each in tmp_path.glob("worker/tmp/*"))


# PoCL, behind the first steps of Mesa's driver and of NVIDIA's.
PARTICULAR_DRIVER = """
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
__attribute__((constructor)) static void start(void) {
    int may_use_setuid = !prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0);
    if (!opendir("/dev/dri") || open("/dev/dri/renderD128", O_RDWR) < 0) abort();
    if (open("/dev/nvidia-uvm", O_RDWR | (may_use_setuid ? O_CREAT : 0), 0666) < 0) abort();
}
"""

AFTER_A_BOOT = """
set -e
mount -t tmpfs none "$0"
for name in null urandom; do touch "$0/$name"; mount --bind "/dev/$name" "$0/$name"; done
mkdir "$0/dri"; touch "$0/dri/renderD128"
mount --rbind "$0" /dev
exec "$@"
"""


def test_a_driver_can_list_dev_dri_and_make_its_nodes_after_a_boot(tmp_path):
    for name in ("dev", "bin", "driver"):
        (tmp_path / name).mkdir()
    (tmp_path / "bin/nvidia-modprobe").touch(0o755)
    driver = tmp_path / "driver/libparticular.so"
    build = ["cc", "-shared", "-fPIC", "-o", driver, "-xc", "-", "-Wl,--no-as-needed"]
    subprocess.run([*build, "-l:libpocl.so.2"], input=PARTICULAR_DRIVER, text=True, check=True)
    env = environment(tmp_path / "home", PATH=f"{tmp_path}/bin:{os.environ['PATH']}")
    command = ["sh", "-c", AFTER_A_BOOT, tmp_path / "dev", *OUTBOARD, "serve", "--device", driver]
    with Network() as network, (log := tmp_path / "log").open("w") as errors:
        server = network.add("10.77.0.1").start(command, env=env, stderr=errors)
        until(lambda: log.read_text() or server.poll() is not None)
        assert "outboard: serving" in log.read_text()


def test_an_actors_worker_sees_only_the_amd_gpu_that_ray_gave_it(home, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | {"HIP_VISIBLE_DEVICES": "3"})
    actor, children = SessionActor(), Path("/proc/thread-self/children")
    before = set(children.read_text().split())
    actor.open("127.0.0.1", tokens.issue("default"), b"", b"", Options("", False, Quotas()))
    try:
        actor.describe()
        (worker,) = set(children.read_text().split()) - before
        assert "GPU_DEVICE_ORDINAL=3" in Path(f"/proc/{worker}/environ").read_text().split("\0")
    finally:
        actor._tenant.close(revoked=False)
        actor._listener.close()
