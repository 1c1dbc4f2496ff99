"""How to list, run and read each suite. Each must be installed already."""

import platform
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import Command, Run, timed

Cases = dict[str, Command]
"""Commands by name. A crash costs only the tests of its own case."""

Outcomes = dict[str, str]
"""By test. One that starts with `pass` must be the same through Outboard, to its last letter."""

CHECKS = Path(__file__).parent / "checks"

_CTS = ("events", "buffers", "api", "basic", "computeinfo", "compiler", "subgroups", "workgroups")
_CTS += ("non_uniform_work_group", "generic_address_space", "spirv_new")
_CTS_FILES = {"compiler": "includeTestDirectory", "spirv_new": "spirv_bin"}
"""What these look for in their working folder."""


class Suite(NamedTuple):
    cases: Callable[[Path], Cases]
    read: Callable[[Run], Outcomes]
    """The outcomes of the tests within a case. The case's exit status is one more."""
    folder: str = ""
    """Where it is usually installed. Without this, `--at` must say."""
    together: Callable[[Run], dict[str, Outcomes]] | None = None
    """If one process can run several cases, given the last word of each: those that it finished."""


def _piglit_api(root: Path) -> Cases:
    programs = [*root.glob("bin/cl-api-*"), *root.glob("bin/cl-custom-*")]
    return {program.name: [program] for program in sorted(programs)}


def _piglit_programs(root: Path) -> Cases:
    files = [*root.glob("tests/cl/program/**/*.cl"), *root.glob("generated_tests/cl/**/*.cl")]
    tester = root / "bin/cl-program-tester"
    return {str(file.relative_to(root)): [tester, file] for file in sorted(files)}


def _read_piglit(run: Run) -> Outcomes:
    results = re.findall(r'^PIGLIT: \{"result": "(\w+)"', run.output, re.MULTILINE)
    return {"": results[-1]} if results else {}


def _cts(name: str) -> Suite:
    def cases(root: Path) -> Cases:
        program = next((path for path in root.rglob(f"test_{name}") if path.is_file()), None)
        if not program:
            return {}
        start: Command = [program]
        if name in _CTS_FILES:
            if not (files := next(root.rglob(_CTS_FILES[name]), None)):
                return {}
            start = ["/usr/bin/env", "--chdir", files.parent, program]
        usage = timed([*start, "--help"], {}, 60).output
        return {test: [*start, test] for test in usage.partition("Test names:")[2].split()}

    return Suite(cases, lambda run: next(iter(_read_cts(run).values()), {}), together=_read_cts)


def _read_cts(run: Run) -> dict[str, Outcomes]:
    words = {"passed": "pass", "FAILED": "fail", "test not supported": "skip"}
    begun = set(re.findall(r"^(\w+)\.\.\.$", run.output, re.MULTILINE))
    ended = re.findall(rf"^(\w+) ({'|'.join(words)})$", run.output, re.MULTILINE)
    return {name: {"": words[word]} for name, word in ended if name in begun}


def _pyopencl(root: Path) -> Cases:
    pytest = [sys.executable, "-m", "pytest", "-v", "--tb=short", "-p", "no:cacheprovider"]
    return {
        f"{file.stem}::{name}": [*pytest, f"{file}::{name}"]
        for file in sorted(root.glob("test/test_*.py"))
        for name in re.findall(r"^def (test_\w+)", file.read_text(), re.MULTILINE)
    }


def _read_pytest(run: Run) -> Outcomes:
    """By position, since each test's name holds the platform's."""
    words = re.findall(r"::test_.* (PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)\b", run.output)
    return {str(n): "pass" if "PASS" in word else word.lower() for n, word in enumerate(words)}


def _read_clblast(run: Run) -> Outcomes:
    counts = re.findall(
        r"'(\w+)'\S* routine(?:(?!Starting).)*?(\d+) test\(s\) passed", run.output, re.S
    )
    return {routine: f"pass {passed}" for routine, passed in counts}


def _clpeak(root: Path) -> Cases:
    tests = (
        "global-bandwidth compute-sp compute-dp compute-integer transfer-bandwidth kernel-latency"
    )
    return {test: [root / "clpeak", f"--{test}"] for test in tests.split()}


def _read_clpeak(run: Run) -> Outcomes:
    """It exits 0 whatever happens, so count the figures that it printed."""
    figures = re.findall(r": +[\d.]+( us)?$", run.output, re.MULTILINE)
    return {"": "fail" if "Tests skipped" in run.output else f"pass {len(figures)}"}


def _ffmpeg(root: Path) -> Cases:
    filters = ["avgblur_opencl=3", "unsharp_opencl", "sobel_opencl", "transpose_opencl"]
    start: Command = [
        root / "ffmpeg",
        "-v",
        "error",
        "-init_hw_device",
        "opencl=cl",
        "-filter_hw_device",
        "cl",
    ]
    source = ["-f", "lavfi", "-i", "testsrc2=size=320x240:duration=0.4,noise=alls=8:allf=t"]
    chain = "format=yuv420p,hwupload,{},hwdownload,format=yuv420p"
    return {
        name: [*start, *source, "-vf", chain.format(name), "-f", "md5", "-"] for name in filters
    }


def _check(name: str) -> Suite:
    """A script of ours that uses a library and prints a digest of each result."""
    return Suite(lambda root: {name: [sys.executable, root / name]}, _read_digests, str(CHECKS))


def _read_digests(run: Run) -> Outcomes:
    lines = re.findall(r"^(.+)=([0-9a-f]{32})$", run.output, re.MULTILINE)
    return {name: f"pass {digest}" for name, digest in lines}


_PIGLIT = f"/usr/lib/{platform.machine()}-linux-gnu/piglit"

SUITES = {
    "clinfo": Suite(lambda root: {"clinfo": [root / "clinfo"]}, lambda _: {}, "/usr/bin"),
    "piglit-api": Suite(_piglit_api, _read_piglit, _PIGLIT),
    "piglit-programs": Suite(_piglit_programs, _read_piglit, _PIGLIT),
    **{f"cts-{name}": _cts(name) for name in _CTS},
    "pyopencl": Suite(_pyopencl, _read_pytest),
    "clblast": Suite(
        lambda root: {"xgemm": [root / "clblast_test_xgemm"]}, _read_clblast, "/usr/bin"
    ),
    "clpeak": Suite(_clpeak, _read_clpeak, "/usr/bin"),
    "ffmpeg": Suite(_ffmpeg, _read_digests, "/usr/bin"),
    "opencv": _check("opencv_filters.py"),
    "tinygrad": _check("tinygrad_tensors.py"),
    "pyclesperanto": _check("clesperanto_labels.py"),
}


def outcomes(suite: Suite, run: Run) -> Outcomes:
    found = suite.read(run)
    if run.status is None:
        return found | {"": "timeout"}
    if run.status != 0 and found.get("", "pass").startswith("pass"):
        return found | {"": "crash" if run.status < 0 else "fail"}
    return found or {"": "pass"}
