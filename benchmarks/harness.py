"""What every benchmark needs: a server of its own, shaped links to it, timed runs and tables."""

import argparse
import contextlib
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import psutil

from emulator.profiles import Profile
from emulator.relay import ShapedLink, Traffic
from outboard.config.address import Address

OUTBOARD = [sys.executable, "-m", "outboard"]
ROOT = Path(__file__).parents[1]

_BUSY = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)

Command = Sequence[str | int | Path]


class Run(NamedTuple):
    seconds: float
    """From starting the command, `outboard run` included, until it has exited."""
    status: int | None
    """None if it passed its time limit."""
    output: str
    errors: str
    traffic: Traffic | None = None

    def checked(self) -> "Run":
        if self.status != 0:
            ending = "passed its time limit" if self.status is None else f"exited {self.status}"
            raise RuntimeError(f"a program {ending}:\n{self.output[-2000:]}{self.errors[-2000:]}")
        return self

    def figures(self) -> dict[str, float]:
        """From lines of output of the form `name: number`."""
        lines = re.findall(r"^(.+): (-?[\d.]+(?:e[-+]?\d+)?)$", self.output, re.MULTILINE)
        return {name: float(number) for name, number in lines}


def timed(command: Command, env: Mapping[str, str], limit: float, cwd: Path | None = None) -> Run:
    words = [str(word) for word in command]
    # Files, since a pipe would stay open for as long as any helper process lingered.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        process = subprocess.Popen(
            words,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            process_group=0,
        )
        try:
            status = process.wait() if _ends(process.pid, limit) else None
            seconds = time.perf_counter() - began
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        output.seek(0)
        errors.seek(0)
        printed, complained = (file.read().decode(errors="replace") for file in (output, errors))
        return Run(seconds, status, printed, complained)


def _ends(pid: int, limit: float) -> bool:
    """`Popen.wait` with a time limit polls, up to 50 ms late."""
    handle = os.pidfd_open(pid)
    try:
        return bool(select.select([handle], [], [], limit)[0])
    finally:
        os.close(handle)


