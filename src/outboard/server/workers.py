"""Where sessions get their workers: confined processes on this machine, some kept warm."""

import contextlib
import os
import re
import select
import shutil
import signal
import threading
from collections import OrderedDict
from pathlib import Path
from typing import Protocol

from outboard.config import limits, paths
from outboard.config.say import UserError
from outboard.protocol.arena import Arena
from outboard.protocol.frames import Frame
from outboard.protocol.messages import Description, Lost, Ready, decode_replies
from outboard.transport import spawn
from outboard.transport.channel import Channel
from outboard.worker import reclaiming

_SHARED_BYTES = limits.GIB
_PASSED_ON = re.compile(
    r"PATH|LANG|LD_LIBRARY_PATH|OUTBOARD_OCL_ICD_\w+|OCL_ICD_\w+|OPENCL_VENDOR_PATH|\w+_VISIBLE_DEVICES"
    r"|GPU_DEVICE_ORDINAL|(POCL|RUSTICL|CL_CONFIG|HSA|ZE|CUDA|NVIDIA)_\w+"
)


class Worker(Protocol):
    """What a session needs of a worker, wherever that runs."""

    channel: Channel
    arena: Arena
    early: list[Frame]
    """Frames that were taken from the channel before the session began."""

    def memory(self) -> int:
        """Bytes of this machine's memory that it holds."""

    def answer_about_memory(self, freed: bool) -> None:
        """Tell a worker that has asked for memory whether any was freed."""

    def stop(self) -> str:
        """End it and all that it started. Returns how it ended, if it had: 'by SIGSEGV', say."""


class WorkerSource(Protocol):
    """Where a tenant gets its workers, by its token's folder."""

    def take(self, folder: Path, device: int) -> Worker: ...
    def warm(self, folder: Path) -> None: ...
    def dismiss(self, folder: Path) -> None: ...


def worker_folder(folder: Path) -> Path:
    """The part of a token's folder that its workers can write in."""
    return folder / "worker"


def create_device_nodes(device: str) -> None:
    """Run the driver once, unconfined and with no client, if it has yet to make its nodes.

    After a boot NVIDIA's driver makes them with a setuid helper, which no confined worker can run.
    """
    if shutil.which("nvidia-modprobe") and not os.path.exists("/dev/nvidia-uvm"):
        worker = LocalWorker(device, [])
        with contextlib.suppress(UserError):  # A confined worker will say what is wrong.
            worker.describe()
        worker.stop()


class LocalWorker:
    def __init__(self, device: str, options: list[str]) -> None:
        arguments = list(options)
        if device:
            arguments += ["--device", device]
        # Whatever else the operator's environment holds may be a secret.
        environment = {name: os.environ[name] for name in filter(_PASSED_ON.fullmatch, os.environ)}
        file, memory = spawn.shared_memory(_SHARED_BYTES)
        try:
            self.pid, self.channel = spawn.start_child(
                "outboard.worker.main", *arguments, memory=file, environment=environment
            )
        finally:
            os.close(file)
        self.arena = Arena(memory)
        self.early: list[Frame] = []
        self._ending: str | None = None

    def describe(self) -> Description:
        """Wait until it is ready. Its first words stay in `early`."""
        patience = limits.WORKER_START_SECONDS
        with contextlib.suppress(EOFError):
            while not self.early and select.select([self.channel], [], [], patience)[0]:
                self.early += self.channel.receive()
        match decode_replies(self.early[0].body) if self.early else []:
            case [Ready(description), *_]:
                return description
            case [Lost(reason), *_]:
                raise UserError(reason)
        raise UserError(f"a worker ended {self.stop()} as it started. Run `outboard doctor`.")

    def alive(self) -> bool:
        return os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    def memory(self) -> int:
        try:
            status = Path(f"/proc/{self.pid}/status").read_bytes()
        except OSError:
            return 0
        sizes = re.findall(rb"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", status, re.MULTILINE)
        return sum(map(int, sizes)) * limits.KIB

    def answer_about_memory(self, freed: bool) -> None:
        if self._ending is None:
            os.kill(self.pid, reclaiming.FREED if freed else reclaiming.NONE_FREED)

    def stop(self) -> str:
        if self._ending is None:
            os.killpg(self.pid, signal.SIGKILL)  # Until it is waited for, its number is safe.
            code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            names = {-number: f"by {number.name}" for number in signal.Signals}
            self._ending = names.get(code, f"with status {code}")
            self.channel.close()
        return self._ending


class Workers:
    """Hands out workers by their token's folder. A spare is already confined to one."""

    def __init__(self, device: str, memory: int, *options: str) -> None:
        self._device = device
        self._options = ["--memory", str(memory), *options]
        self._lock = threading.Lock()
        self._spares: OrderedDict[Path, LocalWorker] = OrderedDict()

    def describe(self, folder: Path) -> Description:
        """Try the device, with a worker that then stays as a spare."""
        self.warm(folder)
        return self._spares[folder].describe()

    def take(self, folder: Path) -> Worker:
        with self._lock:
            spare = self._spares.pop(folder, None)
        if spare and spare.alive():
            return spare
        if spare:
            spare.stop()
        return self._start(folder)

    def warm(self, folder: Path) -> None:
        with self._lock:
            if folder not in self._spares:
                self._spares[folder] = self._start(folder)
            self._spares.move_to_end(folder)
            if len(self._spares) > limits.SPARE_WORKERS:
                self._spares.popitem(last=False)[1].stop()

    def dismiss(self, folder: Path) -> None:
        with self._lock:
            if spare := self._spares.pop(folder, None):
                spare.stop()

    def close(self) -> None:
        for folder in list(self._spares):
            self.dismiss(folder)

    def _start(self, folder: Path) -> LocalWorker:
        writable = paths.make_private(worker_folder(folder))
        return LocalWorker(self._device, ["--confine", str(writable), *self._options])
