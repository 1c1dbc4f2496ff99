"""The working set, which is the kernels and buffers in use, and the one member where they live.

The home moves as in ski rental. For each other member, a ledger counts what has been lost by not
living there. The set moves once that, and what the rest of the run is expected to lose, exceed the
cost of moving.
"""

import math
from collections.abc import MutableMapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from outboard.coherence.buffer import Buffer
from outboard.planner.interface import PoolView, Prepare, Readiness, Wait
from outboard.planner.members import Demand, MemberModel
from outboard.planner.review import Review
from outboard.work.program import Kernel

_RECENT_KEPT = 1024
_RECENT_SECONDS = 0.5
"""A move brings along what was used this lately, or in twice the time that has been lost."""

_RISK = 0.05
"""The chance of losing a server, and so all of a run that is no longer protected."""

_JOIN_SECONDS = 0.3
"""For this long after the start, a server that has not been heard from may be waited for."""

_LEAST_WAIT = 0.002


class Home:
    def __init__(self, pool: PoolView, members: Sequence[MemberModel]) -> None:
        self.member: int | None = None
        self.began = pool.now()
        self._pool, self._members = pool, members
        self._lost = [0.0] * len(members)
        self._peak = 0.0
        """The most bytes that passed between the program and one step."""
        self._kernels = WeakKeyDictionary[Kernel, float]()
        self._buffers: dict[Buffer, float] = {}
        """When each was last used."""
        self._wanted: dict[int, float] = {}
        """The members that were chosen and are not ready, and since when."""

    def use(self, review: Review) -> None:
        _touch(self._kernels, review.kernels, review.now)
        _touch(self._buffers, review.step.buffers, review.now)

    def charge(self, demand: Demand, times: float = 1) -> None:
        """Enter what has happened in the ledger."""
        self._peak = peak = max(self._peak, demand.up + demand.down)
        if self.member is not None:
            home = self._members[self.member]
            paid = home.price(demand)
            for each in self._members:
                # A loop's cheap stretch must not erase what its transfers would have cost.
                least = -each.transfer(peak, peak) - home.transfer(peak, peak)
                lost = self._lost[each.index] + (paid - each.price(demand)) * times
                self._lost[each.index] = max(lost, least)

    def risk(self, review: Review, member: int) -> float:
        """The price of moving state to a member."""
        exposed = self._members[member].remote and not self._pool.protected
        return _RISK * exposed * (review.now - self.began) * review.objective.local

    def choose(self, review: Review, ahead: Demand | None) -> int | Wait:
        """`ahead` is what the rest of the run is expected to ask for."""
        home, members = self.member, self._members
        present = [each.index for each in members if self.may_come(review, each.index)]
        step = {n: members[n].price(review.demand) for n in present}
        # With no forecast, the run is taken to go on for as long again.
        rest = {n: members[n].price(ahead) if ahead else -self._lost[n] for n in present}
        rest = {n: price - self._lost[n] for n, price in rest.items()}
        if home in review.able and min(present, key=lambda n: step[n] + rest[n]) == home:
            return self._settle(review, home)

        ready = []
        for n in present:
            moving, readiness = self._moving(review, n)
            step[n] += moving
            if readiness is Readiness.NEVER and home in rest:
                rest[n] = rest[home]  # It could not stay there.
            pending = readiness in (Readiness.COMING, Readiness.UNASKED)
            if n in review.able and (n == home or home not in review.able or not pending):
                ready.append(n)
        best, chosen = (min(some, key=lambda n: step[n] + rest[n]) for some in (present, ready))
        if best != chosen:
            self._wanted.setdefault(best, review.now)
            review.requests.append(Prepare(self._recent(review, best)[0], best))
            # While the home can run it, only this step's gain is worth waiting for.
            gain = step[chosen] - step[best] + (chosen != home) * (rest[chosen] - rest[best])
            if gain > _LEAST_WAIT * review.objective.local:
                return Wait(review.now + min(gain / review.objective.local / 2, _JOIN_SECONDS / 4))
        return self._settle(review, chosen)

    def may_come(self, review: Review, member: int) -> bool:
        """Whether a member may run a step, now or once it has been prepared."""
        model = self._members[member]
        if member in review.able or model.stalled:
            return member in review.able
        silent = model.link.heard_at < self.began < review.now - _JOIN_SECONDS
        states = {self._pool.readiness(kernel, member) for kernel in review.kernels}
        coming = Readiness.NEVER not in states and bool(states - {Readiness.READY})
        return coming and (model.member.ready or not (model.remote and silent))

    def preparing(self, review: Review, member: int) -> float:
        """The price of the builds and the analysis that keep a member from running a step."""
        programs = review.step.template.programs
        return self._members[member].working(self._pool.preparing_seconds(programs, member))

    def _settle(self, review: Review, member: int) -> int:
        waited = review.now - self._wanted.pop(member, review.now)
        if member != self.member:
            self.member, self._lost = member, [0.0] * len(self._lost)
        elif waited:  # The home had to build a program, and others may have had it sooner.
            self.charge(Demand([waited * (each.index == member) for each in self._members]))
        return member

    def _recent(self, review: Review, member: int) -> tuple[list[Kernel], list[Buffer]]:
        """What a move to a member would have to bring along."""
        span = max(_RECENT_SECONDS, 2 * self._lost[member] / review.objective.local)
        since = math.inf if member == self.member else review.now - span
        looping = [k for k, at in self._kernels.items() if at >= since and k.history.launches > 1]
        buffers = [each for each, at in self._buffers.items() if at >= since and each.homes]
        return list(dict.fromkeys(review.kernels + looping)), buffers

    def _moving(self, review: Review, member: int) -> tuple[float, Readiness]:
        """What it costs to go on at a member, and how ready it is for the set's kernels."""
        model, now, (kernels, buffers) = (
            self._members[member],
            review.now,
            self._recent(review, member),
        )
        needs: dict[Buffer, Any] = {buffer: (0, buffer.size) for buffer in buffers}
        needs |= {effect.buffer: effect.needs for effect in review.step.effects}
        price = review.supplying(member, needs.items()) + review.compiling(member, kernels)
        seconds = self._pool.preparing_seconds({each.program for each in kernels}, member)
        readiness = max([self._pool.readiness(k, member) for k in kernels], default=Readiness.READY)
        if readiness is not Readiness.READY:  # What is overdue may take as long again.
            seconds = max(seconds, now - self._wanted.get(member, now))
        if self.member not in (None, member):
            home = self._members[self.member or 0]
            seconds += max(model.queue(now) - home.queue(now), 0)
            seconds += max(model.link.round_trip, home.link.round_trip)
            price += self.risk(review, member) * (not home.remote)
        return price + model.working(seconds), readiness


def _touch(table: MutableMapping[Any, float], keys: Sequence[object], now: float) -> None:
    table.update(dict.fromkeys(keys, now))
    if len(table) > _RECENT_KEPT:
        for key in sorted(table, key=table.__getitem__)[: -_RECENT_KEPT // 2]:
            del table[key]
