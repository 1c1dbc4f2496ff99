"""Starting Outboard's own processes: couriers, workers and the analyst.

Each runs `module.main(arguments)` in a fresh, isolated Python, with its channel as file 3 and its
shared memory, if it has any, as file 4. It exits when the channel closes.
"""

from __future__ import annotations

import ctypes
import fcntl
import mmap
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable, Mapping, Sequence

from outboard.config.limits import GIB
from outboard.config.system import LOADER_VARIABLES, SHELL
from outboard.transport.files import aside, socket_aside
from outboard.transport.starter import STARTER

TYPE_CHECKING = False  # `driver.prespawn` cannot wait for `typing`, nor for what channels import.
if TYPE_CHECKING:
    from typing import Any, TypeVar

    from outboard.transport.channel import Channel

    Mapped = TypeVar("Mapped", bound=Any)

CHANNEL_FILE = 3
MEMORY_FILE = 4

# Linux's own numbers: a Python that was built against an old C library, as conda's is, lacks them.
_libc = ctypes.CDLL(None, use_errno=True)
_CLOSE_ON_EXEC, _ALLOW_SEALING = 1, 2
_ADD_SEALS, _SEAL_SHRINK, _SEAL_GROW = 1033, 2, 4
_NO_CORE_DUMP = 16

_ADDRESS_SPACE = 128 * GIB if sys.maxsize > 1 << 32 else GIB
AHEAD = "-"
"""In place of its arguments: the process only loads itself, until `instruct` gives it them."""

python = sys.executable
"""The one that Outboard is installed in."""


def memory_file() -> int:
    """An empty file that has no name, and is kept in memory."""
    file: int = _libc.memfd_create(b"outboard", _CLOSE_ON_EXEC | _ALLOW_SEALING)
    if file < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return file


def shared_memory(size: int = _ADDRESS_SPACE) -> tuple[int, mmap.mmap]:
    """A file and its mapping. Only pages that are touched take memory."""
    return shared_memory_as(mmap.mmap, size)


