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
import socket
import sys
from collections.abc import Mapping, Sequence

from outboard.config.limits import GIB
from outboard.config.system import LOADER_VARIABLES, SHELL

TYPE_CHECKING = False  # `driver.headstart` cannot wait for `typing`, nor for what channels import.
if TYPE_CHECKING:
    from outboard.transport.channel import Channel

CHANNEL_FILE = 3
MEMORY_FILE = 4

# Linux's own numbers: a Python that was built against an old C library, as conda's is, lacks them.
_libc = ctypes.CDLL(None, use_errno=True)
_CLOSE_ON_EXEC, _ALLOW_SEALING = 1, 2
_ADD_SEALS, _SEAL_SHRINK, _SEAL_GROW = 1033, 2, 4

_ADDRESS_SPACE = 128 * GIB if sys.maxsize > 1 << 32 else GIB
_BOOT = """\
import os, sys
_, module, first_stray, folders, *arguments = sys.argv
os.closerange(int(first_stray), max(map(int, os.listdir("/proc/self/fd"))) + 1)
sys.path += [folder for folder in folders.split(os.pathsep) if folder not in sys.path]
program = __import__(module, fromlist=["main"])
if arguments == ["-"]:
    arguments = __import__("outboard.transport.spawn", fromlist=["_"]).instructions(program)
sys.exit(program.main(arguments))
"""


def memory_file() -> int:
    """An empty file that has no name, and is kept in memory."""
    file: int = _libc.memfd_create(b"outboard", _CLOSE_ON_EXEC | _ALLOW_SEALING)
    if file < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return file


def shared_memory(size: int = _ADDRESS_SPACE) -> tuple[int, mmap.mmap]:
    """A file and its mapping. Only pages that are touched take memory."""
    allowed, _ = resource.getrlimit(resource.RLIMIT_AS)
    if allowed != resource.RLIM_INFINITY:
        size = min(size, allowed // 4)
    file = memory_file()
    while True:
        os.ftruncate(file, size)
        try:
            memory = mmap.mmap(file, size)
            break
        except OSError:  # Small boards and emulators have less address space to give.
            if size <= GIB:
                raise
            size //= 2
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
    return _channel(_detached(module, arguments, memory, environment))


def start_ahead(module: str, *, memory: int) -> socket.socket:
    """As `start`, but the process only loads itself until `instruct` gives it its arguments."""
    return _detached(module, ("-",), memory, None)


def instruct(connection: socket.socket, arguments: Sequence[str]) -> Channel:
    channel = _channel(connection)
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


def _channel(connection: socket.socket) -> Channel:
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
    return pid, _channel(connection)


def inherited_channel() -> Channel:
    """In a started process: the channel to whoever started it."""
    os.set_inheritable(CHANNEL_FILE, False)
    return _channel(socket.socket(fileno=CHANNEL_FILE))


def inherited_memory() -> mmap.mmap:
    """In a started process: the memory that it was given."""
    os.set_inheritable(MEMORY_FILE, False)
    return mmap.mmap(MEMORY_FILE, 0)


def _spawn(
    launcher: list[str],
    module: str,
    arguments: tuple[str, ...],
    memory: int | None,
    environment: Mapping[str, str] | None,
) -> tuple[int, socket.socket]:
    ours, theirs = socket.socketpair()
    with theirs:
        given = [theirs.fileno()] if memory is None else [theirs.fileno(), memory]
        # Copies above the numbers that they will take, so that one move cannot undo another.
        files = [fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, MEMORY_FILE + 1) for file in given]
    silenced = (0, 1) if os.environ.get("OUTBOARD_DEBUG") else (0, 1, 2)
    python = os.environ.get("OUTBOARD_PYTHON") or sys.executable
    first_stray = str(CHANNEL_FILE + len(files))
    command = [*launcher, python, "-I", "-c", _BOOT, module, first_stray, _folders(), *arguments]
    try:
        run = _run_directly if hasattr(os, "posix_spawn") else _run_through_shell
        inside = _inside(os.environ if environment is None else environment)
        return run(command, inside, files, silenced), ours
    finally:
        for file in files:
            os.close(file)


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
