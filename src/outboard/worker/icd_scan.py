"""Which OpenCL drivers this machine has, judged from files alone.

A program's own process asks this, so nothing here loads a driver or imports pyopencl.
"""

import os
import sys
from importlib.machinery import PathFinder

from outboard.config import system

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def fingerprint(device: str | None) -> str | None:
    """A string that changes when the drivers do, or None if there can be no local member."""
    found = libraries(device)
    if not found or _pyopencl_folder() is None:
        return None
    # A bare library name has no file to look at, but each upgrade rewrites the linker's cache.
    files = (name if os.sep in name else "/etc/ld.so.cache" for name in found)
    return repr((device, found, [_changed(file) for file in files]))


def libraries(device: str | None = None) -> list[str]:
    """The drivers that a worker would load, as paths or bare library names."""
    if device and is_path(device):
        if os.path.exists(device):
            return [os.path.abspath(device)]
        return [] if os.sep in device else [device]
    extra = cpu_extra()
    return registered() + ([extra] if extra else [])


def is_path(device: str) -> bool:
    """Device names have slashes too, as in `Radeon RX 580/590`."""
    return device.startswith(("/", "./", "../")) or ".so" in os.path.basename(device)


def original(variable: str) -> str:
    """A loader's variable as it was before `outboard run`."""
    return os.environ.get(f"OUTBOARD_{variable}", os.environ.get(variable, ""))


def anchor() -> None:
    """Make a relative OCL_ICD_VENDORS absolute, since workers and programs change their folder."""
    named = os.environ.get("OCL_ICD_VENDORS")
    if named and os.path.exists(named) and not os.path.isfile(os.path.join(system.VENDORS, named)):
        os.environ["OCL_ICD_VENDORS"] = os.path.join(os.getcwd(), named)


def original_vendors() -> str:
    """OCL_ICD_VENDORS, with a library in place of the `.icd` file that names it.

    Given such a file's path and OCL_ICD_FILENAMES as well, pyopencl's loader finds nothing.
    """
    named = original("OCL_ICD_VENDORS")
    if named.endswith(".icd") and not os.path.isdir(named):
        return _named_by(os.path.join(system.VENDORS, named)) or _named_by(named) or named
    return named


def registered() -> list[str]:
    """The drivers that pyopencl's loader would find if Outboard were not there."""
    vendors = original_vendors() or system.VENDORS
    names = original("OCL_ICD_FILENAMES").split(":")
    if os.path.isdir(vendors):
        names += _listed_in(vendors)
        if pyopencl := _pyopencl_folder():
            names += _listed_in(os.path.join(pyopencl, ".libs"))
    elif ".so" in vendors:
        names.append(vendors)
    return [name for name in dict.fromkeys(names) if _is_foreign_driver(name)]


def cpu_extra() -> str | None:
    """The `cpu` extra's driver. Its own `.icd` file holds only a placeholder."""
    path = os.path.join(sys.prefix, "lib", "libintelocl.so")
    return path if os.path.exists(path) else None


def _is_foreign_driver(name: str) -> bool:
    if not name or name.startswith(PACKAGE + os.sep) or "outboard" in os.path.basename(name):
        return False
    return os.sep not in name or os.path.exists(name)


def _listed_in(folder: str) -> list[str]:
    try:
        files = sorted(os.listdir(folder))
    except OSError:
        return []
    icds = (file for file in files if file.endswith(".icd") and not file.startswith("outboard"))
    return [_named_by(os.path.join(folder, file)) for file in icds]


def _named_by(icd: str) -> str:
    try:
        with open(icd, "rb") as file:
            return os.fsdecode(file.readline().strip())
    except OSError:
        return ""


def _pyopencl_folder() -> str | None:
    spec = PathFinder.find_spec("pyopencl")
    return os.path.dirname(spec.origin) if spec and spec.origin else None


def _changed(path: str) -> int:
    return os.stat(path).st_mtime_ns if os.path.exists(path) else 0