def shared_memory_as(
    mapping: Callable[[int, int], Mapped], size: int = _ADDRESS_SPACE
) -> tuple[int, Mapped]:
    for limit, share in ((resource.RLIMIT_AS, 4), (resource.RLIMIT_FSIZE, 1)):
        allowed, _ = resource.getrlimit(limit)
        if allowed != resource.RLIM_INFINITY:
            size = min(size, max(allowed // share, 1))
    file = aside(memory_file())
    while True:
        os.ftruncate(file, size)
        try:
            memory = mapping(file, size)
            break
        except OSError:  # Small boards and emulators have less address space to give.
            if size <= GIB:
                raise
            size //= 2
    memory.madvise(_NO_CORE_DUMP)
    # A peer that could shrink the file could crash this process at its next access.
    fcntl.fcntl(file, _ADD_SEALS, _SEAL_SHRINK | _SEAL_GROW)
    return file, memory


def start(
    module: str,
    *arguments: str,
    memory: int | None = None,
    environment: Mapping[str, str] | None = None,
) -> Channel:
    """Start a process that the program's own `wait` and Ctrl-C will never see."""
    return channel_over(_detached(module, arguments, memory, environment))


def start_ahead(module: str, *, memory: int) -> socket.socket:
    return _detached(module, (AHEAD,), memory, None)


def fork(module: str, *arguments: str, memory: int) -> socket.socket:
    """As `start`, from a process that has no threads and has loaded the module already."""
    ours, files = _connect(memory)
    if not os.fork():
        try:
            os.setpgid(0, 0)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for file in _silenced():
                os.dup2(os.open(os.devnull, os.O_RDWR), file)
            for to, file in enumerate(files, CHANNEL_FILE):
                os.dup2(file, to)
            inside = _inside(os.environ)
            os.environ.clear()
            os.environ.update(inside)
            sys.argv = ["-c", module, str(MEMORY_FILE + 1), _folders(), *arguments]
            exec(STARTER, {})
        finally:
            os._exit(1)
    for file in files:
        os.close(file)
    return ours


def instruct(connection: socket.socket, arguments: Sequence[str]) -> Channel:
    channel = channel_over(connection)
    words = b"".join(os.fsencode(word) + b"\0" for word in arguments)
    channel.unsent += len(words).to_bytes(4, "little") + words
    channel.flush()
    return channel


def instructions(program: object) -> list[str]:
    """In a process started ahead: import what its `AHEAD` names, then wait for its arguments."""
    for name in getattr(program, "AHEAD", ()):
        __import__(name)
    with socket.socket(fileno=os.dup(CHANNEL_FILE)) as connection:
        if not (length := connection.recv(4, socket.MSG_WAITALL)):
            sys.exit()
        count = int.from_bytes(length, "little")
        words = connection.recv(count, socket.MSG_WAITALL) if count else b""
    return os.fsdecode(words).split("\0")[:-1]


def channel_over(connection: socket.socket) -> Channel:
    from outboard.transport.channel import Channel

    return Channel(connection)


def _detached(
    module: str,
    arguments: tuple[str, ...],
    memory: int | None,
    environment: Mapping[str, str] | None,
) -> socket.socket:
    shell = [SHELL, "-c", '"$@" &', "outboard"]
    pid, connection = _spawn(shell, module, arguments, memory, environment)
    try:  # noqa: SIM105
        os.waitpid(pid, 0)
    except ChildProcessError:
        pass  # The program ignores SIGCHLD, or reaped the shell itself.
    return connection


def start_child(
    module: str,
    *arguments: str,
    memory: int | None = None,
    environment: Mapping[str, str] | None = None,
) -> tuple[int, Channel]:
    """Start a process that leads its own group, and that the caller will wait for."""
    pid, connection = _spawn([], module, arguments, memory, environment)
    return pid, channel_over(connection)


def inherited_channel() -> Channel:
    """In a started process: the channel to whoever started it."""
    os.set_inheritable(CHANNEL_FILE, False)
    return channel_over(socket.socket(fileno=CHANNEL_FILE))


def inherited_memory() -> mmap.mmap:
    """In a started process: the memory that it was given."""
    os.set_inheritable(MEMORY_FILE, False)
    memory = mmap.mmap(MEMORY_FILE, 0)
    memory.madvise(_NO_CORE_DUMP)
    return memory


def _spawn(
    launcher: list[str],
    module: str,
    arguments: tuple[str, ...],
    memory: int | None,
    environment: Mapping[str, str] | None,
) -> tuple[int, socket.socket]:
    ours, files = _connect(memory)
    starter = [os.environ.get("OUTBOARD_PYTHON") or python, "-I", "-c", STARTER]
    first_stray = str(CHANNEL_FILE + len(files))
    command = [*launcher, *starter, module, first_stray, _folders(), *arguments]
    try:
        run = _run_directly if hasattr(os, "posix_spawn") else _run_through_shell
        inside = _inside(os.environ if environment is None else environment)
        return run(command, inside, files, _silenced()), ours
    finally:
        for file in files:
            os.close(file)


def _connect(memory: int | None) -> tuple[socket.socket, list[int]]:
    """This end of a channel, and the new process's files."""
    ours, theirs = socket.socketpair()
    with theirs:
        ours = socket_aside(ours)
        given = [theirs.fileno()] if memory is None else [theirs.fileno(), memory]
        # Copies above the numbers that they will take, so that one move cannot undo another.
        return ours, [fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, MEMORY_FILE + 1) for file in given]


def _silenced() -> tuple[int, ...]:
    return (0, 1) if os.environ.get("OUTBOARD_DEBUG") else (0, 1, 2)


def _run_directly(
    command: list[str], environment: dict[str, str], files: list[int], silenced: Sequence[int]
) -> int:
    return os.posix_spawn(
        command[0],
        command,
        environment,
        file_actions=[
            *((os.POSIX_SPAWN_OPEN, file, os.devnull, os.O_RDWR, 0) for file in silenced),
            *((os.POSIX_SPAWN_DUP2, file, to) for to, file in enumerate(files, CHANNEL_FILE)),
        ],
        # Not a session of its own: Linux would schedule that apart, deaf to `nice`.
        setpgroup=0,
        setsigmask=(),
    )


def _run_through_shell(
    command: list[str], environment: dict[str, str], files: list[int], silenced: Sequence[int]
) -> int:
    """Termux's Python lacks `posix_spawn`, and `subprocess` can place only the standard files."""
    import subprocess

    moves = [f"{CHANNEL_FILE + index}<&{index}" for index in range(len(files))]
    moves += [f"{file}<>{os.devnull}" for file in silenced]
    script = [SHELL, "-c", f'exec "$@" {" ".join(moves)}', "outboard", *command]
    process = subprocess.Popen(
        script, stdin=files[0], stdout=files[-1], env=environment, process_group=0
    )
    process.returncode = 0  # Waiting for it is the caller's business.
    return process.pid


def _folders() -> str:
    """Where Outboard and its packages are, in case the caller's environment is not their own."""
    source = os.path.abspath(os.path.join(__file__, "..", "..", ".."))
    installed = [folder for folder in sys.path if str(folder).endswith("-packages")]
    return os.pathsep.join(map(str, [source, *installed]))


def _inside(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment with the OpenCL loader's variables as they were before `outboard run`."""
    inside = {**environment, "OUTBOARD_INSIDE": "1"}
    for name in LOADER_VARIABLES:
        original = inside.pop(f"OUTBOARD_{name}", None)
        if original:
            inside[name] = original
        elif original is not None:
            inside.pop(name, None)
    return inside
