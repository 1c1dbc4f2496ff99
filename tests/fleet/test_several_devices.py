"""PoCL lists one device for each word in POCL_DEVICES."""

import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from outboard.cl import constants as cl
from outboard.worker import drivers
from tests.conftest import OUTBOARD, environment, serving

HABITS = Path(__file__).parents[1] / "report/habits.c"
TWO = {"POCL_DEVICES": "basic pthread"}


def outboard(home, *words, **options):
    command = [*OUTBOARD, *map(str, words)]
    return subprocess.run(command, env=environment(home), text=True, capture_output=True, **options)


def test_pairing_gives_a_member_for_each_device_and_device_narrows_them(tmp_path, compile_c, run):
    program = [compile_c(HABITS), "frames", "1"]
    expected = run(program, None).stdout
    client, trace = tmp_path / "client", tmp_path / "trace.json"

    def members():
        result = outboard(client, "run", "--policy", "split=0.6", "--trace", trace, "--", *program)
        assert result.stdout == expected, result.stderr
        events = json.loads(trace.read_text())["traceEvents"]
        return {event["args"]["member"] for event in events if event["ph"] == "X"}

    with serving(tmp_path, **TWO) as server:
        paired = outboard(client, "pair", server.address, input=server.token).stderr
        assert "basic" in paired and "pthread" in paired
        assert members() == {"the local device", server.address, f"{server.address}/1"}
    with serving(tmp_path, "--device", "pthread", listen=server.address, **TWO):
        assert members() == {"the local device", server.address}


@pytest.mark.parametrize(
    ("listed", "others"),
    [
        ([("CPU", 1, "pocl"), ("CPU", 2, "intel")], []),
        ([("GPU", 1, "cuda"), ("GPU", 1, "cuda"), ("GPU", 1, "pocl"), ("GPU", 2, "rocm")], [1, 3]),
        ([("GPU", 1, "cuda"), ("CPU", 3, "pocl"), ("CPU", 2, "intel")], [1]),
    ],
)
def test_hardware_behind_two_drivers_is_offered_once(monkeypatch, listed, others):
    found = [
        SimpleNamespace(type=getattr(cl, f"DEVICE_TYPE_{kind}"), vendor_id=vendor, platform=driver)
        for kind, vendor, driver in listed
    ]
    monkeypatch.setattr(drivers, "devices", lambda: found)
    assert drivers.others(None, found[0]) == others
