"""Kernels that pass buffers to one another, and the member that they all run on: their home.

The home moves as in ski rental. For each other member, the set counts what has been lost by not
living there. It moves once that exceeds the cost of moving.
"""

from collections.abc import Iterable, MutableMapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from outboard.coherence.blob import Pattern
from outboard.coherence.buffer import Buffer
from outboard.coherence.region import Region
from outboard.planner.learned import Record, Totals
from outboard.planner.link import Compression
from outboard.planner.members import Compressions, Demand, MemberModel
from outboard.planner.objectives import Objective
from outboard.work.program import Kernel

_RECENT_KEPT = 1024
_RECENT_SECONDS = 0.5
"""A move brings along what was used this lately, or in twice the time that has been lost."""


class WorkingSet:
    def __init__(self, members: Sequence[MemberModel], objective: Objective, first: Record) -> None:
        self.home: int | None = None
        self.lost = [0.0] * len(members)
        """By member: how much more has been paid at home than would have been there."""
        self.totals = Demand([0.0] * len(members))
        self.launches = 0
        self.forecast: Totals | None = first.totals
        """What the last run says is to come."""
        self.timed_at: dict[int, float] = {}
        """By member, when a step last ran there."""
        self.compression = [self._recall(first, member) for member in members]
        self._members = members
        self._objective = objective
        self._merged: WorkingSet | None = None
        self._kernels = WeakKeyDictionary[Kernel, float]()
        self._buffers: dict[Buffer, float] = {}
        """When each was last used."""
        self._peak = 0.0
        """The most bytes that passed between the program and one step."""

    @staticmethod
    def _recall(record: Record, member: MemberModel) -> Compressions:
        up, down = record.compression.get(member.device.key, (None, None))
        return Compression(up), Compression(down)

    @property
    def root(self) -> "WorkingSet":
        """The set that this one has become a part of, or itself."""
        return self._merged.root if self._merged else self

    @staticmethod
    def union(sets: Iterable["WorkingSet"]) -> "WorkingSet":
        """The set with most launches takes in the others."""
        kept, *others = sorted(dict.fromkeys(sets), key=lambda each: -each.launches)
        for other in others:
            other._merged = kept
            kept.launches += other.launches
            kept.totals.add(other.totals)
            kept.forecast = kept.forecast or other.forecast
            kept._peak = max(kept._peak, other._peak)
            kept._kernels = other._kernels | kept._kernels
            kept._buffers, other._buffers = other._buffers | kept._buffers, {}
            if kept.home is not None:
                shift = other.lost[kept.home]
                kept.lost = [a + b - shift for a, b in zip(kept.lost, other.lost, strict=True)]
        return kept

    def price(self, member: int, demand: Demand) -> float:
        return self._members[member].price(self._objective, demand, self.compression[member])

    def transfer(self, member: int, up: float, down: float) -> float:
        return self._members[member].transfer(self._objective, up, down, self.compression[member])

    # Counting

    def use(self, kernels: Iterable[Kernel], buffers: Iterable[Buffer], now: float) -> None:
        _touch(self._kernels, kernels, now)
        _touch(self._buffers, buffers, now)

    def charge(self, demand: Demand, times: float = 1, *, recurring: bool = True) -> None:
        """Count what has happened. What is not `recurring` will not happen in a later run."""
        if recurring:
            self.totals.add(demand, times)
        self._peak = max(self._peak, demand.up + demand.down)
        if (home := self.home) is None:
            return
        paid = self.price(home, demand)
        for member in range(len(self.lost)):
            if member != home:
                # A loop's cheap stretch must not erase what its transfers would have cost.
                least = -sum(self.transfer(n, self._peak, self._peak) for n in (member, home))
                more = (paid - self.price(member, demand)) * times
                self.lost[member] = max(self.lost[member] + more, least)

    def remaining(self) -> Demand | None:
        """The part of the forecast that has yet to come."""
        totals, keys = self.forecast, [member.device.key for member in self._members]
        if not (totals and totals.launches > self.launches and set(keys) <= set(totals.compute)):
            return None
        compute = [totals.compute[key] + totals.builds.get(key, 0) for key in keys]
        demand = Demand([0.0] * len(keys))
        whole = Demand(compute, totals.up, totals.down, totals.waits)
        demand.add(whole, 1 - self.launches / totals.launches)
        return demand

    # Moving

    def recent(self, member: int, now: float) -> tuple[list[Kernel], list[Buffer]]:
        """What a move to a member would have to bring along."""
        since = now - max(_RECENT_SECONDS, 2 * self.lost[member] / self._objective.local)
        kernels = [each for each, at in self._kernels.items() if at >= since]
        return kernels, [each for each, at in self._buffers.items() if at >= since]

    def supplying(self, member: int, needs: Iterable[tuple[Buffer, Region]]) -> float:
        """The price of bringing a member the bytes that it lacks and others hold."""
        bit, up, down = 1 << member, 0, [0] * len(self._members)
        for buffer, region in needs:
            for span in buffer.within(region):
                holders, blob = span.piece.holders, span.piece.blob
                if holders and not holders & bit and type(blob) is not Pattern:
                    up += span.end - span.start
                    if blob is None:
                        down[(holders & -holders).bit_length() - 1] += span.end - span.start
        price = self.transfer(member, up, 0) if up else 0
        return price + sum(self.transfer(n, 0, size) for n, size in enumerate(down) if size)

    def move(self, member: int) -> None:
        self.home, self.lost = member, [0.0] * len(self.lost)


def _touch(table: MutableMapping[Any, float], keys: Iterable[object], now: float) -> None:
    table.update(dict.fromkeys(keys, now))
    if len(table) > _RECENT_KEPT:
        for key in sorted(table, key=table.__getitem__)[: -_RECENT_KEPT // 2]:
            del table[key]
