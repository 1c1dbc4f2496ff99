"""The planner of `auto` and `energy`.

A step runs whole at the working set's `home`. One that repeats may run elsewhere, or be cut
(`excursions`). A long launch may be split (`splitting`). A plan is used again for as long as the
step's repeats make a small share of its life so far, and only those that are reviewed are timed.
"""

from itertools import count, groupby

from outboard.planner import prospects
from outboard.planner.decision import Decision
from outboard.planner.excursions import Excursions
from outboard.planner.home import Home
from outboard.planner.interface import (
    BuildParts,
    Cut,
    Plan,
    PoolView,
    Prepare,
    Prove,
    Summarise,
    Wait,
    Whole,
)
from outboard.planner.learned import Estimator, Learned
from outboard.planner.members import MemberModel
from outboard.planner.objectives import TIME, Objective
from outboard.planner.observer import Observer, record_name
from outboard.planner.review import SHORT_SECONDS, Review
from outboard.planner.splitting import Splitter
from outboard.work.program import Program
from outboard.work.steps import Step

_AHEAD_SECONDS = 0.25
"""Work is committed no further ahead than this, so that plans rest on recent evidence."""

_REUSE_SHARE, _REUSE_SECONDS = 1 / 8, (0.02, 1.0)
_BLIND_LAUNCHES = 4
_LAUNCH_SECONDS = 100e-6
"""A kernel that has never been timed is sent so many launches, and enough more of this length to
fill a round trip."""

_PROOF_WAIT = 0.05
"""A launch waits for its proof for this share of what a split could gain."""

_WAIT = Plan(Wait())


