"""Loops on a simulated server that runs their steps before the program issues them."""

import struct
from itertools import product
from random import Random

import pytest

from emulator.profiles import PROFILES, Profile
from outboard.engine.episode import Episode
from outboard.engine.journal import Changed, Foretold
from outboard.protocol import messages as m
from simulation import kernels
from simulation.machines import Machine
from simulation.programs import Host, long_loop
from simulation.worker import Worker
from simulation.world import World

TRIP = PROFILES["lte"].round_trip


def far(policy="remote", link=PROFILES["lte"], **device):
    machines = [] if policy == "remote" else [Machine(kernels.device(1e-2))]
    machines.append(Machine(kernels.device(1e-7, **device), link))
    world = World(machines, policy, kernels.answer)
    world.engine.output.journal = []
    host = Host(world)
    a, b = host.create(256), host.create(256)
    host.write(b, (0, 256), bytes(range(256)))
    return host, a, b


def foretold(host):
    records = [each for each in host.engine.output.journal if isinstance(each, Foretold)]
    return sum(each.used for each in records), sum(each.discarded for each in records)


def losses(host):
    return [e for e in host.engine.output.journal if isinstance(e, Changed) and e.what == "lost"]


def trips(host, step, turns=50):
    """The round trips that a loop takes. Its results are checked."""
    began = host.world.clock()
    for turn in range(turns):
        step(turn)
    seconds = host.world.clock() - began
    assert host.verify() and not losses(host) and not host.world.said
    return seconds / TRIP


def loops(host, a, b):
    def same(turn):
        host.launch("accumulate", a, b)
        host.read(a, (0, 4))

    def counting(turn):
        host.launch("accumulate", a, b, turn)
        host.read(a, (0, 4))

    def timed(turn):
        host.launch("accumulate", a, b, int.from_bytes(struct.pack("<f", turn * 0.1), "little"))
        host.read(a, (0, 4))

    def swapping(turn):
        out, source = (a, b) if turn % 2 else (b, a)
        host.launch("scale", out, source)
        host.read(out, (0, 4))

    def renewing(turn):
        host.launch("scale", middle := host.create(256), b, turn)
        host.launch("accumulate", a, middle)
        host.release(middle)
        host.read(a, (0, 4))

    def uploading(turn):
        host.write(a, (0, 8), bytes(4) + turn.to_bytes(4, "little"))
        host.launch("total", a, b)
        host.read(a, (0, 8))

    def marching(turn):
        host.launch("accumulate", a, b, turn)
        host.read(a, (4 * turn, 4 * turn + 4))

    def finishing(turn):
        host.world.finish(host.launch("accumulate", a, b, turn))

    return {each.__name__: each for each in locals().values() if callable(each)}


@pytest.mark.parametrize("name", loops(None, None, None))
def test_a_loop_of_50_steps_costs_a_few_round_trips(name):
    """A time's first values do not show whether it is a sum or a product, so one guess may fail."""
    host, a, b = far()
    assert trips(host, loops(host, a, b)[name]) < (12 if name == "timed" else 10)
    assert foretold(host)[0] >= 40


def test_so_it_does_under_auto():
    host, a, b = far("auto")
    trips(host, loops(host, a, b)["counting"], 200)
    assert foretold(host)[0] >= 150


def test_a_cycle_of_unlike_steps_is_told_from_its_parts():
    host, a, b = far()

    def step(turn):
        host.launch("scale" if turn % 4 == 3 else "accumulate", a, b, turn)
        host.read(a, (0, 4))

    assert trips(host, step, 200) < 25


def test_a_loop_that_has_run_before_is_believed_after_one_turn():
    host, a, b = far()

    def step(turn):
        host.launch("scale" if turn % 4 == 3 else "accumulate", a, b)
        host.read(a, (0, 4))

    first, second = trips(host, step, 100), trips(host, step, 100)
    assert second < 9 < 12 < first


def test_what_cannot_be_foretold_is_not_guessed():
    host, a, b = far()
    chance = Random(0)

    def step(_):
        host.launch("accumulate", a, b, chance.getrandbits(32))
        host.read(a, (0, 4))

    trips(host, step)
    assert foretold(host) == (0, 0)


def test_nor_is_a_loop_that_prints_or_one_that_is_near():
    host, a, b = far()
    trips(host, lambda _: host.world.finish(host.launch("speak", a, b)))
    assert foretold(host) == (0, 0)
    host, a, b = far(link=Profile.steady(20_000, 20_000, 0.05))
    trips(host, loops(host, a, b)["same"])
    assert foretold(host) == (0, 0)


def test_guesses_that_keep_failing_are_given_up():
    host, a, b = far()
    chance, values = Random(0), []
    while len(values) < 400:
        values += [chance.getrandbits(32)] * 3

    def step(turn):
        host.launch("accumulate", a, b, values[turn])
        host.read(a, (0, 4))

    assert trips(host, step, 400) < 400 * 1.03


def off_a_cliff(mishap, turns=30):
    host, a, b = far(mishap=mishap)
    first = host.world.machines[0].session.worker

    def step(turn):
        host.launch("stray", a, b, kernels.CLIFF - turns + turn)
        host.read(a, (0, 4))

    trips(host, step, turns)
    host.launch("scale", b, a)
    assert host.verify()
    return host, first


