"""Simulated pools for the planner's tests. Every read is checked against plain arrays."""

from collections import Counter
from random import Random

from emulator.profiles import PROFILES
from outboard.engine.journal import Ran
from outboard.planner.objectives import TIME
from outboard.protocol.messages import Description
from simulation import kernels
from simulation.machines import Machine
from simulation.programs import Host
from simulation.world import World

KIB = 1024


class Pool(Host):
    """Members take the given seconds for a launch over the whole of a buffer of `size` bytes."""

    def __init__(
        self, *seconds, link="lan", size=64 * KIB, objective=TIME, learned=None, **options
    ):
        profile = PROFILES.get(link, link)
        machines = [
            Machine(kernels.device(each / (size // 4)), profile if index else None)
            for index, each in enumerate(seconds)
        ]
        world = World(machines, "auto", options.pop("answer", kernels.answer), **options)
        self.journal = world.engine.output.journal = []
        self.auto = world.engine.planner
        self.auto.begin(objective, learned)
        super().__init__(world)
        world.sleep(0.5)
        self.size, self._chance = size, Random(0)
        self.out, self.source = self.create(size), self.create(size)
        self.refresh()

    def redescribe(self, member, **info):
        member = self.engine.members[member]
        member.description = Description(member.description.info | info, [])
        self.auto.changed()

    def refresh(self):
        self.write(self.source, (0, self.size), self._chance.randbytes(self.size))

    def timed(self, action):
        began, self.mark = self.world.clock(), len(self.journal)
        action()
        return self.world.clock() - began

    def frame(self, kernel="scale"):
        """Write, launch and read. Gives the seconds that this took."""

        def action():
            self.refresh()
            self.launch(kernel, self.out, self.source)
            self.read(self.out)

        return self.timed(action)

    def frames(self, count, kernel="scale"):
        return [self.frame(kernel) for _ in range(count)]

    def runs(self):
        """Those of the last timed action."""
        return [record for record in self.journal[self.mark :] if isinstance(record, Ran)]

    def shares(self):
        shares = Counter()
        for run in self.runs():
            shares[run.member] += run.share
        return shares

    def moved(self, member=1):
        return self.engine.members[member].uploaded + self.engine.members[member].downloaded