class Rig:
    """A client and a server on this machine, with their state in `folder` or a temporary one.

    The server starts on first use. `serve` holds its further arguments, such as `--device`, and
    `prefix` words that go before its command, such as `taskset -c 1`.
    """

    def __init__(
        self,
        serve: Command = (),
        prefix: Command = (),
        server_env: Mapping[str, str] = {},
        folder: Path | None = None,
    ) -> None:
        self._stack = contextlib.ExitStack()
        self.folder = Path(folder or self._stack.enter_context(tempfile.TemporaryDirectory()))
        self.folder.mkdir(parents=True, exist_ok=True)
        self._compiled: set[Path] = set()
        self._log = self.folder / f"serve.{os.getpid()}.log"
        self._serve = [*prefix, *OUTBOARD, "serve", "--listen", "127.0.0.1:0", *serve]
        self._server_env = self._environment("server") | dict(server_env)

    def __enter__(self) -> Self:
        # Being told to end must stop the server too.
        before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        self._stack.callback(signal.signal, signal.SIGTERM, before)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @cached_property
    def token(self) -> str:
        return timed([*OUTBOARD, "token"], self._server_env, 60).checked().output.strip()

    @cached_property
    def server(self) -> subprocess.Popen[bytes]:
        _ = self.token  # A server keeps a worker warm for a token that it finds at its start.
        with self._log.open("w") as log:
            words = [str(word) for word in self._serve]
            server = subprocess.Popen(words, env=self._server_env, stderr=log)
        self._stack.callback(server.wait)
        self._stack.callback(server.terminate)
        return server

    @cached_property
    def address(self) -> Address:
        while self.server.poll() is None:
            if ready := re.search(r"serving .* on (\S+:\d+)", self._log.read_text()):
                return Address.parse(ready[1])
            time.sleep(0.02)
        raise RuntimeError(f"the server did not start: {self._log.read_text()}")

    @cached_property
    def link(self) -> ShapedLink:
        return self._stack.enter_context(ShapedLink(self.address))

    def restart(self, env: Mapping[str, str] = {}) -> None:
        """Kill the server, and start another at its address, with these further variables."""
        self._server_env |= env
        self._serve += ["--listen", str(self.address)]
        self.server.kill()
        self.server.wait()
        del self.server, self.address
        _ = self.address

    def client(
        self, command: Command, policy: str | None, *, linked: bool, flags: Command = ()
    ) -> tuple[list[str], dict[str, str]]:
        """The words and the environment that run a command under a policy."""
        variables = self._environment("client")
        if policy and policy != "local":
            flags = ["--server", str(self.link.address if linked else self.address), *flags]
            variables["OUTBOARD_TOKEN"] = self.token
        if policy:
            command = [*OUTBOARD, "run", "--policy", policy, *flags, "--", *command]
        return [str(word) for word in command], variables

    def run(
        self,
        command: Command,
        policy: str | None = None,
        link: Profile | str | None = None,
        *,
        flags: Command = (),
        env: Mapping[str, str] = {},
        limit: float = 600,
    ) -> Run:
        """Natively if there is no policy, and straight over loopback if there is no link."""
        command, variables = self.client(command, policy, linked=bool(link), flags=flags)
        variables |= env
        if not link:
            return timed(command, variables, limit, self.folder)
        self.link.shape(link)
        before = self.link.traffic()
        run = timed(command, variables, limit, self.folder)
        return run._replace(traffic=self.link.since(before))

    def measure(
        self, command: Command, policy: str | None = None, link: str | None = None, **options: Any
    ) -> Run:
        """A run that must succeed, begun with the server at rest."""
        if policy not in (None, "local") or "server" in vars(self):
            self.settle()
        return self.run(command, policy, link, **options).checked()

    def settle(self) -> None:
        """Wait until the server has its next spare worker, which it starts as a session ends."""
        _ = self.address
        calm, deadline = 0, time.monotonic() + 30  # Another client may keep it busy.
        while calm < 8 and time.monotonic() < deadline:
            time.sleep(0.01)
            try:
                processes = self.processes()
                in_session = any(each.raddr for each in processes[0].net_connections("tcp"))
                busy = in_session or any(each.status() in _BUSY for each in processes)
            except psutil.NoSuchProcess:
                busy = True
            calm = 0 if busy else calm + 1

    def processes(self) -> list[psutil.Process]:
        """The server, then its workers."""
        server = psutil.Process(self.server.pid)
        return [server, *server.children(recursive=True)]

    def forget(self) -> None:
        """Empty the content cache and the client's caches. The server's compiler keeps its own."""
        self.forget_content()
        (self.folder / "client/cache/costs.msgpack").unlink(missing_ok=True)
        for name in ("builds", "summaries"):
            shutil.rmtree(self.folder / "client/cache" / name, ignore_errors=True)

    def forget_content(self) -> None:
        """Make the next run send its bytes again."""
        self.settle()
        for entry in self.folder.glob("server/cache/tokens/*/content/*"):
            entry.unlink()
        shutil.rmtree(self.folder / "client/cache/sent", ignore_errors=True)

    def compile(self, source: Path, *flags: str) -> Path:
        program = self.folder / source.stem
        if source not in self._compiled:
            self._compiled.add(source)
            command = ["cc", "-O2", "-DCL_TARGET_OPENCL_VERSION=300", "-o", str(program)]
            subprocess.run([*command, source, *flags, "-lOpenCL", "-lm", "-pthread"], check=True)
        return program

    def _environment(self, side: str) -> dict[str, str]:
        clean = {name: value for name, value in os.environ.items() if "OUTBOARD_" not in name}
        # Each program starts cold, and leaves nothing running to disturb the next.
        chosen = {"OUTBOARD_WARM": "0"}
        chosen |= {name: os.environ.get(name, "") for name in ("OUTBOARD_FRONT", "OUTBOARD_HOST")}
        return clean | chosen | {"OUTBOARD_HOME": str(self.folder / side)}


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    for cells in chain([head, ["---"] * len(head)], rows):
        print("|", " | ".join(map(_cell, cells)), "|", flush=True)
    print()


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:#.3g}".rstrip(".")
    return "" if value is None else str(value)


def parser(description: str | None, parts: Collection[str]) -> argparse.ArgumentParser:
    """A command line whose `parts` are those named on it, or all."""

    def part(name: str) -> str:
        if name not in parts:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(parts)}")
        return name

    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    made.add_argument(
        "parts", nargs="*", type=part, default=list(parts), help=f"any of: {', '.join(parts)}"
    )
    return made