class Auto:
    def __init__(self, pool: PoolView) -> None:
        self.members = [MemberModel(member) for member in pool.members]
        self._pool, self._now = pool, pool.now
        self._home = Home(pool, self.members)
        self._observer = Observer(pool, self.members, self._home)
        self._excursions = Excursions(self._home, self._observer)
        self.timed, self.conclude = self._observer.timed, self._observer.conclude
        self._numbers = count()
        self._epoch = 0
        """Rises when no plan should be used again."""
        self._held: tuple[Step | None, float] = (None, 0)
        """The launch that is waiting for its proof, and since when."""
        self._first: tuple[Review, int, float] | None = None
        """A kernel's first launch, its member, and when it will have proved long."""

    def begin(self, objective: Objective = TIME, learned: Learned | None = None) -> None:
        """Call before the first step."""
        learned = learned or Learned()
        self._observer.estimator = Estimator(self._observer.estimator.model, learned)
        for model in self.members:
            model.objective = objective
            if figures := learned.links.get(model.member.name):
                model.link.recall(*figures)

    # News

    def changed(self) -> None:
        self._epoch += 1
        for model in self.members:
            model.reset()

    def measured(self, member: int) -> None:
        model = self.members[member]
        if model.remote:
            self._epoch += model.link.hear(model.member.link, self._now())

    def built(self, program: Program) -> Plan:
        """Ask early for the summaries of kernels that an earlier run has split.

        By energy, all are asked for: a buffer that is sent needlessly costs more than they do.
        """
        learned, saving = self._observer.estimator.learned, self.members[0].objective.radio
        records = {k: learned.kernels.get(record_name(k)) for k in program.kernels.values()}
        wanted = [kernel for kernel, each in records.items() if saving or (each and each.parted)]
        return Plan(Wait(), [Summarise(kernel) for kernel in wanted])

    def idle(self) -> Plan:
        """Have a first launch analysed while it runs, once it has proved long."""
        if not self._first:
            return _WAIT
        review, member, due = self._first
        if self._now() < due and not review.step.ended:
            return Plan(Wait(due))
        self._first, (launch,) = None, review.launches
        if review.step.ended or not launch:
            return _WAIT
        gain = prospects.split_gain(review, launch, member, due - review.now)
        return Plan(Wait(), [Prove(review.step.commands[0], prospects.SHARES)] * bool(gain))

    # Planning

    def plan(self, step: Step, able: list[int]) -> Plan:
        template, parent, now = step.template, step.parent, self._now()
        given = None
        if parent and (outer := parent.template.plan) and step.place < len(outer.members):
            given = outer.members[step.place] if outer.members[step.place] in able else None
        if self._observer.watched and given is None:
            self._observer.look_back()
        notes, situation = template.plan, (able, step.footprint, given)
        fresh = notes and now < notes.until and template.repeats < notes.limit
        if fresh and notes.situation == (self._epoch, situation):
            return notes.plan  # type: ignore[no-any-return]

        for model in self.members:
            model.stalled = model.stalled and not model.member.idle
            if model.queue(now) > _AHEAD_SECONDS and model.overloaded:
                return _WAIT
        usable = [n for n in able if not self.members[n].stalled] or able
        given = given if given in usable else None
        review = self._observer.review(step, usable, now)
        review.notes.until = 0
        plan = self._place(review) if given is None else self._refine(review, given, "")
        review.notes.situation = (self._epoch, situation)
        return plan

    def _place(self, review: Review) -> Plan:
        forecast, before = self._observer.forecast, self._home.member
        ahead = forecast.remaining() or (forecast.usual(review.demand) if before is None else None)
        home = self._home.choose(review, ahead)
        if isinstance(home, Wait):
            return Plan(home, review.requests)
        self._epoch += home != before
        reason = "its data was there" if home == before else "it was predicted to cost least there"
        places = [home] * len(review.launches)
        places, reason = self._excursions.choose(review, home, self._epoch) or (places, reason)
        if held := self._hold_untimed(review, places):
            return held
        lengths, members = self._pieces(review, places)
        review.notes.members = members if len(members) > 1 else ()
        if len(members) == 1:
            return self._refine(review, members[0], reason)
        self._conclude(review, sorted(set(members)), Plan(Cut(lengths)), reason)
        return Plan(Cut(lengths), review.requests)

    def _hold_untimed(self, review: Review, places: list[int]) -> Plan | None:
        """Keep back most of a long run of launches whose time is only a guess."""
        sent: dict[object, int] = {}
        for index, launch in enumerate(review.launches):
            model = self.members[places[index]]
            if launch and not launch.history.record.timed_on(model.device):
                most = _BLIND_LAUNCHES + model.link.round_trip * model.remote / _LAUNCH_SECONDS
                sent[launch.history] = sent.get(launch.history, launch.history.untimed) + 1
                if sent[launch.history] > most and index:
                    review.notes.members = ()
                    return Plan(Cut([index, len(review.launches) - index]), review.requests)
                if sent[launch.history] > most and not model.member.idle:
                    return Plan(Wait(), review.requests)
        return None

    def _pieces(self, review: Review, places: list[int]) -> tuple[list[int], list[int]]:
        """Lengths and members. A launch that may be split is a piece by itself."""
        keys = []
        for index, (launch, member) in enumerate(zip(review.launches, places, strict=True)):
            alone = False
            if launch and len(places) > 1 and (seconds := launch.seconds[member]) >= SHORT_SECONDS:
                alone = prospects.seek_proof(self._pool, review, index, member) > 0
                if launch.workload.slabs > 1:
                    alone = prospects.split_gain(review, launch, member, seconds) > 0
            keys.append((member, index if alone else -1))
        runs = [(len(list(run)), member) for (member, _), run in groupby(keys)]
        return [length for length, _ in runs], [member for _, member in runs]

    def _refine(self, review: Review, member: int, reason: str) -> Plan:
        """Run a step on a member, or split it. With no `reason`, it is a piece of a step."""
        launch, *rest = review.launches
        if launch and not rest and launch.seconds[member] >= SHORT_SECONDS:
            gain = prospects.seek_proof(self._pool, review, 0, member)
            if self._held[0] is not review.step:
                self._held = review.step, review.now
            until = self._held[1] + gain * _PROOF_WAIT
            if launch.kernel.outline and review.now < until:
                return Plan(Wait(until), review.requests)
            if plan := self._split(review, member, reason):
                return plan
        return self._whole(review, member, reason)

    def _whole(self, review: Review, member: int, reason: str) -> Plan:
        model, (launch, *rest), now = self.members[member], review.launches, review.now
        overhead = model.moving(review.demand.up, review.demand.down) + model.link.round_trip
        if launch and not rest and not launch.history.record.samples:
            long = max(self._pool.analysis_seconds / 2, 10 * SHORT_SECONDS)
            due = now + model.queue(now) + overhead + 4 * model.compile_seconds + long
            self._first = review, member, due
        for each in filter(None, review.launches):
            each.history.untimed += not each.history.record.timed_on(model.device)
        taking = review.demand.compute[member] + overhead * review.demand.waits
        model.book(review.step, taking * (1 if model.member.idle else review.weight), now)
        note, decision = self._observer.issue(review, member), self._decide(review, member, reason)
        self._conclude(review, [member], Plan(Whole(member), decision=self._brief(reason)), reason)
        followed = bool(decision and decision.predicted)
        return Plan(Whole(member), review.requests, note, decision, followed)

    def _split(self, review: Review, member: int, reason: str) -> Plan | None:
        pool, (launch,), (command,) = self._pool, review.launches, review.step.commands
        assert launch is not None
        workload, proof = launch.workload, launch.workload.proof
        if proof is None or workload.slabs < 2 or review.objective.radio:
            return None
        if len(review.able) < 2:
            coming = [n for n in range(len(self.members)) if self._home.may_come(review, n)]
            review.requests += [Prepare(review.kernels, n) for n in coming]
            return None
        splitter = workload.splitter = workload.splitter or Splitter(proof, self._home)
        choice = splitter.choose(review, member)
        runnable = choice.best.parted and pool.can_run_parts(command, proof, choice.members)
        if runnable is None:
            review.requests.append(BuildParts(launch.kernel.program))
        if not runnable:
            return None
        local = [n for n in review.able if not self.members[n].remote]
        split = splitter.split(
            review, choice, backed=bool(local and pool.can_run_parts(command, proof, local))
        )
        predicted, launch.history.record.parted = choice.best.seconds + choice.best.once, True
        for index in choice.members:
            self.members[index].book(review.step, predicted, review.now)
        why = (
            "it was dealt in chunks, as members came free"
            if choice.lanes
            else "a split was quickest"
        )
        note = self._observer.issue(review, None)
        decision = self._decide(review, None, why, predicted)
        self._conclude(review, choice.members, None, reason)
        return Plan(split, review.requests, note, decision, bool(decision))

    def _conclude(self, review: Review, used: list[int], again: Plan | None, reason: str) -> None:
        """`again` is the plan for the step's next repeats."""
        notes, repeats, now, demand = (
            review.notes,
            review.step.template.repeats,
            review.now,
            review.demand,
        )
        for model in [self.members[n] for n in used]:
            up, down = model.compression
            model.link.carry(up if demand.up else None, down if demand.down else None)
        if reason:
            self._observer.count(review)
            if repeats:
                prospects.watch_links(review, used)
        notes.repeats, notes.stamps = repeats, review.traffic.stamps
        if again and not any(each.history.untimed for each in review.kernels):
            seconds = max(demand.compute[member] for member in used)
            least = _REUSE_SECONDS[0] * (seconds < SHORT_SECONDS)
            notes.plan, notes.limit = again, repeats + _AHEAD_SECONDS / max(seconds, 1e-9)
            notes.until = now + min(
                max((now - notes.began) * _REUSE_SHARE, least), _REUSE_SECONDS[1]
            )

    # The journal

    def _brief(self, reason: str) -> Decision | None:
        return Decision(-1, reason or "its step was cut there") if self._pool.journalling else None

    def _decide(
        self, review: Review, member: int | None, reason: str, predicted: float = 0
    ) -> Decision | None:
        if not self._pool.journalling or len(review.launches) > 1 or not reason:
            return self._brief(reason)
        demand, seconds, joules = review.demand, {}, {}
        for n in review.able:
            model, title = self.members[n], f"{self.members[n].member.name} alone"
            seconds[title] = demand.compute[n] + demand.waits * model.link.round_trip
            seconds[title] += model.moving(demand.up, demand.down)
            if review.objective.radio:
                joules[title] = model.price(demand)
            else:
                seconds[title] += review.supplying(n)
        own = "" if member is None else f"{self.members[member].member.name} alone"
        predicted, energy = seconds.pop(own, predicted), joules.pop(own, 0)
        return Decision(next(self._numbers), reason, predicted, seconds, energy, joules)