@pytest.mark.parametrize("mishap", kernels.MISHAPS)
def test_a_step_past_the_loops_end_does_no_harm(mishap):
    host, first = off_a_cliff(mishap)
    assert foretold(host)[0] > 15
    assert host.world.machines[0].session.worker is not first


def test_it_does_harm_if_the_worker_that_ran_it_is_kept(monkeypatch):
    monkeypatch.setattr("outboard.engine.guesses.is_harmless", lambda _: True)
    with pytest.raises(AssertionError, match="no single run"):
        off_a_cliff("corrupt")


def test_a_harmless_guess_is_undone_in_place():
    host, a, b = far()
    first = host.world.machines[0].session.worker
    trips(host, loops(host, a, b)["counting"], 2)
    host.engine.analysis.summarise(host.program.kernels["accumulate"])
    trips(host, loops(host, a, b)["counting"])
    assert foretold(host)[1] and host.world.machines[0].session.worker is first


def test_a_guess_that_never_ends_is_not_left_running():
    host, a, b = far(mishap="hang")
    first = host.world.machines[0].session.worker
    for turn in range(30):
        host.launch("stray", a, b, kernels.CLIFF - 30 + turn)
        host.read(a, (0, 4))
    host.world.sleep(10)
    assert host.world.machines[0].session.worker is not first
    assert host.verify()


def test_a_loop_that_ended_once_is_not_run_past_that_point_again():
    host, a, b = far(mishap="crash")
    workers = []
    for _ in range(4):
        for turn in range(40):
            host.launch("stray", a, b, kernels.CLIFF - 40 + turn)
            host.read(a, (0, 4))
        host.read(b)
        host.read(a)
        workers.append(host.world.machines[0].session.worker)
    assert workers[-1] is workers[-3] and foretold(host)[0] > 100
    assert host.verify()


def broken_off(kernel, turns, place, instead):
    """A loop whose last turn has another command in place of its `place`th."""
    orders = Random(turns)
    host, a, b = far(order=lambda _: orders.getrandbits(1))
    for turn in range(turns + 1):
        commands = [
            lambda: host.write(a, (0, 4), b"same"),
            lambda k=kernels.CLIFF - 1 - turns + turn: host.launch(kernel, a, b, k),
            lambda: host.read(a, (0, 8), wait=False),
            lambda: host.launch("accumulate", b, a),
            lambda: host.world.finish(*host.tickets[-1:]),
        ]
        for command in commands[: place if turn == turns else None]:
            command()
    match instead:
        case "launch":
            host.launch("scale", a, b, 9)
        case "write":
            host.write(b, (0, 4), b"else")
            host.launch("accumulate", a, b)
        case "loss":
            host.world.machines[0].kill()
            host.world.machines[0].up = True
        case "crash":
            host.world.machines[0].crash()
    assert host.verify()
    return foretold(host)


@pytest.mark.parametrize("kernel", ["accumulate", "stray"])
@pytest.mark.parametrize("instead", ["read", "launch", "write", "loss", "crash"])
def test_a_guess_may_fail_at_any_point(kernel, instead):
    counts = [broken_off(kernel, *point, instead) for point in product(range(9, 13), range(6))]
    assert all(used and discarded for used, discarded in counts)


def racing(turns):
    """Each launch's atomics take another order, so running one again would not give its bytes."""
    orders, taken = Random(turns), {}

    def order(launch):
        taken[launch.arguments[2]] = orders.getrandbits(1)
        return taken[launch.arguments[2]]

    host, a, b = far(order=order)
    for turn in range(turns):
        host.world.launch(host.program, "ranked", (a, b), [bytes([turn, 0, 0, 0])], (64,), (16,))
        seen = host.read(a, (0, 4)).got
    assert foretold(host)[0]
    return seen == host.read(a, (0, 256)).got[:4] and host.read(a, (60, 64)).got[0] == (
        60 + turn + 15 - (seen[0] - turn)
    )


def test_a_step_with_atomics_is_not_run_again_once_its_result_has_been_seen():
    assert all(racing(turns) for turns in range(10, 30))


def random_loops(seeds):
    used = 0
    for seed in seeds:
        chance = Random(seed)
        link = PROFILES[chance.choice(["lan", "wifi", "lte"])]
        host, a, b = far(link=link, mishap=chance.choice(kernels.MISHAPS))
        for _ in range(3):
            long_loop(host, chance, a, b, chance.randint(4, 60), races=True)
        assert host.verify() and not losses(host), seed
        used += foretold(host)[0]
    return used


def test_random_loops_give_the_models_results():
    assert random_loops(range(40)) > 1000


def test_they_do_not_if_guesses_are_left_in_place(monkeypatch):
    run = Worker.run

    def without_restoring(worker, command, payload):
        if isinstance(command, m.Restore):
            worker.snapshots[command.snapshot] = worker.snapshots[-1]
        return run(worker, command, payload)

    monkeypatch.setattr(Worker, "run", without_restoring)
    with pytest.raises(AssertionError, match="no single run"):
        random_loops(range(40))


def test_a_checkpoint_waits_for_guesses_and_undoes_none(monkeypatch):
    undone = []
    monkeypatch.setattr(Episode, "undo", lambda episode: undone.append(episode))
    host, a, b = far()
    step = loops(host, a, b)["counting"]
    for turn in range(3000):
        step(turn)
        host.world.sleep(0.05)
        host.engine.lineage.nanoseconds += 1 << 30
    assert not undone and foretold(host)[0] > 2900 and len(host.engine.lineage.log) < 4000
