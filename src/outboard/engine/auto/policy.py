"""Placing each launch where it is predicted to cost least, and learning from how it went."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from outboard.engine.auto.choosing import COMPILE_SECONDS, TRIALS, Choice, Chooser
from outboard.engine.auto.decisions import SAMPLE_SECONDS, Watch, decision
from outboard.engine.auto.gauge import Gauge
from outboard.engine.auto.history import NOTICEABLE_SECONDS, History, Shape
from outboard.engine.auto.shapes import SHARES, Shapes
from outboard.engine.auto.traffic import expected_reads
from outboard.engine.chunks import Dealer
from outboard.planner.energy import Power
from outboard.planner.guess import trained
from outboard.planner.learned import Estimator, Learned
from outboard.planner.link import Squeeze
from outboard.planner.rescue import Rescue

if TYPE_CHECKING:
    from outboard.engine.engine import Engine
    from outboard.engine.launch import Launching
    from outboard.engine.member import Member
    from outboard.engine.program import Kernel
    from outboard.engine.task import Run

Placed = tuple[History, Shape, Watch | None]

_PLANNING_SECONDS = 0.01
"""A shape's launches run at least this long between two reviews, which keeps planning cheap."""

_CHOICE_SECONDS = 2.0
_LONG_QUEUE = 0.25
"""Work is committed no further ahead than this, so that choices rest on recent evidence."""

_EARLY_LAUNCHES = 4
_WAIT_FOR_SERVER = 0.04
"""The share of a launch's time that it may wait for a server that might never come."""

_WAIT_FOR_BUILD = 2.0
_PROBE_ENERGY = 0.01
_COMPILES, _COMPILING = 2, 0.03
"""Compiles for parts pay only in the long run. A run affords these, and this share of its time."""


