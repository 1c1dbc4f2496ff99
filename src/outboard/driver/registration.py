"""Makes loaders find the driver: for one command, or for the whole machine.

A registration is a folder with a link to the shim and a manifest beside it, which tells the shim
where Outboard's Python is. An `.icd` file names the link.
"""

import os
import shutil
import sys
import zlib
from importlib.util import find_spec
from pathlib import Path

import _cffi_backend

from outboard.config import paths, system

_MANIFEST_FORMAT = "2"
_ICD = "outboard.icd"
_LINK = "liboutboard.so"
_LOADER_NAMES = ("libOpenCL.so", "libOpenCL.so.1")


def environment() -> dict[str, str]:
    """The whole environment for a command that is to see Outboard and no other platform."""
    variables = dict(os.environ)
    for name in system.LOADER_VARIABLES:
        # Inside another `outboard run`, the originals have been put aside already.
        variables.setdefault(f"OUTBOARD_{name}", variables.pop(name, ""))
    variables["OUTBOARD_PYTHON"] = sys.executable
    registered = str(folder())
    variables["OCL_ICD_VENDORS"] = registered + os.sep  # CUDA's loader appends names with no slash.
    if not _has_loader():
        searched = (registered, variables.get("LD_LIBRARY_PATH"))
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, searched))
    return variables


def folder() -> Path:
    """This installation's registration, made on first use.

    It is a vendors folder that lists Outboard alone. On a library path, it stands in for a loader.
    """
    library = shim()
    facts = [_MANIFEST_FORMAT, sys.version, str(library), str(library.stat().st_mtime_ns)]
    identity = os.fsencode("\0".join([*facts, *_python()]))
    registered = paths.cache().absolute() / "registrations" / f"{zlib.crc32(identity):08x}"
    if not _is_whole(registered):
        _register(registered, registered / _ICD)
    return registered


def install(vendors: Path | None = None) -> Path:
    """Lists Outboard beside the machine's other platforms. Returns the `.icd` file."""
    vendors = (vendors or _vendors()).absolute()
    _register(vendors / "outboard", vendors / _ICD)
    return vendors / _ICD


def uninstall(vendors: Path | None = None) -> Path | None:
    """Returns the `.icd` file that was removed, if there was one."""
    vendors = vendors or _vendors()
    if not (vendors / _ICD).exists():
        return None
    (vendors / _ICD).unlink()
    shutil.rmtree(vendors / "outboard", ignore_errors=True)
    return vendors / _ICD


def shim() -> Path:
    spec = find_spec("outboard.driver.shim.library")
    if spec is None or spec.origin is None:
        raise FileNotFoundError("the driver's shim has not been compiled. Install Outboard again.")
    return Path(spec.origin)


def _register(registered: Path, icd: Path) -> None:
    from find_libpython import find_libpython  # type: ignore[import-untyped, unused-ignore]

    registered.mkdir(parents=True, exist_ok=True)
    registered.chmod(0o755)
    head = os.fsencode(f"{_MANIFEST_FORMAT}\0{find_libpython() or ''}\0")
    _put(registered / "manifest", head + _tail())
    # Android's linker tells a library only its real path, and the manifest must lie beside that.
    _put(registered / _LINK, shim().read_bytes() if system.ANDROID else shim())
    for name in _LOADER_NAMES:
        _put(registered / name, Path(_LINK))
    _put(icd, _listing(registered))


def _listing(registered: Path) -> bytes:
    return os.fsencode(f"{registered / _LINK}\n")


def _is_whole(registered: Path) -> bool:
    """A crash, a full disk or a cleaner of caches may have damaged any part."""
    expected = [_MANIFEST_FORMAT.encode(), _tail()]
    try:
        return (
            (registered / _ICD).read_bytes() == _listing(registered)
            and (registered / "manifest").read_bytes().split(b"\0", 2)[::2] == expected
            and all(
                (registered / name).stat().st_size == shim().stat().st_size
                for name in _LOADER_NAMES
            )
        )
    except OSError:
        return False


def _tail() -> bytes:
    """The manifest, but for its format and Python's library, which is slow to find."""
    return os.fsencode("".join(f"{field}\0" for field in _python()))


def _put(path: Path, content: bytes | Path) -> None:
    """A file or a link, all at once: a program may be loading the driver at this moment."""
    draft = path.with_name(f".{os.urandom(8).hex()}")
    if isinstance(content, Path):
        draft.symlink_to(content)
    else:
        draft.write_bytes(content)
        draft.chmod(0o644)
    draft.replace(path)


def _python() -> list[str]:
    """Its executable, its home, its version, and the folders of Outboard and what that needs."""
    packages = [str(Path(__file__).parents[2]), str(Path(_cffi_backend.__file__).parent)]
    packages += [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    return [
        sys.executable,
        os.pathsep.join([sys.base_prefix, sys.base_exec_prefix]),
        f"{sys.version_info.major}.{sys.version_info.minor}",
        os.pathsep.join(dict.fromkeys(packages)),
    ]


def _vendors() -> Path:
    """The folder that the machine's loader reads."""
    named = os.environ.get("OUTBOARD_OCL_ICD_VENDORS", os.environ.get("OCL_ICD_VENDORS", ""))
    if os.path.isdir(named):
        return Path(named)
    return Path(system.VENDORS)


def _has_loader() -> bool:
    try:
        _cffi_backend.load_library(_LOADER_NAMES[-1], os.RTLD_LAZY)
    except OSError:
        return False
    return True
