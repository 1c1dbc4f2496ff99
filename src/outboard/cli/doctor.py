"""`outboard doctor`: try each part that Outboard stands on, and say how to mend what fails."""

import argparse
import ctypes
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, suppress
from importlib.util import find_spec
from typing import Literal, NamedTuple

from find_libpython import find_libpython  # type: ignore[import-untyped, unused-ignore]

from outboard.cli import devices
from outboard.config import settings
from outboard.config.say import UserError
from outboard.driver import registration
from outboard.protocol.messages import Lost, Ready
from outboard.server.devices import Devices
from outboard.transport.probe import first_word
from outboard.worker import confine, icd_scan, loader

_PATIENCE_SECONDS = 60
_MEND = "Update or remove that driver, and check that you may use its files in /dev."
_NAME_THE_PLATFORM = """
import ctypes
from outboard.cl.constants import PLATFORM_NAME
loader, platform = ctypes.CDLL("libOpenCL.so.1"), ctypes.c_void_p()
name = ctypes.create_string_buffer(99)
if loader.clGetPlatformIDs(1, ctypes.byref(platform), None) == 0:
    loader.clGetPlatformInfo(platform, PLATFORM_NAME, ctypes.c_size_t(len(name)), name, None)
print(name.value.decode())
"""
_MAKE_A_CONTEXT = """
import ctypes
from outboard.cl.constants import DEVICE_TYPE_ALL
loader, status = ctypes.CDLL("libOpenCL.so.1"), ctypes.c_int()
every = ctypes.c_uint64(DEVICE_TYPE_ALL)
loader.clCreateContextFromType(None, every, None, None, ctypes.byref(status))
raise SystemExit(bool(status.value))
"""


class Finding(NamedTuple):
    verdict: Literal["ok", "note", "FAULT"]
    subject: str
    words: str


configure = devices.configure


def run(arguments: argparse.Namespace) -> int:
    chosen = settings.load(servers=arguments.server)
    findings = []
    local = (_drivers(chosen.device), _running(chosen.device), _serving(chosen.device))
    for check in (_loader(), _libpython(), *local, _servers(chosen), _extras()):
        for finding in check:
            findings.append(finding)
            print("{:6} {:10} {}".format(*finding), flush=True)
    if not any(f.verdict == "ok" and f.subject in ("run", "serve", "server") for f in findings):
        print("There is no device to run on. Mend a driver or a server above.")
        return 1
    return int(any(finding.verdict == "FAULT" for finding in findings))


def _loader() -> Iterator[Finding]:
    try:
        environment = registration.environment()
    except OSError as error:
        yield Finding("FAULT", "loader", str(error))
        return
    command = [sys.executable, "-c", _NAME_THE_PLATFORM]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if "Outboard" not in result.stdout:
        cause = (result.stderr.strip().splitlines() or ["it lists no such platform"])[-1]
        advice = "Install `ocl-icd-libopencl1`, or take a vendor's libOpenCL off LD_LIBRARY_PATH."
        yield Finding("FAULT", "loader", f"libOpenCL.so.1 misses Outboard ({cause}). {advice}")
    else:
        yield Finding("ok", "loader", "programs under `outboard run` find Outboard")


def _libpython() -> Iterator[Finding]:
    library = find_libpython()
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    with suppress(OSError):
        # A static Python's own executable is sometimes found, and cannot be loaded.
        if library and ".so" in os.path.basename(library) and ctypes.CDLL(library):
            yield Finding("ok", "libpython", library)
            return
    advice = f"Install `libpython{version}`, or use a Python built with --enable-shared."
    yield Finding("note", "libpython", f"missing, so C programs' calls cost more. {advice}")


def _drivers(device: str) -> Iterator[Finding]:
    libraries = icd_scan.libraries()
    if not libraries and not device:
        yield Finding("note", "driver", f"{loader.NO_DRIVER} A client can do without one.")
    names = dict.fromkeys(filter(None, [device, *libraries]))
    words = {name: first_word(name, _PATIENCE_SECONDS) for name in names}
    working = any(isinstance(word, Ready) for word in words.values())
    for name, word in words.items():
        match word:
            case Ready(description):
                yield Finding("ok", "driver", f"{name}: {devices.summary(description)}")
            case Lost(reason) if working and name != device:
                reason = reason.replace(loader.ADVICE, "Another driver works, so it is not needed.")
                yield Finding("note", "driver", reason if name in reason else f"{name}: {reason}")
            case Lost(reason):
                yield Finding("FAULT", "driver", f"{name}: {_mended(reason)}")
            case None:
                fault = f"{name}: it crashed or hung as it started. {_MEND}"
                yield Finding("FAULT", "driver", fault)


def _running(device: str) -> Iterator[Finding]:
    """Drivers that work one by one may not work together, so do as `outboard run` does."""
    if not icd_scan.libraries(device):
        return
    # With nothing remembered, a context waits until the local device has passed its trial.
    with tempfile.TemporaryDirectory() as cache:
        flags = ["--policy", "local", "--", sys.executable, "-c", _MAKE_A_CONTEXT]
        try:
            subprocess.run(
                [sys.executable, "-m", "outboard", "run", *flags],
                env=os.environ
                | {"OUTBOARD_CACHE": cache, "OUTBOARD_WARM": "0"}
                | {"OUTBOARD_REPORT": "", "OUTBOARD_TRACE": ""},
                capture_output=True,
                text=True,
                timeout=_PATIENCE_SECONDS,
                check=True,
            )
        except subprocess.TimeoutExpired:
            yield Finding("FAULT", "run", f"the local device hung as it started. {_MEND}")
        except subprocess.CalledProcessError as error:
            cause = (error.stderr.strip().splitlines() or ["the program found no device."])[-1]
            yield Finding("FAULT", "run", _mended(cause.removeprefix("outboard: ")))
        else:
            yield Finding("ok", "run", "programs under `outboard run` can use the local device")


def _serving(device: str) -> Iterator[Finding]:
    """A server's workers are confined, and get only part of the environment."""
    if not icd_scan.libraries(device):
        return
    with closing(Devices(device)) as served:
        try:
            found = ", ".join(map(devices.summary, served.start([]).values()))
        except UserError as error:
            yield Finding("FAULT", "serve", _mended(str(error)))
        else:
            yield Finding("ok", "serve", f"`outboard serve` would offer {found}")


def _mended(reason: str) -> str:
    return reason.replace(loader.ADVICE, _MEND)


def _servers(chosen: settings.Settings) -> Iterator[Finding]:
    probes = devices.probe_all(chosen)
    if not probes:
        yield Finding("note", "server", "none is paired. Run `outboard pair HOST` to add one.")
    for address, outcome in probes.items():
        words = devices.describe_probe(address, outcome)
        yield Finding("FAULT" if isinstance(outcome, UserError) else "ok", "server", words)


def _extras() -> Iterator[Finding]:
    if find_spec("clang") and find_spec("islpy"):
        yield Finding("ok", "splitting", "libclang and islpy are installed")
    else:
        yield Finding("note", "splitting", "libclang or islpy is missing, so servers read kernels")
    if confine.available():
        yield Finding("ok", "Landlock", "a server here would confine its workers")
    else:
        yield Finding("note", "Landlock", "absent, so a server here cannot confine its workers.")
