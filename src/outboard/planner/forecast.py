"""What the rest of a run will ask for: as much as the last run did, or else as most programs do."""

from collections.abc import Container, Sequence

from outboard.planner.interface import PoolView
from outboard.planner.learned import Totals
from outboard.planner.members import Demand, MemberModel

_USUAL_SECONDS, _USUAL_WAITS, _USUAL_READ = 1.5, 20, 256e3
_USUAL_BUILDS, _USUAL_INPUTS = 3, 5
"""A program of which nothing is known is expected to compute this long on the first member, to
wait this often, to read at least this much, to build this many more programs, and to write and to
read so many times the input of its first step."""

_CACHED_SECONDS = 0.05
"""PoCL and GPUs' drivers keep what they have built."""


class Forecast:
    def __init__(self, pool: PoolView, members: Sequence[MemberModel]) -> None:
        self.last: Totals | None = None
        self.programs: dict[str, Container[int]] = {}
        """Those that this run has launched, by digest, each with the members that have built it."""
        self.launches = 0
        self.demand = Demand([0.0] * len(members))
        """This run's, so far."""
        self._pool, self._members = pool, members

    @property
    def usually_read(self) -> float:
        """The bytes that the program reads after a wait."""
        return (self.demand.down + _USUAL_READ) / (self.demand.waits + 1)

    def remaining(self) -> Demand | None:
        last, keys = self.last, [each.device.key for each in self._members]
        if not (last and last.launches > self.launches and set(keys) <= set(last.compute)):
            return None
        compute = [last.compute[key] + last.builds.get(key, 0) for key in keys]
        rest = Demand([0.0] * len(keys))
        rest.add(Demand(compute, last.up, last.down, last.waits), 1 - self.launches / last.launches)
        return rest

    def usual(self, first: Demand) -> Demand:
        """`first` is the program's first step, and tells how the members' speeds compare."""
        paces = [seconds / first.compute[0] if first.compute[0] else 1 for seconds in first.compute]
        builds = [self._pool.build_seconds(each.index) for each in self._members]
        slowest = max(filter(None, builds), default=0)
        compute = [
            _USUAL_SECONDS * pace + _USUAL_BUILDS * (build or slowest)
            for pace, build in zip(paces, builds, strict=True)
        ]
        moved = _USUAL_INPUTS * first.up
        return Demand(compute, moved, moved + _USUAL_READ, _USUAL_WAITS)

    def totals(self) -> Totals:
        """For the next run, which will have to build the programs wherever it goes."""
        demand, builds = self.demand, dict(self.last.builds) if self.last else {}
        for model in self._members:
            if (each := self._pool.build_seconds(model.index)) is not None:
                again = each if model.device.family == "vector" else min(each, _CACHED_SECONDS)
                known = [model.index in answers for answers in self.programs.values()]
                builds[model.device.key] = sum(again if built else each for built in known)
        compute = {each.device.key: demand.compute[each.index] for each in self._members}
        return Totals(self.launches, compute, builds, demand.up, demand.down, demand.waits)
