"""Choosing a working set's home: at its first step, and then whenever another would cost less."""

from msgspec import Struct

from outboard.planner.interface import PoolView, Prepare, Readiness
from outboard.planner.members import Demand
from outboard.planner.review import WORTH, Review

_USUAL_SECONDS, _USUAL_WAITS, _USUAL_BYTES = 0.6, 20, 500e3
"""A program of which nothing is known is expected to compute this long on the first member, to
wait this often, and to write and to read this much."""

_PREPARE_SECONDS = 0.1
"""What the client pays for a program that it must build or analyse before a move."""

_RISK = 0.05
"""The chance of losing a server, and so all of a run that is no longer protected."""

_JOIN_SECONDS = 0.3
"""For this long after the start, a server that has not been heard from is waited for."""

_EXPLORING, _CREDIT_SECONDS = 0.05, 2.0
"""Exploring may cost this share of the run so far, which is taken to have begun so much earlier."""


class Budget:
    def __init__(self, began: float) -> None:
        self.began = began
        self._spent = 0.0

    def allows(self, review: Review, price: float) -> bool:
        earned = (review.now - self.began + _CREDIT_SECONDS) * _EXPLORING
        return price <= earned * review.objective.local - self._spent

    def spend(self, price: float) -> None:
        self._spent += max(price, 0)


class Home(Struct):
    member: int
    reason: str
    patience: float = 0
    awaited: int | None = None
    """So many seconds are worth waiting, for this better member that is not ready."""
    exploring: float = 0
    """What is to be taken from the budget."""


class Homes:
    def __init__(self, pool: PoolView, budget: Budget) -> None:
        self._pool = pool
        self._budget = budget
        self.latest: int | None = None
        """A new working set begins where the last step ran."""

    def risk(self, review: Review, member: int) -> float:
        """The price of moving state to a member."""
        if self._pool.protected or not review.members[member].remote:
            return 0
        return _RISK * (review.now - self._budget.began) * review.objective.local

    def choose(self, review: Review) -> Home:
        working_set, members, able = review.working_set, review.members, review.able
        home = self.latest if working_set.home is None else working_set.home
        histories = review.histories
        present = [
            each.index
            for each in members
            if each.index in able or (not each.stalled and self._may_come(review, each.index))
        ]
        now = {
            n: working_set.price(n, review.demand) + review.compiling(n, histories) for n in present
        }
        ahead = working_set.remaining() or (self._usual(review) if home is None else None)
        totals = {
            n: now[n] - working_set.lost[n] + (working_set.price(n, ahead) if ahead else 0)
            for n in present
        }
        if home in able and totals[home] <= min(totals.values()):
            return self._explore(review, home, present, now)

        moves = {n: self._move(review, home, n) for n in present}
        for n, (price, readiness) in moves.items():
            if readiness is Readiness.NEVER and home in totals:
                totals[n] = totals[home] - now[home] + now[n]  # It could not stay there.
            totals[n] += price
        best = min(present, key=totals.__getitem__)
        pending = (Readiness.COMING, Readiness.UNASKED)
        ready = [n for n in able if moves[n][1] not in pending or home not in able]
        chosen = min(ready, key=totals.__getitem__)
        if best == chosen == home:
            return self._explore(review, home, present, now)
        if best == chosen:
            return Home(best, "its working set was predicted to cost least there")
        self._prepare(review, home, best)
        if home in able:  # The rest of the gain can wait.
            gain = (now[chosen] + moves[chosen][0] - now[best] - moves[best][0]) / 2
        else:
            gain = totals[chosen] - totals[best]
        patience = gain / review.objective.local
        if not members[best].member.ready and members[best].link.heard_at < self._budget.began:
            patience = min(patience, self._budget.began + _JOIN_SECONDS - review.now)
        return Home(chosen, "a better member was not ready", patience, best)

    def invite(self, review: Review) -> list[Prepare]:
        """Have other members readied for a step."""
        kernels = [each.kernel for each in review.launches if each]
        others = [each.index for each in review.members if each.index not in review.able]
        return [Prepare(kernels, n) for n in others if self._may_come(review, n)]

    def _may_come(self, review: Review, member: int) -> bool:
        kernels = {each.kernel for each in review.launches if each}
        states = {self._pool.readiness(kernel, member) for kernel in kernels}
        return Readiness.NEVER not in states and bool(states - {Readiness.READY})

    def _usual(self, review: Review) -> Demand:
        compute = review.demand.compute
        speeds = [seconds / compute[0] if compute[0] else 1 for seconds in compute]
        seconds = [_USUAL_SECONDS * speed for speed in speeds]
        return Demand(seconds, _USUAL_BYTES, _USUAL_BYTES, _USUAL_WAITS)

    def _move(self, review: Review, home: int | None, member: int) -> tuple[float, Readiness]:
        """What it costs to make a member the home, and how ready it is for the set's kernels."""
        working_set, model = review.working_set, review.members[member]
        if member == home:
            return review.supplying(member), Readiness.READY
        kernels, buffers = working_set.recent(member, review.now)
        needs = {buffer: (0, buffer.size) for buffer in buffers if buffer.homes}
        needs |= {effect.buffer: effect.needs for effect in review.step.effects}  # type: ignore[misc]
        price = working_set.supplying(member, needs.items())

        own = [each.kernel for each in review.launches if each]
        looping = [each for each in kernels if each.history.launches > 1 and each not in own]
        price += review.compiling(member, [each.history for each in looping])
        states = {(k.program, self._pool.readiness(k, member)) for k in (*own, *looping)}
        seconds = _PREPARE_SECONDS * sum(state is Readiness.UNASKED for _, state in states)
        if home is not None:
            here = review.members[home]
            seconds += max(model.queue(review.now) - here.queue(review.now), 0)
            seconds += max(model.link.round_trip, here.link.round_trip)
            price += self.risk(review, member) * (not here.remote)
        worst = max((state for _, state in states), default=Readiness.READY)
        return price + model.working(review.objective, seconds), worst

    def _prepare(self, review: Review, home: int | None, member: int) -> None:
        kernels = [each.kernel for each in review.launches if each]
        if member != home:
            recent = review.working_set.recent(member, review.now)[0]
            kernels += [each for each in recent if each.history.launches > 1]
        review.requests.append(Prepare(list(dict.fromkeys(kernels)), member))

    def _explore(
        self, review: Review, home: int, present: list[int], now: dict[int, float]
    ) -> Home:
        """Try a member that may be better than it seems, if the budget covers being wrong."""
        working_set = review.working_set
        stay = Home(home, "its working set was there")
        if review.divisible(home) or home not in working_set.timed_at:
            return stay  # A launch that can be split tries members on a few slabs.
        paid = working_set.price(home, working_set.totals)
        for member in present:
            if member == home or not review.members[member].member.ready:
                continue
            hoped = review.optimistic(member, working_set.totals)
            if hoped >= WORTH * min(paid, working_set.price(member, working_set.totals)):
                continue
            if hoped >= WORTH * paid or review.optimistic(member, review.demand) >= now[home]:
                continue
            price, readiness = self._move(review, home, member)
            price += max(now[member] - now[home], 0)
            if readiness is Readiness.NEVER or not self._budget.allows(review, price):
                continue
            if readiness is Readiness.READY:
                reason = "a member that might do better had not been tried"
                return Home(member, reason, exploring=price)
            if readiness is Readiness.UNASKED:
                self._budget.spend(price / 2)
                self._prepare(review, home, member)
        return stay
