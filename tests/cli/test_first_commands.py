"""What someone types in their first minutes: demo, devices, doctor, run, install."""

import re
import signal
import socket
import subprocess

import pytest
from PIL import Image

from outboard.worker import icd_scan
from tests.conftest import OUTBOARD, environment
from tests.programs import drivers


@pytest.fixture
def outboard(tmp_path):
    def outboard(*words, stdin="", **variables):
        env = environment(tmp_path / "home", **variables)
        options = {"input": stdin, "cwd": tmp_path, "capture_output": True, "text": True}
        return subprocess.run([*OUTBOARD, *map(str, words)], env=env, **options)

    return outboard


def test_the_demo_draws_a_picture_and_leaves_no_state(outboard, tmp_path):
    result = outboard("demo")
    assert (result.returncode, result.stderr) == (0, "")
    assert "the kernel, on the server" in result.stdout
    with Image.open(tmp_path / "outboard-demo.png") as picture:
        assert len(picture.getcolors(1 << 24)) > 10_000
    assert [path.name for path in tmp_path.iterdir()] == ["outboard-demo.png"]


def test_run_leaves_input_output_status_and_signals_alone(outboard):
    result = outboard("run", "--", "sh", "-c", 'cat; echo "$1" >&2; exit 7', "-", "--", stdin="in")
    assert (result.returncode, result.stdout, result.stderr) == (7, "in", "--\n")
    assert outboard("run", "sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE


def test_run_leaves_the_locale_alone(outboard):
    result = outboard("run", "--", "printenv", "LC_CTYPE", LC_ALL="", LC_CTYPE="C")
    assert result.stdout == "C\n"


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["dem"], 2, "invalid choice"),
        (["run"], 1, "nothing to run"),
        (["run", "--", "no-such-program"], 127, "cannot run no-such-program"),
        (["run", "--policy", "remot", "--", "true"], 1, "Did you mean 'remote'?"),
        (["run", "--report", "absent/page.html", "--", "true"], 1, "cannot write"),
        (["run", "--policy", "remote", "--", "sh", "-c", "echo ran >&2"], 1, "needs a server"),
        (["run", "--policy", "remote", "--server", "127.0.0.1:9", "--", "true"], 1, "no token"),
        (["demo", "--output", "absent/picture.png"], 1, "cannot write"),
        (["demo", "--device", "abacus"], 1, "no device matches 'abacus'"),
    ],
)
def test_a_mistake_gets_one_line(outboard, words, status, cause):
    result = outboard(*words)
    (line,) = result.stderr.splitlines()
    assert line.startswith("outboard: ") and cause in line
    assert result.returncode == status


def test_devices_and_doctor_see_a_good_set_up(outboard, server):
    listed = outboard("devices", "--server", server.address, OUTBOARD_TOKEN=server.token).stdout
    assert "  0  " in listed and f"  {server.address}  " in listed
    checked = outboard("doctor", "--server", server.address, OUTBOARD_TOKEN=server.token)
    assert checked.returncode == 0
    good = {line.split()[1] for line in checked.stdout.splitlines() if line.startswith("ok")}
    assert good >= {"loader", "libpython", "driver", "run", "serve", "server"}


def test_doctor_names_a_broken_driver_and_a_silent_server(outboard, server, tmp_path):
    (tmp_path / "broken.icd").write_text("libnot-installed.so")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*closed.getsockname())
        variables = {"OCL_ICD_VENDORS": str(tmp_path), "OUTBOARD_TOKEN": server.token}
        result = outboard("doctor", "--server", address, **variables)
    faults = [line for line in result.stdout.splitlines() if line.startswith("FAULT")]
    assert [line.split()[1] for line in faults] == ["driver", "run", "serve", "server"]
    driver, *_, remote = faults
    assert "libnot-installed.so does not load" in driver
    assert "Run `outboard serve` there" in remote
    assert result.returncode == 1


def test_a_driver_with_no_device_beside_a_good_one_is_no_fault(outboard, tmp_path):
    (tmp_path / "a.icd").write_text(drivers.rusticl()["OCL_ICD_VENDORS"])
    (tmp_path / "b.icd").write_text(icd_scan.registered()[0])
    result = outboard("doctor", OCL_ICD_VENDORS=str(tmp_path), RUSTICL_ENABLE="")
    assert re.search(r"^note +driver .*Rusticl.* found no device", result.stdout, re.MULTILINE)
    assert result.returncode == 0, result.stdout


def test_bash_completes_commands_flags_policies_and_programs(outboard, tmp_path):
    (tmp_path / "program").touch()
    script = outboard("completion", "bash").stdout
    ask = """ask() { COMP_WORDS=(outboard "$@"); COMP_CWORD=$#; COMP_LINE="outboard $*"
    COMP_POINT=${#COMP_LINE}; _shtab_outboard; echo "${COMPREPLY[@]}"; }
    ask doc; ask run --pol; ask run --policy re; ask run -- prog"""
    answers = subprocess.check_output(["bash", "-c", script + ask], cwd=tmp_path, text=True)
    assert answers.split() == ["doctor", "--policy", "remote", "program"]


@pytest.mark.parametrize("relative", [False, True])
def test_the_loaders_variable_may_name_one_file(outboard, tmp_path, relative):
    """The `cpu` extra adds its driver through the loader's other variable, as this test does."""
    library = icd_scan.registered()[0]
    (tmp_path / "one.icd").write_text(library)
    named = "./one.icd" if relative else str(tmp_path / "one.icd")
    variables = {"OCL_ICD_VENDORS": named, "OCL_ICD_FILENAMES": "libnot-installed.so"}
    assert "  0  " in outboard("devices", **variables).stdout
    lines = outboard("doctor", **variables).stdout.splitlines()
    assert {line.split()[1] for line in lines if line.startswith("ok")} >= {"run", "serve"}


def test_once_installed_it_is_not_among_its_own_devices(outboard, tmp_path):
    vendors = tmp_path / "vendors"
    vendors.mkdir()
    (vendors / "real.icd").write_text(icd_scan.registered()[0])
    before = outboard("devices", OCL_ICD_VENDORS=str(vendors)).stdout
    assert outboard("install", "--vendors", vendors).returncode == 0
    assert (vendors / "outboard.icd").exists()
    after = outboard("devices", OCL_ICD_VENDORS=str(vendors)).stdout
    assert after.count("compute units") == before.count("compute units") > 0
    assert "Removed" in outboard("uninstall", "--vendors", vendors).stdout
    assert [path.name for path in vendors.iterdir()] == ["real.icd"]
