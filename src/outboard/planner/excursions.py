"""When a step leaves the home: because it costs less elsewhere, or to find that out."""

from outboard.planner import cuts
from outboard.planner.home import Home
from outboard.planner.interface import Prepare
from outboard.planner.observer import Observer
from outboard.planner.review import OPTIMISM, SHORT_SECONDS, WORTH, Review

_EXPLORING, _CREDIT_SECONDS = 0.03, 2.0
"""Exploring may cost this share of the run so far, which is taken to have begun so much earlier."""

_COMPARED = 2
"""Once two devices have run this many kernels alike, new kernels are no reason to explore."""

_UNTRIED = "that member had not been tried, and might have been quicker"


class Excursions:
    def __init__(self, home: Home, observer: Observer) -> None:
        self._home, self._observer = home, observer
        self._spent = 0.0

    def _afford(self, review: Review, price: float) -> bool:
        """Take the price of being wrong from the budget for exploring, if that covers it."""
        earned = (review.now - self._home.began + _CREDIT_SECONDS) * _EXPLORING
        covered = price <= earned * review.objective.local - self._spent
        self._spent += max(price, 0) * covered
        return covered

    def choose(self, review: Review, home: int, epoch: int) -> tuple[list[int], str] | None:
        """A member for each command, and the reason. None if all stay at home."""
        members, count = review.members, len(review.launches)
        paid = members[home].price(review.demand)
        if paid < SHORT_SECONDS * review.objective.local or not review.timed_on(home):
            return None
        if review.step.template.repeats:
            cheaper = [n for n in review.able if members[n].price(review.demand) < WORTH * paid]
            cut = self._cut(review, home, epoch)
            options = [[n] * count for n in (home, *cheaper)] + [cut] * bool(cut)
            scores = [self._score(review, home, each) for each in options] if options[1:] else [0.0]
            if best := scores.index(min(scores)):
                return options[best], "it cost least there, with what it takes from other members"
            if (
                cut
                and not review.timed_on(max(cut))
                and self._afford(review, scores[-1] - scores[0])
            ):
                return cut, _UNTRIED
        for member in range(len(members)):
            if self._tries(review, home, member):
                return [member] * count, _UNTRIED
        return None

    def _cut(self, review: Review, home: int, epoch: int) -> list[int]:
        """It is looked for again whenever the repeats have doubled, or a server has been timed."""
        members, (first, *servers) = review.members, review.able
        if len(review.launches) == 1 or members[first].remote or not servers:
            return []
        server = min(servers, key=lambda n: members[n].price(review.demand))
        bonus = OPTIMISM if self._unknown(review, first, server) else 1
        key = (review.step.template.repeats.bit_length(), epoch, home, server, bonus)
        if review.notes.cut[0] != key:
            review.notes.cut = key, cuts.best_cut(review, home, server, bonus)
        return review.notes.cut[1]

    def _score(self, review: Review, home: int, places: list[int]) -> float:
        used = set(places)
        once = sum(review.compiling(n, review.kernels) for n in used)
        once += sum(self._home.risk(review, n) for n in used - {home})
        for place in used:
            touches = zip(places, review.step.footprint.touches, strict=True)
            roles = {use.role for n, touch in touches if n == place for use in touch.uses}
            kept = [review.step.effects[role] for role in roles - review.traffic.shared.keys()]
            once += review.supplying(place, [(each.buffer, each.needs) for each in kept])
        queue = max(review.members[n].queue(review.now) for n in used)
        return cuts.steady_price(review, home, places) + once / review.horizon + queue

    def _unknown(self, review: Review, home: int, member: int) -> bool:
        """Whether a member may be much quicker at a step than it seems."""
        devices = review.members[home].device, review.members[member].device
        stale = review.members[member].timed_at > review.notes.began
        doubt = stale or self._observer.estimator.compared(*devices) < _COMPARED
        return doubt and not review.timed_on(member)

    def _tries(self, review: Review, home: int, member: int) -> bool:
        """Whether to run a step on a member that may be better than it seems."""
        model, paid = review.members[member], review.members[home].price(review.demand)
        if member == home or not (model.member.ready and self._home.may_come(review, member)):
            return False
        packing = review.optimism(member)[::2] != (1, 1) and model.timed_at < review.notes.began
        if not (packing or self._unknown(review, home, member)):
            return False
        if review.optimistic(member, review.demand) >= WORTH * paid:
            return False
        price = model.price(review.demand) - paid + review.compiling(member, review.kernels)
        if not self._afford(
            review, price + 2 * review.supplying(member) + self._home.preparing(review, member)
        ):
            return False
        review.requests.append(Prepare(review.kernels, member))
        return member in review.able
