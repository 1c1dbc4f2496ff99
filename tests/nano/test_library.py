import subprocess
from pathlib import Path

from nano.tools import generate
from tests.nano.seeds import write_seeds

NANO = Path(generate.ROOT)


def make(folder, *targets):
    command = ["make", "-sC", NANO, f"BUILD={folder}", *targets]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_generated_headers_are_current():
    for path, text in generate.headers().items():
        assert path.read_text() == text, "run `python nano/tools/generate.py`"


def test_both_microcontrollers_are_within_the_budget_and_a_bloated_build_is_not(tmp_path):
    lean = make(tmp_path / "lean", "rv32", "m4")
    assert lean.returncode == 0, lean.stderr
    bloated = make(tmp_path / "bloated", "rv32", "BARE=-O0 -fcallgraph-info=su")
    assert bloated.returncode and "past the budget: flash, stack" in bloated.stderr


def test_its_signatures_are_the_standard_ones(tmp_path):
    """A declaration that differed from the system's own would not compile beside it."""
    ours = (NANO / "include/CL/cl.h").read_text()
    calls = ours[ours.index("cl_int clGetPlatformIDs") : ours.rindex("#ifdef __cplusplus")]
    constants = (NANO / "include/CL/cl_constants.h").read_text().splitlines()
    checks = [
        f'_Static_assert({words[1]} == {words[2]}, "");'
        for words in map(str.split, constants)
        if len(words) == 3 and words[0] == "#define"
    ]
    (tmp_path / "both.c").write_text("\n".join(["#include <CL/cl.h>", calls, *checks]))
    command = ["cc", "-fsyntax-only", "-DCL_TARGET_OPENCL_VERSION=300", tmp_path / "both.c"]
    subprocess.run(command, check=True)
    assert len(checks) > 100


def test_the_decoder_survives_a_little_fuzzing(tmp_path):
    assert make(tmp_path, "fuzzer").returncode == 0
    write_seeds(tmp_path / "corpus")
    command = [tmp_path / "fuzzer", "-seed=1", "-runs=20000", "corpus"]
    subprocess.run(command, cwd=tmp_path, check=True)
