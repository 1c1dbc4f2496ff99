"""Seeded schedules of faults under random programs: `python -m simulation.faults FIRST COUNT`."""

import sys
from collections import Counter
from functools import partial
from random import Random

from emulator.profiles import PROFILES, Profile
from outboard.engine.journal import Changed, Ran
from simulation import kernels
from simulation.machines import Machine
from simulation.programs import Host, random_program
from simulation.world import World

_POLICIES = ("auto", "auto", "energy", "remote", "split=0.5", "split=0.25")
_LOOPBACK = Profile.steady(20_000, 20_000, 0.05)


def run_schedule(seed: int) -> Counter[str]:
    """Assert that a schedule gives no wrong result and no hang. Counts what it exercised."""
    chance = Random(seed)
    policy = chance.choice(_POLICIES)
    profile = chance.choice([*PROFILES.values(), _LOOPBACK])
    servers = [
        Machine(kernels.device(10 ** chance.uniform(-7, -4.5)), profile)
        for _ in range(chance.choice([1, 1, 2]))
    ]
    local = [] if policy == "remote" else [Machine(kernels.device(10 ** chance.uniform(-6, -4)))]
    analysed = policy.startswith("split") or chance.random() < 0.8
    # Too small a budget ends the protection, after which errors are allowed but wrong bytes not.
    budget = chance.choice([1 << 27] * 9 + [1 << 14])
    world = World(
        local + servers, policy, kernels.answer if analysed else None, lineage_bytes=budget
    )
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
            pipe.stall(chance.uniform(0, 3))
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
        random_program(host, chance, chance.randint(3, 20))
        when = chance.choice([0.001, 0.02, 0.3]) * chance.expovariate(1)
        if chance.random() < 0.2:
            crashes += 1
            world.clock.after(when, chance.choice(world.machines).crash)
        else:
            world.clock.after(when, partial(kill, chance.choice(servers)))
    random_program(host, chance, 5)
    # A launch that was running at two crashes is taken to have caused them.
    clean = host.verify(errors_allowed=budget < 1 << 27 or crashes > 1)

    seen.update({"ended in an allowed error": not clean, "cuts": sum(pipe.cuts for pipe in pipes)})
    for record in world.engine.output.journal:
        seen["members lost"] += isinstance(record, Changed) and record.what == "lost"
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
