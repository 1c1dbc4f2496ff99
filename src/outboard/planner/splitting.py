"""Whether to split a long, proven launch, and how: by a layout, or dealt as it goes."""

from functools import lru_cache

from msgspec import Struct

from outboard.coherence.buffer import Buffer, Effect
from outboard.coherence.region import Region, size
from outboard.planner.backup import LocalBackup
from outboard.planner.dealing import Guided
from outboard.planner.home import Home
from outboard.planner.interface import Split
from outboard.planner.layouts import Candidate, Outlook, rank
from outboard.planner.review import WORTH, Launch, Review
from outboard.planner.routes import PIECE_SECONDS, Route
from outboard.planner.schedule import Fixed, Layout, Share
from outboard.protocol.analysis import Proof
from outboard.work.footprints import joined

_LONG_SECONDS = 0.25
"""A launch this long is always dealt. A shorter one is if predictions are off by this share."""
_DOUBT = 0.1

_REUSE_SECONDS = 0.05
_JOINS_KEPT = 256


class Choice(Struct):
    best: Candidate
    routes: list[Route]
    lanes: dict[int, int]
    """If it is dealt as it goes: the members, and the slabs that each is expected to run."""
    until: float
    """It may be used again until then."""

    @property
    def members(self) -> list[int]:
        return sorted(self.best.members)


