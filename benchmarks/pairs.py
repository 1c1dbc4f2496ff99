"""A client on one core and a server on the other, for studies of the planner."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.harness import ROOT, Command, Rig, Run
from outboard.worker import icd_scan

POCL = "Portable Computing Language"
_ONE_THREAD = {"POCL_MAX_PTHREAD_COUNT": "1"}


def intel(path: str | None) -> str:
    """The path of Intel's runtime: the one given, or that of the `cpu` extra."""
    if found := path or icd_scan.cpu_extra():
        return str(found)
    sys.exit("This needs Intel's CPU runtime. Install the `cpu` extra, or name it with --intel.")


class Pair(Rig):
    """PoCL on the client. The server has PoCL too, unless `device` names another driver."""

    def __init__(self, folder: Path, device: str = "") -> None:
        self.device = device or POCL
        self._client_core, server_core = sorted(os.sched_getaffinity(0))[:2]
        pinned = ["taskset", "-c", server_core]
        super().__init__(["--device", self.device], pinned, _ONE_THREAD, folder)

    def run(
        self, command: Command, *arguments: Any, env: Mapping[str, str] = {}, **options: Any
    ) -> Run:
        """The program, its courier, its analyst and its local worker all share one core."""
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        variables = _ONE_THREAD | {"PYTHONPATH": path, "OUTBOARD_DEVICE": POCL, **env}
        _ = self.link  # Its relay may use either core.
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {self._client_core})
        try:
            return super().run(command, *arguments, env=variables, **options)
        finally:
            os.sched_setaffinity(0, cores)

    def greet(self) -> None:
        """Do as pairing does. A server that the client has never seen may not join a run."""
        ask = "import pyopencl; pyopencl.get_platforms()[0].get_devices()[0].name"
        self.measure([sys.executable, "-c", ask], "remote", "lan")

    def unlearn(self) -> None:
        (self.folder / "client/cache/costs.msgpack").unlink(missing_ok=True)
