"""Pointing pyopencl's loader at the machine's own drivers. This comes before importing pyopencl."""

import ctypes
import os
from importlib.util import find_spec

from outboard.config.say import UserError
from outboard.config.system import LOADER_VARIABLES
from outboard.worker import icd_scan

ADVICE = "Run `outboard doctor`."
NO_DRIVER = (
    "this machine has no OpenCL driver. Install your GPU's, or `pocl-opencl-icd`, "
    "or run `pip install '.[cpu]'` in Outboard's folder."
)


class NoDevice(UserError):
    """No device will serve."""


def prepare(device: str | None) -> None:
    """Undo `outboard run`, and add the `cpu` extra's driver or the one that `device` names."""
    if find_spec("pyopencl") is None:
        raise NoDevice("pyopencl is not installed. Run `pip install pyopencl`.")
    found = icd_scan.libraries(device)
    named = device is not None and icd_scan.is_path(device)
    if not found:
        raise NoDevice(f"there is no file {device}. Check the path." if named else NO_DRIVER)

    vendors, filenames = icd_scan.original_vendors(), icd_scan.original("OCL_ICD_FILENAMES")
    if named or not icd_scan.registered():
        vendors, filenames = (found[0] if _open(found[0]) else vendors), ""
    elif extra := icd_scan.cpu_extra():
        filenames = f"{filenames}:{extra}".lstrip(":")
    for variable, value in zip(LOADER_VARIABLES, (vendors, filenames), strict=True):
        os.environ[f"OUTBOARD_{variable}"] = icd_scan.original(variable)
        if value:
            os.environ[variable] = value
        else:
            os.environ.pop(variable, None)
    os.environ["OUTBOARD_INSIDE"] = "1"
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # numpy would start a thread for each core.


def _open(path: str) -> bool:
    """Whether a library is a driver for the loader. A vendor's libOpenCL.so replaces the loader."""
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        raise NoDevice(f"{path} does not load: {error}") from None
    if hasattr(library, "clGetExtensionFunctionAddress"):
        library.clGetExtensionFunctionAddress.restype = ctypes.c_void_p
        if library.clGetExtensionFunctionAddress(b"clIcdGetPlatformIDsKHR"):
            return True
    if not hasattr(library, "clGetPlatformIDs"):
        raise NoDevice(f"{path} is not an OpenCL driver. Name a driver or a libOpenCL.so.")
    # Global symbols come ahead of those in the loader that pyopencl is linked with.
    ctypes.CDLL(path, mode=ctypes.RTLD_GLOBAL)
    return False