class Auto:
    def __init__(self, engine: Engine, saving_energy: bool) -> None:
        self._engine = engine
        self.estimator = Estimator(trained(), Learned())
        self.power = Power() if saving_energy else None
        self.gauges = [Gauge(member) for member in engine.members]
        self._shapes = Shapes(self.estimator)
        self._histories: dict[str, History] = {}
        self._epoch = self._compiles = 0
        self._began = engine.now()
        self._last: tuple[Launching, History] | None = None
        self._ran_at = self._think = 0.0

    # What is kept between runs

    def recall(self, learned: Learned) -> None:
        self.estimator.learned = learned
        for gauge in self.gauges:
            if figures := learned.links.get(gauge.member.name):
                gauge.link.recall(*figures)

    def conclude(self) -> Learned:
        """What this run has added."""
        for history in self._histories.values():
            history.conclude()
        links = {
            gauge.member.name: (gauge.link.up, gauge.link.down, gauge.link.round_trip)
            for gauge in self.gauges
            if gauge.link.remote and gauge.link.measured
        }
        return Learned({name: each.record for name, each in self._histories.items()}, links)

    # News

    def review(self) -> None:
        self._epoch += 1
        for gauge in self.gauges:
            gauge.reset()
        self._engine.alarm = min(self._engine.alarm, self.survey())

    def survey(self) -> float:
        """Measure new links while there is nothing else to do. Returns when to look again."""
        if self.power:
            return math.inf
        transfers, now = self._engine.transfers, self._engine.now()
        return min([gauge.survey(transfers, now) for gauge in self.gauges])

    def heard(self, member: Member) -> None:
        if member.remote:
            self._epoch += self.gauges[member.index].link.hear(member.link, self._engine.now())

    def summarised(self) -> None:
        """A launch that came before its summary is proven now, for the next one's sake."""
        if self._last and self._last[0].kernel.outline:
            self._engine.analysis.proof(self._last[0], SHARES, wait=False)

    def ran(self, launch: Launching, run: Run, nanoseconds: int) -> None:
        history, shape, watch = launch.placed
        member, costs = run.member, shape.costs
        low, high = 0, costs.slabs
        if launch.dealer:
            chunk = launch.dealer.ran(member)
            low, high = chunk.low, chunk.high
        self._ran_at = now = self._engine.now()
        if nanoseconds > 0:
            seconds = min(nanoseconds / 1e9, now - run.issued)
            shape.spent += seconds
            history.timed_at[member.index] = history.launches
            if costs.observe(self.gauges[member.index].device, low, high, seconds):
                shape.epoch = -1
                if history.launches <= _EARLY_LAUNCHES and shape.spent > NOTICEABLE_SECONDS:
                    shape.choices.clear()
        if watch and launch.pending == 1:
            watch.count()

    # Placing

    def place(self, launch: Launching, members: list[Member], awaited: list[Member]) -> bool:
        """Issue a launch on some of `members`. The `awaited` may be able to run it soon."""
        now, kernel = self._engine.now(), launch.kernel
        history = kernel.history or self._meet(kernel)
        if self._last and not launch.since:
            (last, its), self._last = self._last, None
            if last.ended and not self._engine.backlog:
                its.waited += 1
                self._think = now - self._ran_at
        prove = len(members) > 1 or members[0].remote or bool(awaited)
        shape = self._shapes.find(launch, history, now, prove)
        if shape is None:
            return False
        launch.narrow(shape.proof)
        if shape.witness:
            shape.note_slack()
            shape.epoch = -1 if history.launches <= 2 * _EARLY_LAUNCHES else shape.epoch
        if awaited and self._worth_waiting(launch, history, shape, members, awaited):
            return False

        if shape.spent > _PLANNING_SECONDS and (
            shape.epoch != self._epoch or history.launches >= shape.review_at or now > shape.expires
        ):
            shape.choices.clear()
        queues = [gauge.queue(now) for gauge in self.gauges]
        situation = history.situation(launch, shape, members, queues)
        choice = shape.choices.get(situation)
        if choice is None:
            choice = self._choose(launch, history, shape, members)
            if not shape.choices:
                shape.spent, shape.epoch = 0.0, self._epoch
                shape.review_at, shape.expires = 2 * history.launches, now + _CHOICE_SECONDS
            if choice.lasting:
                shape.choices[situation] = choice
        return self._carry_out(launch, history, shape, choice, members, queues)

    def _meet(self, kernel: Kernel) -> History:
        name = f"{kernel.program.digest} {kernel.name}"
        history = History(kernel, self.estimator.learned.record(name), len(self.gauges))
        self._histories.pop(name, None)
        kernel.history = self._histories[name] = history
        if len(self._histories) > len(self.estimator.learned.kernels):
            del self._histories[next(iter(self._histories))]
        return history

    def _choose(
        self, launch: Launching, history: History, shape: Shape, members: list[Member]
    ) -> Choice:
        allowance = _COMPILES + (self._engine.now() - self._began) * _COMPILING / COMPILE_SECONDS
        thrifty = self._compiles >= allowance
        chooser = Chooser(launch, history, shape, self.gauges, self.power, self._think, thrifty)
        return chooser.choose([member.index for member in members])

    def _worth_waiting(
        self,
        launch: Launching,
        history: History,
        shape: Shape,
        members: list[Member],
        awaited: list[Member],
    ) -> bool:
        """A long launch waits, once, for a member that would shorten it by more than the wait."""
        now = self._engine.now()
        if shape.awaited is None:
            everyone = sorted(members + awaited, key=lambda member: member.index)
            without = self._choose(launch, history, shape, members).plans[0].seconds
            gain = without - self._choose(launch, history, shape, everyone).plans[0].seconds
            certain = all(member.state == "ready" or not member.remote for member in awaited)
            most = _WAIT_FOR_BUILD if certain else _WAIT_FOR_SERVER * without
            shape.awaited = now + min(gain / 2, most)
        if now < shape.awaited:
            self._engine.alarm = min(self._engine.alarm, shape.awaited)
        return now < shape.awaited

    def _carry_out(
        self,
        launch: Launching,
        history: History,
        shape: Shape,
        choice: Choice,
        members: list[Member],
        queues: list[float],
    ) -> bool:
        engine, plan = self._engine, choice.plans[0]
        indices = choice.lanes or [share.member for share in plan.layout]
        for index in indices:
            member = engine.members[index]
            blind = index not in history.timed_at and history.sent[index] >= TRIALS
            if (blind and not member.idle) or (
                queues[index] > _LONG_QUEUE and len(member.running) > 1
            ):
                member.bulky = True
                return False
        parted = bool(choice.lanes) or plan.parted
        if parted:
            assert shape.proof is not None
            able = engine.placement.can_run_parts(
                launch, shape.proof, [engine.members[n] for n in indices]
            )
            if able is None:
                return False
            if not able:
                shape.splittable, shape.layout = False, ()
                shape.choices.clear()
                return self.place(launch, members, [])

        now, watch = engine.now(), None
        if engine.journal is not None:
            if choice.brief and now < choice.brief_until and not parted:
                launch.decision = choice.brief
            else:
                launch.decision = decision(next(engine.placement.numbers), choice, engine.members)
                watch, choice.brief_until = Watch(launch, now), now + SAMPLE_SECONDS
        launch.placed = (history, shape, watch)
        self._last = (launch, history)
        history.launched(launch, shape, choice)
        for route in choice.routes:
            if route.member in indices:
                self.gauges[route.member].book(launch, plan.seconds + plan.once, now)
                history.sent[route.member] += 1
                route.carry()
        engine.placement.going_to(launch, engine.members[plan.layout[0].member])
        if not parted:
            launch.run_whole(engine.members[plan.layout[0].member])
            self._issued(launch, choice, watch)
            return True
        if not launch.supply_whole_or_fail():
            return True
        assert shape.proof is not None
        self._compiles += not history.record.parted
        history.record.parted = True
        schedule, wanted = choice.schedule(now, self.power), expected_reads(launch, choice.wanted)
        settled = not choice.lanes or history.launches > _EARLY_LAUNCHES
        if settled and choice.lasting and not any(queues):
            shape.witness = (choice, schedule, now)
        issued = partial(self._issued, launch, choice, watch)
        rescue = None
        if choice.rescuable and engine.placement.can_run_parts(launch, shape.proof, members[:1]):
            rescue = Rescue(choice.routes, now, partial(self._stalled, launch))
        return Dealer(launch, shape.proof, shape.part, schedule, rescue, wanted, issued).deal()

    def _stalled(self, launch: Launching, member: int) -> None:
        self.gauges[member].stalled(self._engine.now())
        if launch.decision:
            launch.decision = replace(launch.decision, reason="a server was late with its part")

    def _issued(self, launch: Launching, choice: Choice, watch: Watch | None) -> None:
        """What may follow a launch without delaying it."""
        if watch:
            watch.issued(launch)
            if not launch.pending:
                watch.count()
        if not (choice.ahead or choice.probes):
            return
        transfers, now = self._engine.transfers, self._engine.now()
        for gauge, effects, seconds in choice.ahead:
            if not gauge.queue(now):
                gauge.link.carry(Squeeze(), None)
                transfers.supply(gauge.member, effects)
                gauge.supplying(seconds, now)
        for gauge in choice.probes:
            pause = 0.0
            if power := self.power:
                radio, size = power.radio, gauge.probe_bytes
                joules = radio.moving(size, size, 0) + radio.pause(float("inf"))
                pause = joules / (_PROBE_ENERGY * power.watts)
            gauge.probe(transfers, now, pause)
