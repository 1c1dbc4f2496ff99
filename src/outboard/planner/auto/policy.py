"""Placing each launch where it is predicted to cost least, and learning from how it went."""

from __future__ import annotations

import math
from itertools import count

from outboard.planner import interface as p
from outboard.planner.auto.choosing import COMPILE_SECONDS, TRIALS, Choice, Chooser
from outboard.planner.auto.decisions import SAMPLE_SECONDS, decision
from outboard.planner.auto.gauge import Gauge
from outboard.planner.auto.history import NOTICEABLE_SECONDS, History, Shape
from outboard.planner.auto.shapes import Shapes
from outboard.planner.auto.traffic import expected_reads
from outboard.planner.energy import Power
from outboard.planner.fixed import nearest
from outboard.planner.guess import trained
from outboard.planner.interface import PoolView, Request
from outboard.planner.learned import Estimator, Learned
from outboard.planner.link import Squeeze
from outboard.planner.rescue import Rescue
from outboard.work.program import Kernel
from outboard.work.steps import Step

_PLANNING_SECONDS = 0.01
"""A shape's launches run at least this long between two reviews, which keeps planning cheap."""

_CHOICE_SECONDS = 2.0
_LONG_QUEUE = 0.25
"""Work is committed no further ahead than this, so that choices rest on recent evidence."""

_UNDECIDED = -1
_EARLY_LAUNCHES = 4
_WAIT_FOR_SERVER = 0.04
"""The share of a launch's time that it may wait for a server that might never come."""

_WAIT_FOR_BUILD = 2.0
_PROBE_ENERGY = 0.01
_COMPILES, _COMPILING = 2, 0.03
"""Compiles for parts pay only in the long run. A run affords these, and this share of its time."""


