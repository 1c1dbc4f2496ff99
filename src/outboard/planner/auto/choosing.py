"""Making a choice for a launch in a situation that has not been seen lately."""

from __future__ import annotations

from typing import NamedTuple

from msgspec import Struct

from outboard.coherence.buffer import Effect
from outboard.config.limits import IDLE_HEARTBEAT
from outboard.planner.auto.gauge import Gauge
from outboard.planner.auto.history import NOTICEABLE_SECONDS, History, Output, Shape
from outboard.planner.auto.traffic import Traffic
from outboard.planner.dealing import Guided
from outboard.planner.decision import Decision
from outboard.planner.energy import Power
from outboard.planner.plans import Outlook, Plan, price, rank
from outboard.planner.routes import Route
from outboard.planner.schedule import Fixed, Schedule, Share
from outboard.work.read_ahead import ReadPredictor
from outboard.work.steps import Step

COMPILE_SECONDS = 0.1
"""A driver builds a kernel again for parts, once, and keeps that on its disk."""

_LIFETIME = 1000
"""The launches, over all runs, that a kernel in a loop is expected to see."""

_DEALT_SECONDS = 0.003
_LONG_SECONDS = 0.25
"""Launches past the first go out in chunks if predictions are in doubt; past the second, always."""

_DOUBT = 0.1
_CHUNKS_SECONDS = 0.012
_WORTH = 0.9
"""A trial, an upload ahead or a probe needs the prospect of a score this much lower."""

TRIALS = 2
"""The launches that a member is sent on a guess."""

_STALE_LAUNCHES = 32
_PATIENT = 8
"""An upload that delays nothing may take this many horizons to repay."""


class Upload(NamedTuple):
    """One that later launches will repay."""

    gauge: Gauge
    effects: tuple[Effect, ...]
    seconds: float


class Choice(Struct):
    plans: list[Plan]
    """The one to carry out, and then its rivals."""
    routes: list[Route]
    reason: str
    alone: list[float]
    """What the launch adds to its circuit's totals."""
    feeders: list[Output]
    wanted: list[ReadPredictor]
    lanes: dict[int, int] = {}
    """If it is dealt as it goes: the members, and the slabs that each is expected to run."""
    lasting: bool = True
    """Whether it may be used again."""
    rescuable: bool = False
    """Whether the local member should stand by, to take over from a server that stalls."""
    probes: list[Gauge] = []
    """Members that a better link would make useful."""
    ahead: list[Upload] = []
    told: Decision | None = None
    """How the journal had it, for the launches that use it again."""
    brief: Decision | None = None
    brief_until: float = 0
    """Until then, such launches are journalled with their reason alone."""

    def schedule(self, now: float, power: Power | None) -> Schedule:
        if self.lanes:
            return Guided(self.routes, self.lanes, now, power)
        return Fixed(self.plans[0].layout)


