"""Whatever a process has done to itself, it gets the native result, or one line on why not."""

import sys
from pathlib import Path

import pytest
from find_libpython import find_libpython

from outboard.driver import registration

PROGRAMS = Path(__file__).with_name("programs")
MAKE_A_CONTEXT = """if True:
    import ctypes, sys
    create = ctypes.CDLL("libOpenCL.so.1").clCreateContextFromType
    create.restype = ctypes.c_void_p
    context = create(None, ctypes.c_uint64(1), None, None, None)
    print(bool(context), "outboard.driver.api" in sys.modules)
"""


@pytest.fixture(scope="module")
def host(compile_c):
    return compile_c(PROGRAMS / "host.c")


@pytest.fixture
def shell(run, host, front):
    """Runs the C program in a mode, after some words of a shell's."""

    def shell(before, mode, **options):
        command = ["sh", "-c", f'{before} exec "$0" {mode}', host]
        return run(command, "local", env={"OUTBOARD_FRONT": front}, **options)

    return shell


@pytest.fixture
def installed(tmp_path):
    """The variables of a program that `outboard run` did not start."""
    registration.install(tmp_path)
    return {
        "OCL_ICD_VENDORS": str(tmp_path),
        "OUTBOARD_POLICY": "local",
        "OUTBOARD_DEVICE": "libpocl.so.2",
    }


@pytest.mark.both_fronts
@pytest.mark.parametrize(("closing", "printed"), [("<&- 2>&-", "hello\n"), ("<&- >&-", "")])
def test_standard_files_that_are_closed(shell, closing, printed):
    result = shell(closing, "prints")
    assert (result.stdout, result.stderr) == (printed, "")


def test_outboard_run_itself_needs_no_standard_files(run, host):
    command = [sys.executable, "-m", "outboard", "run", "--policy", "local", "--", host, "prints"]
    run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *command], None)


@pytest.mark.both_fronts
def test_closing_every_descriptor_before_a_context_costs_nothing(shell):
    result = shell("", "closes_early")
    assert (result.stdout, result.stderr) == ("6\n", "")


@pytest.mark.both_fronts
def test_closing_them_later_fails_calls_and_harms_no_file(shell):
    (line,) = shell("", "closes_late").stderr.splitlines()
    assert "the program closed the driver's" in line


@pytest.mark.parametrize("limit", ["-Sn 12", "-n 20", "-Sf 0", "-f 20000"])
def test_limits_that_leave_a_way(shell, limit):
    result = shell(f"ulimit {limit};", "sums")
    assert (result.stdout, result.stderr) == ("6\n", "")


def test_too_few_descriptors_for_a_host_as_well(shell):
    result = shell("ulimit -n 8;", "sums", check=False)
    (line,) = [line for line in result.stderr.splitlines() if line.startswith("outboard")]
    assert result.returncode == 1 and "`ulimit -n`" in line


def test_neither_a_lock_nor_a_core_dump_fills_shared_memory(shell):
    assert shell("", "locks").stdout == "6\n"


@pytest.mark.parametrize("mode", ["hides_python", "embeds_python"])
def test_a_program_with_a_python_inside(run, host, installed, mode):
    variables = installed | {"LIBPYTHON": find_libpython(), "PYTHONHOME": sys.base_prefix}
    result = run([host, mode], None, env=variables)
    assert (result.stdout, result.stderr) == ("6\n", "")


def test_a_python_of_another_version_needs_nothing_installed(run, installed, tmp_path):
    manifest = tmp_path / "outboard/manifest"
    version = "\0{}.{}\0".format(*sys.version_info)
    manifest.write_text(manifest.read_text().replace(version, "\x003.1\0"))
    result = run([sys.executable, "-IS", "-c", MAKE_A_CONTEXT], None, env=installed)
    assert (result.stdout, result.stderr) == ("True False\n", "")


def test_nor_does_one_whose_own_packages_will_not_do(run, tmp_path):
    (tmp_path / "msgspec.py").write_text("raise ImportError")
    result = run(["env", f"PYTHONPATH={tmp_path}", sys.executable, "-c", MAKE_A_CONTEXT], "local")
    assert (result.stdout, result.stderr) == ("True False\n", "")


def test_a_mistyped_front_is_named(run, host):
    result = run([host, "sums"], "local", env={"OUTBOARD_FRONT": "hosted"})
    assert result.stdout == "6\n" and "OUTBOARD_FRONT=hosted is ignored" in result.stderr


@pytest.mark.parametrize("name", ["outboard.icd", "manifest", "liboutboard.so", "libOpenCL.so.1"])
def test_a_damaged_registration_is_made_again(tmp_path, monkeypatch, name):
    monkeypatch.setenv("OUTBOARD_CACHE", str(tmp_path))
    file = registration.folder() / name
    whole = file.read_bytes()
    file.unlink()
    file.write_bytes(whole[:5])
    assert (registration.folder() / name).read_bytes() == whole
