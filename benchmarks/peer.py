"""PoCL-Remote, as installed under some prefix, behind the same shaped links as Outboard."""

import socket
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

import psutil

from benchmarks.harness import Command, Rig, Run
from emulator.relay import ShapedLink
from outboard.config.address import Address

_DAEMON_PORT, _LINK_PORT = 10900, 10910


def check_isolated() -> None:
    """Its daemon listens on every address, and lets anyone run code."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit(
            "PoCL-Remote's daemon must not see a network. Run this as\n"
            "  unshare -rn sh -c 'ip link set lo up && python -m benchmarks.links ...'"
        )


def run(
    prefix: Path, rig: Rig, command: Command, link: str, env: Mapping[str, str], limit: float
) -> Run:
    """With a daemon of its own. Each of its two connections gets a whole link to itself."""
    check_isolated()
    variables = {
        "OCL_ICD_VENDORS": str(prefix / "etc/OpenCL/vendors/pocl.icd"),
        "POCL_DEVICES": "remote",
        "POCL_REMOTE0_PARAMETERS": f"127.0.0.1:{_LINK_PORT}/0",
    }
    start = [str(prefix / "bin/pocld"), "-a", "127.0.0.1", "-p", str(_DAEMON_PORT)]
    with (
        subprocess.Popen(start, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as daemon,
        ShapedLink(Address("127.0.0.1", _DAEMON_PORT), link, _LINK_PORT),
        ShapedLink(Address("127.0.0.1", _DAEMON_PORT + 1), link, _LINK_PORT + 1),
    ):
        try:
            while daemon.poll() is None and not psutil.Process(daemon.pid).net_connections():
                time.sleep(0.02)
            time.sleep(0.2)
            return rig.run(command, env={**env, **variables}, limit=limit)
        finally:
            daemon.kill()