class Chooser:
    def __init__(
        self,
        launch: Step,
        history: History,
        shape: Shape,
        gauges: list[Gauge],
        power: Power | None,
        now: float,
        think: float,
        thrifty: bool,
    ) -> None:
        """`thrifty` says that this run has spent its allowance for compiling."""
        self._history, self._shape, self._gauges, self._power = history, shape, gauges, power
        self._now = now
        self._traffic = traffic = Traffic(launch, history, shape, gauges)
        builds = 0 if history.record.parted else 2 if shape.proof and shape.proof.extra else 1
        # Compiling also serves later runs, and a first guess may be far too low.
        spread = 10 * history.horizon(stepping=False)
        if history.launches and not thrifty:
            spread = max(spread, _LIFETIME)
        setup = builds * COMPILE_SECONDS / spread
        horizon = history.horizon(stepping=bool(traffic.own.spread) and not traffic.read)
        quiet = now - max(gauge.link.heard_at for gauge in gauges)
        if power and power.radio.tail_seconds > IDLE_HEARTBEAT:
            quiet = 0  # Heartbeats keep such a radio awake, so using it wakes nothing.
        self._outlook = Outlook(
            traffic.supplying, traffic.unread, horizon, setup, shape.splittable,
            shape.layout, power, think, quiet,
        )  # fmt: skip

    def choose(self, members: list[int]) -> Choice:
        history, traffic, outlook = self._history, self._traffic, self._outlook
        routes = [traffic.route(self._gauges[index]) for index in members]
        alone = self._alone(routes)
        traffic.connect(routes, history.circuit.home)
        self._add_queues(routes)
        plans = rank(routes, outlook)
        best = plans[0]
        moving = best.once > max(_DOUBT * best.seconds, NOTICEABLE_SECONDS)
        if best.layout == self._shape.layout and traffic.own.spread and not self._shape.dealt:
            history.strays = history.strays + 1 if moving else 0
        reason = "it was predicted to take least " + ("modelled energy" if self._power else "time")
        choice = Choice(plans, routes, reason, alone, traffic.feeders, traffic.wanted)

        hopeful = [self._hopeful(route, routes) for route in routes]
        # Hope for a member and hope for a long loop are too much together.
        sober = outlook._replace(horizon=history.horizon(stepping=False))
        hopes = plans if (hopeful, sober) == (routes, outlook) else rank(hopeful, sober)
        worth = 1 if self._power else _WORTH  # A trial that fails costs time, more than energy.
        promising = hopes[0].score < worth * price(best.layout, hopeful, sober).score
        untried = hopes[0].members - best.members if promising else set()
        self._arrange(choice, hopes[0], untried)

        choice.ahead = self._ahead(plans[0], hopes, routes)
        for route in hopeful:
            unused = route.member not in (choice.lanes or plans[0].members)
            if unused and self._worth_probing(route, best):
                choice.probes.append(self._gauges[route.member])
        choice.lasting = not (untried or choice.ahead or moving)
        # Standing by holds later commands, which costs nothing if the program waits anyway.
        able = not (routes[0].link.remote or traffic.sources >> 1)
        choice.rescuable = able and routes[0].waits > 0.5 and not self._power
        return choice

    def _arrange(self, choice: Choice, hoped: Plan, untried: set[int]) -> None:
        """Deal the launch as it goes, or make it a trial, where its plan rests on too little."""
        best = choice.plans[0]
        affordable = best.parted or self._outlook.setup < best.seconds / 4
        dealable = self._shape.splittable and best.seconds >= _DEALT_SECONDS
        if self._power and self._history.launches:
            affordable = False  # A small trial keeps the radio up as long, and shows less.
        if dealable and ((untried and affordable) or self._in_doubt(best, choice.routes)):
            choice.lanes = dict.fromkeys(sorted(best.members | untried), 1)
            choice.lanes |= {share.member: share.high - share.low for share in best.layout}
            choice.reason = "it was dealt in chunks, as members came free"
        elif untried and self._history.launches:
            choice.plans.insert(0, price(hoped.layout, choice.routes, self._outlook))
            choice.reason = "a member that might do better had not been tried"

    def _alone(self, routes: list[Route]) -> list[float]:
        """Join the launch to its circuit, and price it on each member as if that were home."""
        history = self._history
        for feeder in self._traffic.feeders:
            if feeder.history.circuit is not history.circuit:
                feeder.history.circuit.absorb(history.circuit)
        hopeful = [self._hopeful(route, routes, boldly=False) for route in routes]
        outlook = self._outlook._replace(incumbent=(), unread=0)
        scores = {
            route.member: price((Share(route.member, 0, route.slabs, 1),), hopeful, outlook).score
            for route in routes
        }
        if history.circuit.launches:
            history.circuit.review(list(scores))
        return [scores.get(index, max(scores.values())) for index in range(len(self._gauges))]

    def _add_queues(self, routes: list[Route]) -> None:
        queues = [gauge.queue(self._now) for gauge in self._gauges]
        sources = self._traffic.sources
        inputs = max([0.0, *[queue for n, queue in enumerate(queues) if sources >> n & 1]])
        earliest = max(inputs, min(queues[route.member] for route in routes))
        for route in routes:
            route.ready = max(queues[route.member] - earliest, 0)

    def _hopeful(self, route: Route, routes: list[Route], *, boldly: bool = True) -> Route:
        """A member is given the benefit of the doubt, the more so if a trial can be small."""
        history = self._history
        boldly &= self._shape.splittable
        packing = 1 if history.sent[route.member] >= TRIALS else 1 / 10 if boldly else 1 / 2
        since = history.launches - history.timed_at.get(route.member, 0)
        if not route.timed and any(each.timed for each in routes):
            return route.hopeful(1 / 4 if boldly else 1 / 2, packing)
        stale = since >= _STALE_LAUNCHES and 2 * since >= history.launches
        return route.hopeful(0.6 if stale else 1, packing)

    def _in_doubt(self, plan: Plan, routes: list[Route]) -> bool:
        """Whether to deal as the launch goes. That moves the cut, and carried data with it."""
        if len(plan.layout) < 2:
            return False
        used = [r for r in routes if r.member in plan.members]
        if all(route.curve.timings for route in used):
            moving = max(route.sending(self._traffic.own.spread) for route in used)
            if moving > plan.seconds / 2:
                return False
        # Chunks cost the client time, so the shorter the launch, the more doubt it takes.
        bearable = _DOUBT + _CHUNKS_SECONDS / plan.seconds
        return (
            plan.seconds >= _LONG_SECONDS
            or not all(route.curve.outlined for route in used)
            or any(self._doubt(route) > bearable for route in used)
        )

    def _doubt(self, route: Route) -> float:
        """By what share a prediction may be off. A link that has just changed may halve again."""
        up, compute, down = route.stages(0, route.slabs)
        on_link = 0 if route.link.calm(self._now) else (up + down) / (up + compute + down)
        return max(route.curve.error, on_link / 2)

    def _ahead(self, plan: Plan, hopes: list[Plan], routes: list[Route]) -> list[Upload]:
        """Send lasting inputs while the launch runs elsewhere, if a better plan only lacks them."""
        steady = min(hopes, key=lambda each: each.seconds)
        gain = plan.seconds - steady.seconds
        if self._power or not self._traffic.lasting or steady.seconds > _WORTH * plan.seconds:
            return []
        if not 0 < steady.once < gain * _PATIENT * self._outlook.horizon:
            return []
        seconds = price(steady.layout, routes, self._outlook).once
        return [
            Upload(self._gauges[share.member], effects, seconds)
            for share in steady.layout
            if share.member not in plan.members and (effects := self._traffic.lasting_needs(share))
        ]

    def _worth_probing(self, route: Route, plan: Plan) -> bool:
        """Whether an unused server would be worth using over a faster link."""
        link = route.link
        if not (link.remote and route.exposed) or (link.measured and not self._history.launches):
            return False
        compute = route.stages(0, route.slabs)[1]
        if self._shape.splittable:
            compute = compute * plan.seconds / (compute + plan.seconds)
        return bool(self._power) or compute + link.round_trip * route.waits < _WORTH * plan.seconds
