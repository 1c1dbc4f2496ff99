"""The driver is a guest: whatever its host does, it must neither break nor be noticed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from outboard.config import system
from outboard.driver import registration
from tests.conftest import environment

PROGRAMS = Path(__file__).with_name("programs")
ROOT = {
    "PYTHONPATH": str(Path(__file__).parents[2]),
    "PYTHONWARNINGS": "ignore::DeprecationWarning",
}


@pytest.fixture(scope="module")
def host(compile_c):
    return compile_c(PROGRAMS / "host.c")


@pytest.mark.both_fronts
@pytest.mark.parametrize("mode", ["threads", "forks", "exits", "starts_another"])
def test_a_c_program(run, host, mode, front):
    assert run([host, mode], env={"OUTBOARD_FRONT": front}).stderr == ""


@pytest.mark.both_fronts
def test_callbacks_that_are_due_run_before_a_c_program_exits(run, host, front):
    result = run([host, "calls_back"], "local", env={"OUTBOARD_FRONT": front})
    assert result.stdout == "called back\n"


def test_a_c_programs_variables_locale_and_signals_are_its_own(run, host, tmp_path):
    (tmp_path / "msgspec.py").write_text("raise SystemExit")
    variables = ["PYTHONHOME=/nowhere", f"PYTHONPATH={tmp_path}", "LC_ALL=C.UTF-8"]
    assert run(["env", *variables, host, "unnoticed"], "local").stderr == ""


@pytest.mark.parametrize(
    ("mode", "printed"),
    [
        ("interrupted_while_waiting", "7 7"),
        ("interrupted_at_any_moment", "1"),
        ("collected_during_calls", "200"),
        ("unwinding", "kept"),
        ("exiting", "[0 1 2]"),
        ("asking_in_teardown", "12"),
        ("calling_back", "0"),
        ("forking", "5 1"),
        ("first_context_at_exit", "True 5"),
        ("first_callback_at_exit", "True 5"),
    ],
)
def test_a_python_program(run, mode, printed):
    result = run([sys.executable, PROGRAMS / "host.py", mode], "local", env=ROOT)
    assert (result.stdout.strip(), result.stderr) == (printed, "")


def test_a_fault_in_the_background_fails_waits_and_callbacks(run):
    result = run([sys.executable, PROGRAMS / "host.py", "losing_the_pump"], "local", env=ROOT)
    (line,) = result.stderr.splitlines()
    assert result.stdout == "-5\n" and "a fault in Outboard" in line


def test_a_python_without_outboard_borrows_it_and_stays_light(run):
    script = """if True:
        import ctypes, sys
        cl = ctypes.CDLL("libOpenCL.so.1")
        assert cl.clCreateContextFromType(None, ctypes.c_uint64(1), None, None, None)
        print(sys.path[0], *{"ssl", "numpy", "pyopencl", "asyncio", "clang"} & set(sys.modules))
    """
    assert run([sys.executable, "-S", "-c", script]).stdout == "\n"


def test_installed_it_sits_beside_other_platforms_and_never_loads_itself(run, tmp_path):
    vendors = tmp_path / "vendors"
    vendors.mkdir()
    for icd in Path("/etc/OpenCL/vendors").glob("pocl*.icd"):
        (vendors / icd.name).write_bytes(icd.read_bytes())

    def listed(**variables):
        return run(
            ["clinfo", "-l"], None, env={"OCL_ICD_VENDORS": str(vendors), **variables}
        ).stdout

    alone = listed()
    registration.install(vendors)
    assert "Device #0: Outboard" in listed() and "Portable" in listed()
    assert listed(OUTBOARD_INSIDE="1") == alone
    registration.uninstall(vendors)
    assert listed() == alone
    assert not list(vendors.glob("*outboard*"))


def test_it_stands_in_for_a_loader(run, tmp_path):
    folder, program = registration.install(tmp_path).with_name("outboard"), tmp_path / "host"
    flags = ["-DCL_TARGET_OPENCL_VERSION=300", f"-L{folder}", "-lOpenCL", "-pthread"]
    subprocess.run(["cc", "-o", program, PROGRAMS / "host.c", *flags], check=True)
    variables = {"LD_LIBRARY_PATH": str(folder), "OUTBOARD_POLICY": "local"}
    assert str(folder) in run(["ldd", program], None, env=variables).stdout
    assert run([program, "unnoticed"], None, env=variables).stderr == ""


def test_it_stands_in_for_the_loader_that_a_program_was_linked_with(run, compile_c, tmp_path):
    folder, program = registration.install(tmp_path).with_name("outboard"), PROGRAMS / "host.c"
    variables = {"LD_LIBRARY_PATH": str(folder), "OUTBOARD_POLICY": "local"}
    assert run([compile_c(program), "unnoticed"], None, env=variables).stderr == ""


def test_for_android_it_starts_from_its_real_path(run, tmp_path, monkeypatch):
    monkeypatch.setattr(system, "ANDROID", True)
    real = (registration.install(tmp_path).with_name("outboard") / "libOpenCL.so").resolve()
    assert "Outboard" in run(["clinfo", "-l"], None, env={"OCL_ICD_VENDORS": str(real)}).stdout


def test_a_loader_that_counts_gpus_does_not_wait_for_a_server(run, tmp_path):
    script = """if True:
        import ctypes, os, sys
        del os.environ["OUTBOARD_PYTHON"]  # As where Outboard is installed beside other drivers.
        cl, count = ctypes.CDLL("libOpenCL.so.1"), ctypes.c_uint()
        cl.clGetDeviceIDs(None, ctypes.c_uint64(4), 0, None, ctypes.byref(count))
        print(count.value, hasattr(sys.modules["outboard.driver.pool"].pool, "engine"))
    """
    never_seen = {"OUTBOARD_HOME": str(tmp_path)}
    assert run([sys.executable, "-c", script], env=never_seen).stdout == "1 False\n"


def test_a_run_inside_a_run_keeps_the_loaders_first_variables(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", environment(tmp_path, OCL_ICD_FILENAMES="vendor.so"))
    monkeypatch.setattr(os, "environ", registration.environment())
    inner = registration.environment()
    assert inner["OUTBOARD_OCL_ICD_FILENAMES"] == "vendor.so"
    assert "OCL_ICD_FILENAMES" not in inner
    assert os.path.exists(inner["OCL_ICD_VENDORS"] + "outboard.icd")  # As CUDA's loader joins them.
    assert [icd.name for icd in Path(inner["OCL_ICD_VENDORS"]).glob("*.icd")] == ["outboard.icd"]
