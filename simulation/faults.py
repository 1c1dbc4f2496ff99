"""Seeded schedules of faults under random programs: `python -m simulation.faults FIRST COUNT`."""

import math
import sys
from collections import Counter
from functools import partial
from random import Random

from emulator.profiles import PROFILES, Profile
from outboard.config.limits import KIB, MIB
from outboard.engine.journal import Changed, Foretold, Ran
from outboard.protocol import messages as m
from simulation import kernels
from simulation.machines import Machine
from simulation.programs import Host, long_loop, random_program
from simulation.world import World

_POLICIES = ("auto", "auto", "energy", "remote", "split=0.5", "split=0.25")
_LOOPBACK = Profile.steady(20_000, 20_000, 0.05)
_ROOMS = (16 * KIB, 100 * KIB, 200 * KIB)


def run_schedule(seed: int) -> Counter[str]:
    """Assert that a schedule gives no wrong result and no hang. Counts what it exercised."""
    chance = Random(seed)
    policy = chance.choice(_POLICIES)
    profile = chance.choice([*PROFILES.values(), _LOOPBACK])
    budget = chance.choice([128 * MIB, 128 * MIB, 128 * MIB, 128 * KIB, 128 * KIB, 16 * KIB, 0])
    races = chance.random() < 0.5
    orders: dict[object, set[int]] = {}

    def order(vendor: int, launch: m.Launch) -> int:
        taken = chance.choice([vendor, 0, 1])
        orders.setdefault((launch.kernel, launch.arguments[2]), set()).add(taken)
        return taken

    def machine(fastest: float, slowest: float, link: Profile | None, *, roomy: bool) -> Machine:
        """Some have little memory. Others say that they have much, and refuse to give it."""
        vendor, seconds = chance.getrandbits(1), 10 ** chance.uniform(fastest, slowest)
        mishap = chance.choice(kernels.MISHAPS)
        limit = {} if roomy else {chance.choice(["memory", "free", "free"]): chance.choice(_ROOMS)}
        return Machine(
            kernels.device(seconds, vendor, partial(order, vendor), mishap, **limit), link
        )

    local = [] if policy == "remote" else [machine(-6, -4, None, roomy=True)]
    servers = [
        machine(-7, -4.5, profile, roomy=chance.random() < 0.7 or not (budget and (local or index)))
        for index in range(chance.choice([1, 1, 2]))
    ]
    analysed = policy.startswith("split") or chance.random() < 0.8
    world = World(
        local + servers, policy, kernels.answer if analysed else None, lineage_bytes=budget
    )
    world.disk.size = chance.choice([math.inf] * 4 + [0, 128 * KIB])
    world.engine.output.journal = []
    host = Host(world)

    def revive(machine: Machine) -> None:
        machine.up = True

    def kill(machine: Machine) -> None:
        machine.kill(noticed_after=chance.choice([0, 0, 0.01, 4]))
        if not local or policy.startswith("split") or chance.random() < 0.7:
            world.clock.after(chance.uniform(0, 3), partial(revive, machine))

    def disturb(machine: Machine) -> None:
        if (pipe := machine.pipe) and chance.random() < 0.3:
            machine.stall(chance.uniform(0, chance.choice([3, 3, 8])))
            seen["stalls"] += 1
        elif pipe:
            count = int(2 ** chance.uniform(0, 16))
            pipe.cut_after(count, upward=chance.random() < 0.5, outage=chance.choice([0, 0.5]))
            pipes.add(pipe)

    seen = Counter({"schedules": 1})
    pipes = set()
    crashes = 0
    for _ in range(chance.randint(1, 4)):
        disturb(chance.choice(servers))
        random_program(host, chance, chance.randint(3, 20), races=races)
        world.disk.size = chance.choice([world.disk.size] * 3 + [math.inf])
        when = chance.choice([0.001, 0.02, 0.3]) * chance.expovariate(1)
        if not budget:  # With no lineage only the link may fail.
            world.clock.after(when, partial(chance.choice(servers).stall, chance.uniform(0, 30)))
        elif chance.random() < 0.2:
            crashes += 1
            world.clock.after(when, chance.choice(world.machines).crash)
        else:
            world.clock.after(when, partial(kill, chance.choice(servers)))
        if policy == "remote" or chance.random() < 0.2:  # The fault may strike in mid-loop.
            pair = host.create(256), host.create(256)
            long_loop(host, chance, *pair, chance.randint(4, 40), races=races)
    random_program(host, chance, 5)
    clean = host.verify(errors_allowed=True)

    def said(words: str) -> bool:
        return any(words in line for line in world.said)

    # Each error must have a cause that leaves no right answer, and the user must have been told.
    causes = {
        "errors: two runs differed": said("different results")
        and any(len(taken) > 1 for taken in orders.values()),
        "errors: lost while the disk was full": said("the disk has no room"),
        "errors: a launch ran at two crashes": said("crashed") and crashes > 1,
    }
    if not clean:
        assert any(causes.values()), world.said
        seen[next(filter(causes.__getitem__, causes))] += 1
    seen["cuts"] += sum(pipe.cuts for pipe in pipes)
    seen["spilled"] += world.disk.written > 0
    seen["refused an allocation"] += said("has no room for")
    seen["waited out a stall"] += said("has gone silent")
    seen["raced differently in a replay"] += any(len(taken) > 1 for taken in orders.values())
    for record in world.engine.output.journal:
        seen["members lost"] += isinstance(record, Changed) and record.what == "lost"
        if isinstance(record, Foretold):
            seen.update({"steps foretold": record.used, "steps thrown away": record.discarded})
        seen["parts"] += isinstance(record, Ran) and record.share < 1
        reason = record.decision.reason if isinstance(record, Ran) and record.decision else ""
        seen["chunks dealt"] += "chunks" in reason
        seen["taken over"] += "late" in reason
        seen["runs replayed"] += isinstance(record, Ran) and record.replayed
    return seen


def main(first: int, count: int) -> None:
    seen: Counter[str] = Counter()
    for seed in range(first, first + count):
        try:
            seen.update(run_schedule(seed))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    print(", ".join(f"{number} {what}" for what, number in seen.items()))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
