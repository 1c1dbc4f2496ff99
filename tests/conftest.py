"""Real servers, and programs run through the real driver."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

from outboard.config import system

OUTBOARD = [sys.executable, "-m", "outboard"]

# A shell's background job ignores Ctrl-C, and would hand that down to the programs under test.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def reference_driver(tmp_path_factory):
    """PoCL alone, whatever other drivers the machine has, unless the caller has named drivers."""
    vendors = tmp_path_factory.mktemp("vendors")
    for icd in Path(system.VENDORS).glob("pocl*.icd"):
        shutil.copy(icd, vendors)
    with pytest.MonkeyPatch.context() as patch:
        if not any(map(os.environ.get, system.LOADER_VARIABLES)):
            patch.setenv("OCL_ICD_VENDORS", str(vendors))
        yield


class Server(NamedTuple):
    address: str
    token: str
    home: Path
    process: subprocess.Popen


def environment(home, **variables):
    """The test's environment, with none of the user's Outboard state in it."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("OUTBOARD_")}
    # Hundreds of homes must not each leave a warm host behind.
    chosen = {"OUTBOARD_WARM": "0", "OUTBOARD_FRONT": os.environ.get("OUTBOARD_FRONT", "")}
    return clean | chosen | {"OUTBOARD_HOME": str(home)} | variables


@contextmanager
def serving(home, *arguments, listen="127.0.0.1:0", **variables):
    """A real `outboard serve`. Another with the same home has the same certificate and token."""
    env = environment(home, **variables)
    token = subprocess.check_output([*OUTBOARD, "token"], env=env, text=True).strip()
    log = Path(home) / "serve.log"
    with log.open("w") as errors:
        command = [*OUTBOARD, "serve", "--listen", listen, *arguments]
        process = subprocess.Popen(command, env=env, stderr=errors)
    try:
        while not (ready := re.search(r"serving .* on (\S+:\d+)", log.read_text())):
            try:
                process.wait(0.02)
            except subprocess.TimeoutExpired:
                continue
            pytest.fail(f"the server did not start: {log.read_text()}")
        yield Server(ready[1], token, Path(home), process)
    finally:
        process.terminate()
        process.wait(20)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="session")
def client_home(tmp_path_factory):
    return tmp_path_factory.mktemp("client")


@pytest.fixture(scope="session")
def run(request, client_home):
    """Run a command under a policy, or natively if that is None. `address` may name a relay."""

    def run(command, policy="remote", *, address=None, check=True, env=None, **options):
        command = [str(word) for word in command]
        variables = {}
        if policy:
            flags = ["--policy", policy]
            if policy != "local":
                server = request.getfixturevalue("server")
                flags += ["--server", str(address or server.address)]
                variables["OUTBOARD_TOKEN"] = server.token
            command = [*OUTBOARD, "run", *flags, "--", *command]
        options = {"capture_output": True, "text": True, "timeout": 100} | options
        env = environment(client_home, **variables) | (env or {})
        result = subprocess.run(command, env=env, **options)
        assert not (check and result.returncode), f"{result.stdout}\n{result.stderr}"
        return result

    return run


@pytest.fixture(scope="session")
def compile_c(tmp_path_factory):
    """Compile an ordinary OpenCL host program, once."""
    programs = {}

    def compile_c(source, *flags):
        source = Path(source)
        if (source, flags) not in programs:
            program = tmp_path_factory.mktemp("c") / source.stem
            command = ["cc", "-O1", "-DCL_TARGET_OPENCL_VERSION=300", "-o", program, source]
            subprocess.run([*command, *flags, "-lOpenCL", "-lm", "-pthread"], check=True)
            programs[source, flags] = program
        return programs[source, flags]

    return compile_c