class Auto:
    def __init__(self, pool: PoolView, saving_energy: bool) -> None:
        self._pool = pool
        self._numbers = count()
        self.estimator = Estimator(trained(), Learned())
        self.power = Power() if saving_energy else None
        self.gauges = [Gauge(member) for member in pool.members]
        self._shapes = Shapes(self.estimator, pool)
        self._histories: dict[str, History] = {}
        self._epoch = self._compiles = 0
        self._began = pool.now()
        self._last: tuple[Step, History] | None = None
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

    def changed(self) -> None:
        self._epoch += 1
        for gauge in self.gauges:
            gauge.reset()

    def idle(self) -> p.Plan:
        """Measure new links while there is nothing else to do."""
        requests: list[Request] = []
        now = self._pool.now()
        surveys = [] if self.power else [gauge.survey(requests, now) for gauge in self.gauges]
        return p.Plan(p.Wait(min(surveys, default=math.inf)), requests)

    def measured(self, member: int) -> None:
        gauge = self.gauges[member]
        if gauge.member.remote:
            self._epoch += gauge.link.hear(gauge.member.link, self._pool.now())

    def timed(self, timing: p.Timing) -> None:
        history, shape = timing.note
        chunk, costs, (nanoseconds,) = timing.chunk, shape.costs, timing.nanoseconds
        low, high = (chunk.low, chunk.high) if chunk else (0, costs.slabs)
        self._ran_at = now = self._pool.now()
        if nanoseconds > 0:
            seconds = min(nanoseconds / 1e9, now - timing.issued)
            shape.spent += seconds
            history.timed_at[timing.member] = history.launches
            if costs.observe(self.gauges[timing.member].device, low, high, seconds):
                shape.epoch = -1
                if history.launches <= _EARLY_LAUNCHES and shape.spent > NOTICEABLE_SECONDS:
                    shape.choices.clear()

    # Placing

    def plan(self, step: Step, able: list[int]) -> p.Plan:
        template = step.template
        if len(step.commands) > 1:
            # Short launches that all went to one member go there together, until the next review.
            member, until = template.plan or (None, 0)
            if member in able and template.repeats < until:
                return p.Plan(p.Whole(member))
            template.plan = (_UNDECIDED, 2 * template.repeats + 1)
            return p.Plan(p.Cut([1] * len(step.commands)))
        if not template.programs:
            source, target = step.commands[0].buffers
            target.made = source.made or target.made
            return p.Plan(p.Whole(nearest(step, able)))
        plan = self._place(step, able, [])
        if step.parent and step.parent.template.plan and not isinstance(plan.action, p.Wait):
            member, until = step.parent.template.plan
            short = isinstance(plan.action, p.Whole) and plan.note[1].seconds < NOTICEABLE_SECONDS
            chosen = plan.action.member if isinstance(plan.action, p.Whole) and short else None
            agreed = chosen if member in (_UNDECIDED, chosen) else None
            step.parent.template.plan = agreed, until
        return plan

    def _place(self, launch: Step, members: list[int], requests: list[Request]) -> p.Plan:
        pool, kernel = self._pool, launch.commands[0].form.launch[0]
        now, history = pool.now(), kernel.history or self._meet(kernel)
        awaited = pool.awaited(launch) if len(members) < len(self.gauges) else []
        if self._last:
            (last, its), self._last = self._last, None
            if last.ended and not pool.queued:
                its.waited += 1
                self._think = now - self._ran_at
        prove = len(members) > 1 or pool.members[members[0]].remote or bool(awaited)
        shape = self._shapes.find(launch, history, prove, requests)
        if isinstance(shape, float):
            return p.Plan(p.Wait(shape), requests)
        if shape.witness:
            shape.note_slack()
            shape.epoch = -1 if history.launches <= 2 * _EARLY_LAUNCHES else shape.epoch
        if awaited and now < (until := self._awaiting(launch, history, shape, members, awaited)):
            return p.Plan(p.Wait(until), requests)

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
        return self._plan_of(launch, history, shape, choice, members, queues, requests)

    def _meet(self, kernel: Kernel) -> History:
        name = f"{kernel.program.digest} {kernel.name}"
        history = History(kernel, self.estimator.learned.record(name), len(self.gauges))
        self._histories.pop(name, None)
        kernel.history = self._histories[name] = history
        if len(self._histories) > len(self.estimator.learned.kernels):
            del self._histories[next(iter(self._histories))]
        return history

    def _choose(self, launch: Step, history: History, shape: Shape, members: list[int]) -> Choice:
        now = self._pool.now()
        thrifty = self._compiles >= _COMPILES + (now - self._began) * _COMPILING / COMPILE_SECONDS
        setting = (self.gauges, self.power, now, self._think, thrifty)
        return Chooser(launch, history, shape, *setting).choose(members)

    def _awaiting(
        self, launch: Step, history: History, shape: Shape, members: list[int], awaited: list[int]
    ) -> float:
        """A long launch waits, once, for a member that would shorten it by more than the wait."""
        if shape.awaited is None:
            without = self._choose(launch, history, shape, members).plans[0].seconds
            everyone = sorted(members + awaited)
            gain = without - self._choose(launch, history, shape, everyone).plans[0].seconds
            coming = [self._pool.members[index] for index in awaited]
            certain = all(member.ready or not member.remote for member in coming)
            most = _WAIT_FOR_BUILD if certain else _WAIT_FOR_SERVER * without
            shape.awaited = self._pool.now() + min(gain / 2, most)
        return shape.awaited

    def _plan_of(
        self,
        launch: Step,
        history: History,
        shape: Shape,
        choice: Choice,
        members: list[int],
        queues: list[float],
        requests: list[Request],
    ) -> p.Plan:
        pool, plan, (command,) = self._pool, choice.plans[0], launch.commands
        indices = list(choice.lanes) or [share.member for share in plan.layout]
        for index in indices:
            member = pool.members[index]
            blind = index not in history.timed_at and history.sent[index] >= TRIALS
            if (blind and not member.idle) or (
                queues[index] > _LONG_QUEUE and member.unfinished > 1
            ):
                return p.Plan(p.Wait(), requests)
        parted = bool(choice.lanes) or plan.parted
        if parted:
            assert shape.proof is not None
            able = pool.can_run_parts(command, shape.proof, indices)
            if able is None:
                return p.Plan(p.Wait(), [*requests, p.BuildParts(launch.template.programs[0])])
            if not able:
                shape.splittable, shape.layout = False, ()
                shape.choices.clear()
                return self._place(launch, members, requests)

        now, told, followed = pool.now(), None, False
        if pool.journalling:
            if choice.brief and now < choice.brief_until and not parted:
                told = choice.brief
            else:
                told = decision(next(self._numbers), choice, pool.members)
                followed, choice.brief_until = True, now + SAMPLE_SECONDS
        self._last = (launch, history)
        history.launched(launch, shape, choice)
        for route in choice.routes:
            if route.member in indices:
                self.gauges[route.member].book(launch, plan.seconds + plan.once, now)
                history.sent[route.member] += 1
                route.carry()
        self._add_errands(choice, requests)
        if not parted:
            return p.Plan(
                p.Whole(plan.layout[0].member), requests, (history, shape), told, followed
            )
        assert shape.proof is not None
        self._compiles += not history.record.parted
        history.record.parted = True
        schedule, wanted = choice.schedule(now, self.power), expected_reads(launch, choice.wanted)
        settled = not choice.lanes or history.launches > _EARLY_LAUNCHES
        if settled and choice.lasting and not any(queues):
            shape.witness = (choice, schedule, now)
        rescue = None
        if choice.rescuable and pool.can_run_parts(command, shape.proof, members[:1]):
            rescue = Rescue(choice.routes, now, lambda n: self.gauges[n].stalled(pool.now()))
        split = p.Split(shape.proof, shape.part, schedule, rescue, wanted)
        return p.Plan(split, requests, (history, shape), told, followed)

    def _add_errands(self, choice: Choice, requests: list[Request]) -> None:
        """What may follow a launch without delaying it."""
        now = self._pool.now()
        for gauge, effects, seconds in choice.ahead:
            if not gauge.queue(now):
                gauge.link.carry(Squeeze(), None)
                requests.append(p.Prefetch(gauge.member.index, effects))
                gauge.supplying(seconds, now)
        for gauge in choice.probes:
            pause = 0.0
            if power := self.power:
                radio, size = power.radio, gauge.probe_bytes
                joules = radio.moving(size, size, 0) + radio.pause(float("inf"))
                pause = joules / (_PROBE_ENERGY * power.watts)
            gauge.probe(requests, now, pause)
