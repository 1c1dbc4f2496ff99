import sys

import numpy as np
import pytest

from emulator.profiles import PROFILES
from outboard.driver import recorder
from simulation.playback import Player, Seat

PROGRAM = """
import sys, numpy as np, pyopencl as cl
data = np.fromfile(sys.argv[1], np.uint32)
context = cl.Context(cl.get_platforms()[0].get_devices())
queue, buffer = cl.CommandQueue(context), cl.Buffer(context, 0, data.nbytes)
churn = cl.Program(context, '''kernel void churn(global uint *x) {
    for (int n = 0; n < 200; n++) x[get_global_id(0)] = x[get_global_id(0)] * 69069 + n;
}''').build().churn
for _ in range(5):
    cl.enqueue_copy(queue, buffer, data)
    churn(queue, data.shape, (64,), buffer)
    cl.enqueue_copy(queue, data, buffer)
"""
BYTES = 1 << 18


@pytest.fixture
def recording(run, tmp_path):
    (tmp_path / "input").write_bytes(np.random.default_rng(1).bytes(BYTES))
    command = [sys.executable, "-c", PROGRAM, tmp_path / "input"]
    run(command, "local", env={"OUTBOARD_RECORD": str(tmp_path)})
    (path,) = tmp_path.glob("*.recording")
    return path


def test_a_recording_holds_the_commands_and_none_of_the_data(recording):
    entries = recorder.read(recording).entries
    runs = [entry for entry in entries if isinstance(entry, recorder.Run)]
    assert [(run.command.kernel, run.seconds > 0) for run in runs] == [("churn", True)] * 5
    data, held = recording.with_name("input").read_bytes(), recording.read_bytes()
    assert not any(data[at : at + 16] in held for at in range(0, BYTES, 4096))


def test_it_plays_against_other_links_and_members(recording):
    recorded = recorder.read(recording)
    for entry in recorded.entries:  # In place of times that depend on this machine's load.
        entry.pause = 0.001
        if isinstance(entry, recorder.Run | recorder.Build):
            entry.seconds = 0.02
        if isinstance(entry, recorder.Run):
            entry.given = entry.ended = 1.0
    recorded.start_seconds = 0.1
    player = Player(recorded)

    def play(policy, link, speed=1):
        return player.play(policy, [Seat(recorded), Seat(recorded, PROFILES[link], speed)])

    near, far = play("remote", "lan"), play("remote", "lte")
    # What the program writes back is what it has read, so that goes up only once.
    lte = PROFILES["lte"]
    travel = BYTES / lte.up.rate + 5 * (BYTES / lte.down.rate + lte.round_trip)
    assert 0.8 * travel < far.clock() - near.clock() < 1.5 * travel
    saved = near.clock() - play("remote", "lan", speed=2).clock()
    assert saved == pytest.approx(player.timings.total / 2, rel=0.2, abs=0.002)

    split = play("split=0.5", "lan")
    assert split.engine.members[1].link.plain_received == pytest.approx(5 * BYTES / 2, rel=0.1)
    assert play("auto", "lte").clock() < far.clock()