class Splitter:
    """For one workload."""

    def __init__(self, proof: Proof, home: Home) -> None:
        self.proof = proof
        self._home = home
        self._choice: Choice | None = None
        self._part = lru_cache(_JOINS_KEPT)(lambda low, high: joined(proof.parts[low:high]))

    def choose(self, review: Review, whole: int) -> Choice:
        """`whole` is where the launch runs if it is not split."""
        (launch,), now, last = review.launches, review.now, self._choice
        assert launch is not None
        if last and now < last.until and set(last.members) <= set(review.able):
            return last
        routes = self._routes(review, launch)
        best = rank(routes, self._outlook(review, launch, whole))[0]
        lanes = {}
        if self._in_doubt(review, best, routes):
            lanes = {share.member: share.high - share.low for share in best.layout}
        steady = best.once < _DOUBT * best.seconds
        period = min(_REUSE_SECONDS, (now - review.notes.began) / 8) * steady
        self._choice = Choice(best, routes, lanes, now + period)
        return self._choice

    def split(self, review: Review, choice: Choice, *, backed: bool) -> Split:
        """`backed` says that the local member could run all parts."""
        now, routes, members = review.now, choice.routes, review.members
        schedule = Guided(routes, choice.lanes, now) if choice.lanes else Fixed(choice.best.layout)
        backup = None
        # Standing by holds later commands, which costs nothing if the program waits anyway.
        if backed and review.demand.waits > 0.5 and not self._sources(review) >> 1:
            backup = LocalBackup(routes, now, lambda n: setattr(members[n], "stalled", True))
        return Split(self.proof, self._part, schedule, backup, _expected_reads(review))

    # Routes

    def _routes(self, review: Review, launch: Launch) -> list[Route]:
        traffic, slabs, home = review.traffic, launch.workload.slabs, self._home.member
        middle = self._effects(review, slabs // 2, slabs // 2 + 1)

        def divided(inputs: dict[int, float]) -> tuple[float, float]:
            """The bytes that every slab needs, and those that the slabs share out."""
            common = 0.0
            for role, amount in inputs.items():
                whole = size(review.step.effects[role].needs)
                excess = max(slabs * size(middle[role].needs) - whole, 0) / (slabs - 1)
                common += amount * min(excess / whole, 1)
            return common, sum(inputs.values()) - common

        fresh, own, shared = map(divided, (traffic.fresh, traffic.own, traffic.shared))
        passed, waits = sum(traffic.passed.values()), review.demand.waits
        queues = [model.queue(review.now) for model in review.members]
        sources = self._sources(review)
        inputs = max([0.0, *[queue for n, queue in enumerate(queues) if sources >> n & 1]])
        earliest = max(inputs, min(queues[n] for n in review.able))
        routes = []
        for n in review.able:
            model = review.members[n]
            curve = launch.workload.curve(model.device)
            route = Route(n, slabs, curve, model.link, model.compression, review.timed_on(n), waits)
            route.ready = max(queues[n] - earliest, 0)
            route.common, route.inward, route.outward = *fresh, review.demand.down
            routes.append(route)
        farthest = max(route.link.round_trip for route in routes)
        for route in routes:
            # The local member's neighbour is the first server.
            far = route if route.link.remote else routes[1]
            route.halo = (far.sending if far is route else far.fetching)(own[0])
            route.halo_delay = far.link.round_trip * (1 + waits) / 2
            route.parting = farthest * bool(traffic.shared or passed)
            if route.parting and home is not None and route.member != home:
                there = review.members[home].link
                route.common += shared[0]
                route.inward += shared[1]
                route.outward, route.waits = max(route.outward, passed), 1
                route.relay = shared[0] * there.down_seconds() + there.round_trip
                route.detour = shared[1] * there.down_seconds() + passed * there.up_seconds()
        return routes

    def _outlook(self, review: Review, launch: Launch, whole: int) -> Outlook:
        def once(share: Share) -> float:
            effects = enumerate(self._effects(review, share.low, share.high))
            kept = [(e.buffer, e.needs) for role, e in effects if role not in review.traffic.shared]
            risk = self._home.risk(review, share.member) * (share.member != whole)
            return review.supplying(share.member, kept) + risk

        # A driver compiles a kernel again for parts, and keeps that for later runs.
        compiles = 0 if launch.history.record.parted else 1 + bool(self.proof.extra)
        setup = compiles * max(model.compile_seconds for model in review.members) / review.horizon
        layout: Layout = (Share(whole, 0, launch.workload.slabs),)
        incumbent = self._choice.best.layout if self._choice else ()
        return Outlook(once, review.horizon, setup, layout, incumbent)

    def _in_doubt(self, review: Review, best: Candidate, routes: list[Route]) -> bool:
        """Whether to deal as it goes. That moves the cut, and the step's own data with it."""
        used = [route for route in routes if route.member in best.members]
        if len(used) < 2:
            return False
        moving = max(route.sending(sum(review.traffic.own.values())) for route in used)
        if moving > best.seconds / 2 and all(route.curve.timings for route in used):
            return False
        if best.seconds >= _LONG_SECONDS or not all(route.curve.outlined for route in used):
            return True
        # Chunks cost the client time, so the shorter the launch, the more doubt it takes.
        bearable = _DOUBT + 20 * PIECE_SECONDS / best.seconds
        for route in used:
            up, compute, down = route.stages(0, route.slabs)
            # A link that has just changed may halve again.
            unsteady = (up + down) / (up + compute + down) / 2 * (not route.link.calm(review.now))
            if max(route.curve.error, unsteady) > bearable:
                return True
        return False

    # Parts

    def _effects(self, review: Review, low: int, high: int) -> tuple[Effect, ...]:
        if high - low == len(self.proof.parts):
            return review.step.effects
        return review.step.effects_of(self._part(low, high).accesses)

    @staticmethod
    def _sources(review: Review) -> int:
        """A bit for each member that holds some input which the client lacks."""
        sources = 0
        for effect in review.step.effects:
            for span in effect.buffer.within(effect.needs):
                sources |= span.piece.holders if span.piece.blob is None else 0
        return sources


def _expected_reads(review: Review) -> list[tuple[Buffer, Region]]:
    """The results to fetch chunk by chunk. One launch whose result goes unread ends that."""
    step = review.step
    regions: list[tuple[Buffer, Region]] = []
    for role, predictor in step.footprint.outputs:
        buffer, read = step.buffers[role], review.traffic.read.get(role, 0)
        if predictor.writes and predictor.read_at != predictor.writes:
            continue
        if read > WORTH * size(step.effects[role].writes):
            regions.append((buffer, (0, buffer.size)))
        elif predictor.steady:
            regions.append((buffer, predictor.region))
    return regions
