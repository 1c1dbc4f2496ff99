"""Confining a server's worker with Landlock.

A client's kernel is native code on a CPU device, and its `#include` reads files. So the worker
gives up all that Python and the drivers do not need, before it meets the client.
"""

import ctypes
import glob
import os
import resource
import struct
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from outboard.config.system import ANDROID
from outboard.worker import icd_scan, renames, seccomp

# These system calls have the same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3, _CAP_DAC_OVERRIDE = 0x20080522, 1 << 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1, 2, 4, 8
_MAKE_DEVICE, _REFER, _TRUNCATE, _IOCTL = 1 << 6 | 1 << 11, 1 << 13, 1 << 14, 1 << 15
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL
_READ = _EXECUTE | _READ_FILE | _READ_FOLDER
_USE = _READ_FILE | _READ_FOLDER | _WRITE_FILE | _TRUNCATE | _IOCTL

# How many rights of each kind to give up, if the kernel knows them: files, network, scopes.
_RIGHTS = (17, 4, 2)

_READABLE = (
    # Libraries, and the linker that PoCL runs.
    *("/lib*", "/bin", "/usr/lib*", "/usr/bin", "/usr/local/lib*", "/etc/ld.so.cache"),
    *("/usr/share/pocl", "/usr/share/clc", "/usr/share/libdrm", "/usr/include/clc"),
    *("/usr/local/nvidia", "/usr/local/cuda*", "/opt/rocm*", "/opt/amdgpu*", "/opt/intel"),
    # What drivers ask about the hardware.
    *("/etc/OpenCL", "/sys", "/proc/driver", "/proc/cpuinfo", "/proc/meminfo", "/proc/stat"),
    *("/proc/devices", "/proc/modules", "/proc/filesystems", "/proc/sys/vm", "/dev/*random"),
)
_USABLE = (
    *("/dev/null", "/dev/zero", "/dev/nvidia*", "/dev/dri/renderD*", "/dev/kfd", "/dev/dxg"),
    *("/dev/mali*", "/dev/kgsl*", "/dev/nvmap", "/dev/nvhost*"),
    "/proc/self",  # CUDA names its threads there.
)
_FOLDER_VARIABLES = {
    "HOME": "",
    "TMPDIR": "tmp",
    "XDG_CACHE_HOME": "cache",
    "POCL_CACHE_DIR": "cache/pocl",
    "CUDA_CACHE_PATH": "cache/cuda",
    "NEO_CACHE_DIR": "cache/intel",
}

_libc = ctypes.CDLL(None, use_errno=True)


def available() -> bool:
    """Whether this kernel has Landlock, and has it switched on."""
    return version() > 0


def version() -> int:
    """Landlock's. From 6 on it bounds signals too."""
    if ANDROID:
        return 0  # It ends a process that makes a system call it does not know.
    return max(0, int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)))


def enter(folder: Path, drivers: list[str]) -> None:
    """Keep this process's files in `folder` and, where there is Landlock, keep it from all others.

    Landlock binds only the calling thread and those that it starts later.
    """
    folder = folder.absolute()
    for variable, name in _FOLDER_VARIABLES.items():
        (folder / name).mkdir(mode=0o700, parents=True, exist_ok=True)
        os.environ[variable] = str(folder / name)
    os.chdir(folder)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _check(_libc.prctl(_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    if os.geteuid() == 0:
        _drop_capabilities()
    if not available():
        return
    if len(os.listdir("/proc/self/task")) > 1:
        raise OSError("a thread was started before confinement")

    handled = [_known_rights(kind) for kind in range(len(_RIGHTS))]
    ruleset = _check(_create_ruleset(handled))
    for path, rights in _rules(folder, drivers):
        if os.path.exists(path):
            rights &= handled[0] if os.path.isdir(path) else handled[0] & _FILE_RIGHTS
            _allow(ruleset, path, rights)
    _check(_libc.syscall(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)
    _check(seccomp.forbid_connections(_libc))
    if not handled[0] & _REFER:
        renames.emulate(_libc)


def has_cache() -> bool:
    """After `enter` and a build: whether the driver keeps what it has compiled."""
    caches = Path(os.environ.get("XDG_CACHE_HOME", os.devnull))
    return any(caches.glob("*/*"))


def _rules(folder: Path, drivers: list[str]) -> Iterator[tuple[str | Path, int]]:
    yield folder, ~_MAKE_DEVICE
    yield "/dev/dri", _READ_FOLDER  # libdrm lists it before it opens a node.
    for patterns, rights in ((_READABLE, _READ), (_USABLE, _USE)):
        yield from ((path, rights) for pattern in patterns for path in glob.glob(pattern))
    packages = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    python = [sysconfig.get_path("stdlib"), f"{sys.base_prefix}/lib", icd_scan.PACKAGE, *packages]
    yield from ((path, _READ) for path in python)
    yield sys.executable, _READ  # These two let it start an analyst.
    yield os.path.dirname(icd_scan.PACKAGE), _READ_FOLDER
    vendors = icd_scan.original("OCL_ICD_VENDORS")
    if os.path.isdir(vendors):
        yield from ((path, _READ) for path in Path(vendors).glob("*.icd"))
        yield vendors, _READ_FOLDER
    else:
        yield vendors, _READ
    searched = [folder for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    for driver in drivers:
        for file in [Path(driver)] if os.sep in driver else [Path(f, driver) for f in searched]:
            if os.path.exists(file):
                yield from ((path, _READ) for path in _installation(file.resolve()))


def _installation(driver: Path) -> list[Path]:
    """What a driver outside the system's folders needs: never a folder that may be a home."""
    for folder in driver.parents:
        if folder.name in ("lib", "lib64"):
            tools = ("bin", "libexec", "share/pocl", "etc/OpenCL")
            return [folder, *(folder.parent / name for name in tools)]
    return [driver, *driver.parent.glob("*.so*")]


def _allow(ruleset: int, path: str | Path, rights: int) -> None:
    descriptor = os.open(path, os.O_PATH | os.O_CLOEXEC)
    rule = struct.pack("=Qi", rights, descriptor)
    _check(_libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0))
    # A rule names an inode, and /proc makes new ones for entries that nobody holds open.
    if not str(path).startswith("/proc/"):
        os.close(descriptor)


def _known_rights(kind: int) -> int:
    """Each version of Landlock adds rights at the top, and refuses a set with one it lacks."""
    for count in range(_RIGHTS[kind], 0, -1):
        handled = [0] * len(_RIGHTS)
        handled[kind] = (1 << count) - 1
        if (ruleset := _create_ruleset(handled)) >= 0:
            os.close(ruleset)
            return handled[kind]
    return 0


def _create_ruleset(handled: list[int]) -> int:
    attributes = struct.pack("=3Q", *handled)
    return int(_libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0))


def _drop_capabilities() -> None:
    """Root keeps only its way past file modes, which Landlock bounds."""
    header = ctypes.create_string_buffer(struct.pack("=Ii", _CAPABILITY_VERSION_3, 0))
    held = (ctypes.c_uint32 * 6)()
    _check(_libc.capget(header, held))
    kept = held[0] & _CAP_DAC_OVERRIDE
    _check(_libc.capset(header, (ctypes.c_uint32 * 6)(kept, kept)))


def _check(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
