import subprocess
import sys

from benchmarks.harness import ROOT

SUITE = """#!/bin/sh
[ $1 = --help ] && exec printf 'Test names:\\n same\\n differs\\n crashes\\n fails_natively\\n'
for name; do
    echo $name...
    case $name in
    differs) [ -z "$OUTBOARD_POLICY" ] ;;
    crashes) [ -z "$OUTBOARD_POLICY" ] || kill -SEGV $$ ;;
    fails_natively) false ;;
    *) echo ran >> "$0.log" ;;
    esac && echo $name passed || echo $name FAILED
done
"""


def test_it_lists_what_passes_only_natively_and_resumes(tmp_path):
    program = tmp_path / "test_api"
    program.write_text(SUITE)
    program.chmod(0o755)
    command = [sys.executable, "-m", "conformance", "cts-api", "--ways", "local"]
    command += ["--at", tmp_path, "--results", tmp_path / "results"]
    for _ in range(2):
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 1
        assert "| cts-api | local | 1 of 3 |" in done.stdout
        assert "| differs |  | pass | fail |" in done.stdout
        assert "| crashes |  | pass | crash |" in done.stdout
        assert "fails_natively" not in done.stdout
    assert (tmp_path / "test_api.log").read_text() == "ran\nran\n"
