"""The planner of `auto` and `energy`.

A step runs whole at its working set's home (`homes`). One that repeats may run elsewhere, or be cut
(`cuts`). A long launch may be split (`splitting`). A plan is used again for as long as the step's
repeats make a small share of its life so far, and only those that are reviewed are timed.
"""

import math
from itertools import count, groupby

from outboard.planner import cuts, prospects
from outboard.planner.decision import Decision
from outboard.planner.homes import Budget, Homes
from outboard.planner.interface import (
    BuildParts,
    Cut,
    Plan,
    PoolView,
    Prove,
    Request,
    Summarise,
    Wait,
    Whole,
)
from outboard.planner.learned import Learned
from outboard.planner.members import MemberModel
from outboard.planner.objectives import TIME, Objective
from outboard.planner.observer import Observer, record_name
from outboard.planner.probing import Prober
from outboard.planner.review import WORTH, Review
from outboard.planner.splitting import Splitter
from outboard.work.program import Program
from outboard.work.steps import Step

_AHEAD_SECONDS = 0.25
"""Work is committed no further ahead than this, so that plans rest on recent evidence."""

_REUSE_SHARE, _REUSE_SECONDS = 1 / 8, 1.0
_BLIND_LAUNCHES = 4
"""A kernel that has never been timed is sent this many launches, and more over a long link."""

_PROOF_WAIT = 0.05
"""A launch waits for its proof for this share of what a split could gain."""

_WAIT_AGAIN = 4
"""A member that was waited for in vain is waited for again only for this many times the gain."""

_WAIT = Plan(Wait())


class Auto:
    def __init__(self, pool: PoolView) -> None:
        self.members = [MemberModel(member) for member in pool.members]
        self.observer = Observer(pool, self.members)
        self.timed = self.observer.timed
        self._pool, self._now = pool, pool.now
        self._probers = [Prober(model) for model in self.members]
        self._budget = Budget(pool.now())
        self._homes = Homes(pool, self._budget)
        self._numbers = count()
        self._epoch = 0
        """Rises when no plan should be used again."""
        self._waiting: tuple[Step | None, float] = (None, 0)
        """The step that is being held back, and since when."""
        self._unknown: tuple[Review, int, float] | None = None
        """A kernel's first launch, its member, and when it will have proved long."""

    def begin(self, objective: Objective = TIME, learned: Learned | None = None) -> None:
        """Call before the first step."""
        self.observer.objective = objective
        self.observer.estimator.learned = learned = learned or Learned()
        for model, prober in zip(self.members, self._probers, strict=True):
            if figures := learned.links.get(model.member.name):
                model.link.recall(*figures)
            if objective.radio:
                prober.surveying.clear()

    def conclude(self) -> Learned:
        """What this run has added."""
        links = {
            model.member.name: (model.link.up, model.link.down, model.link.round_trip)
            for model in self.members
            if model.remote and model.link.measured
        }
        return Learned(self.observer.conclude(), links)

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
        learned, saving = self.observer.estimator.learned, self.observer.objective.radio
        records = {k: learned.kernels.get(record_name(k)) for k in program.kernels.values()}
        wanted = [kernel for kernel, each in records.items() if saving or (each and each.parted)]
        return Plan(Wait(), [Summarise(kernel) for kernel in wanted])

    def idle(self) -> Plan:
        if not (self._unknown or any(each.surveying for each in self._probers)):
            return _WAIT
        requests: list[Request] = []
        now = self._now()
        alarms = [prober.survey(requests, now) for prober in self._probers]
        return Plan(Wait(min([*alarms, self._watch(requests, now)])), requests)

    def _watch(self, requests: list[Request], now: float) -> float:
        """Have a first launch analysed while it runs, once it has proved long."""
        if not self._unknown:
            return math.inf
        review, member, due = self._unknown
        if now < due and not review.step.ended:
            return due
        self._unknown, (launch,) = None, review.launches
        if launch and not review.step.ended:
            gain = prospects.split_gain(review, launch, member, 2 * prospects.ANALYSIS_SECONDS)
            if prospects.worth_analysing(self._pool, 2 * gain):
                requests.append(Prove(review.step.commands[0], prospects.SHARES))
        return math.inf

    # Planning

    def plan(self, step: Step, able: list[int]) -> Plan:
        template, parent, now = step.template, step.parent, self._now()
        given = None
        if parent and (outer := parent.template.plan) and step.place < len(outer.members):
            given = outer.members[step.place] if outer.members[step.place] in able else None
        if self.observer.watched and given is None:
            self.observer.look_back()
        notes, situation = template.plan, (self._epoch, able, step.footprint, given)
        if (
            notes
            and now < notes.until
            and template.repeats < notes.limit
            and situation == notes.situation
        ):
            return notes.plan  # type: ignore[no-any-return]

        for model in self.members:
            model.stalled = model.stalled and not model.member.idle
            if model.queue(now) > _AHEAD_SECONDS and model.overloaded:
                return _WAIT
        usable = [n for n in able if not self.members[n].stalled] or able
        review = self.observer.review(step, usable, now)
        review.notes.until = 0
        plan = self._place(review) if given is None else self._refine(review, given, "")
        review.notes.situation = (self._epoch, *situation[1:])
        return plan

    def _since(self, review: Review) -> float:
        """When a step was first held back."""
        if self._waiting[0] is not review.step:
            self._waiting = review.step, review.now
        return self._waiting[1]

    def _place(self, review: Review) -> Plan:
        working_set, since = review.working_set, self._since(review)
        home = self._homes.choose(review)
        if home.awaited is not None:
            awaited = self.members[home.awaited]
            if home.patience > _WAIT_AGAIN * awaited.waited and review.now < since + home.patience:
                return Plan(Wait(since + home.patience), review.requests)
            awaited.waited = max(awaited.waited, review.now - since)
        for member in review.able:
            self.members[member].waited = 0
        if held := self._hold_untimed(review, home.member):
            return held
        if home.member != working_set.home:
            self._epoch += working_set.home is not None
            self._budget.spend(home.exploring)
            working_set.move(home.member)
        self._homes.latest = home.member

        places, reason = [home.member] * len(review.launches), home.reason
        known = review.step.template.repeats > 1 and review.timed_on(home.member)
        if known and len(review.able) > 1 and (better := self._away(review, home.member)):
            places, reason = better, "it cost least there, with what it takes from others"
        lengths, members = self._pieces(review, places)
        review.notes.members = members if len(members) > 1 else ()
        if len(members) == 1:
            return self._refine(review, members[0], reason)
        self._conclude(review, sorted(set(members)), Plan(Cut(lengths)), reason)
        return Plan(Cut(lengths), review.requests)

    def _hold_untimed(self, review: Review, member: int) -> Plan | None:
        """Keep back most of a long run of launches whose time is only a guess."""
        model = self.members[member]
        most = _BLIND_LAUNCHES + int(model.link.round_trip * model.remote * 1e4)
        sent: dict[object, int] = {}
        for index, launch in enumerate(review.launches):
            if launch and not launch.history.record.timed_on(model.device):
                sent[launch.history] = sent.get(launch.history, launch.history.untimed) + 1
                if sent[launch.history] > most and index:
                    review.notes.members = ()
                    return Plan(Cut([index, len(review.launches) - index]), review.requests)
                if sent[launch.history] > most and not model.member.idle:
                    return Plan(Wait(), review.requests)
        return None

    def _away(self, review: Review, home: int) -> list[int] | None:
        """Members for a repeating step's commands, if they are better not all at home."""
        length, working_set, notes = len(review.launches), review.working_set, review.notes
        prices = {n: working_set.price(n, review.demand) for n in review.able}
        if prices[home] < prospects.SPLIT_SECONDS * review.objective.local:
            return None
        options = [
            [n] * length for n in review.able if n == home or prices[n] < WORTH * prices[home]
        ]
        summarised = all(each is None or each.kernel.outline for each in review.launches)
        if length > 1 and summarised and not self.members[review.able[0]].remote:
            repeats = review.step.template.repeats
            if (
                not notes.cut
                or repeats > 2 * notes.cut[0]
                or notes.cut[1] != (self._epoch, review.able)
            ):
                server = min(review.able[1:], key=prices.__getitem__)
                notes.cut = (
                    repeats,
                    (self._epoch, review.able),
                    cuts.best_cut(review, home, review.able[0], server),
                )
            options += [notes.cut[2]] if notes.cut[2] else []
        if len(options) == 1:
            return None

        def score(places: list[int]) -> float:
            once = sum(review.compiling(n, review.histories) for n in set(places))
            once += sum(self._homes.risk(review, n) for n in set(places) - {home})
            queue = max(self.members[n].queue(review.now) for n in set(places))
            if len(set(places)) == 1:
                kept = [
                    e for n, e in enumerate(review.step.effects) if n not in review.traffic.shared
                ]
                once += working_set.supplying(places[0], [(e.buffer, e.needs) for e in kept])
            return cuts.steady_price(review, home, places) + once / review.horizon + queue

        best = min(options, key=score)
        return None if set(best) == {home} else best

    def _pieces(self, review: Review, places: list[int]) -> tuple[list[int], list[int]]:
        """Lengths and members. A launch that may be split is a piece by itself."""
        if len(places) == 1:
            return [1], places
        keys = []
        for index, (launch, member) in enumerate(zip(review.launches, places, strict=True)):
            alone = False
            if launch and launch.seconds[member] >= prospects.SPLIT_SECONDS:
                alone = prospects.seek_proof(self._pool, review, index, member)
                if launch.workload.slabs > 1:
                    alone = prospects.split_gain(review, launch, member, launch.seconds[member]) > 0
            keys.append((member, index if alone else -1))
        runs = [(len(list(run)), member) for (member, _), run in groupby(keys)]
        return [length for length, _ in runs], [member for _, member in runs]

    def _refine(self, review: Review, member: int, reason: str) -> Plan:
        """Run a step on a member, or split it. With no `reason`, it is a piece of a step."""
        launch, *rest = review.launches
        if launch and not rest and launch.seconds[member] >= prospects.SPLIT_SECONDS:
            coming = prospects.seek_proof(self._pool, review, 0, member)
            until = self._since(review) + launch.gain * _PROOF_WAIT
            if coming and launch.kernel.outline and review.now < until:
                return Plan(Wait(until), review.requests)
            if plan := self._split(review, member, reason):
                return plan
        return self._whole(review, member, reason)

    def _whole(self, review: Review, member: int, reason: str) -> Plan:
        model, (launch, *rest) = self.members[member], review.launches
        seconds = review.demand.compute[member]
        taking = model.price(TIME, review.demand, review.working_set.compression[member])
        if launch and not rest and not launch.history.record.samples and self._pool.analysing:
            overheads = taking - seconds + 4 * model.compile_seconds + model.queue(review.now)
            due = review.now + overheads + 2 * prospects.ANALYSIS_SECONDS
            self._unknown = review, member, due
        for each in review.launches:
            if each and not each.history.record.timed_on(model.device):
                each.history.untimed += 1
        model.book(review.step, taking * (1 if model.member.idle else review.weight), review.now)
        note, decision = (
            self.observer.issue(review, member),
            self._decide(review, member, reason),
        )
        self._conclude(review, [member], Plan(Whole(member), decision=self._brief(reason)), reason)
        return Plan(
            Whole(member), review.requests, note, decision, bool(decision and decision.predicted)
        )

    def _split(self, review: Review, member: int, reason: str) -> Plan | None:
        pool, (launch,), (command,) = self._pool, review.launches, review.step.commands
        assert launch is not None
        workload, proof = launch.workload, launch.workload.proof
        if proof is None or workload.slabs < 2 or review.objective.radio:
            return None
        if len(review.able) < 2:
            review.requests += self._homes.invite(review)
            return None
        splitter = workload.splits = workload.splits or Splitter(proof)
        risks = [self._homes.risk(review, model.index) for model in self.members]
        choice = splitter.choose(review, member, self._budget, risks)
        runnable = choice.parted and pool.can_run_parts(command, proof, choice.members)
        if runnable is None:
            review.requests.append(BuildParts(launch.kernel.program))
        if not runnable:
            return None
        backed = not self.members[review.able[0]].remote and pool.can_run_parts(
            command, proof, review.able[:1]
        )
        split = splitter.split(review, choice, backed=bool(backed))
        predicted, launch.history.record.parted = choice.best.seconds + choice.best.once, True
        for index in choice.members:
            self.members[index].book(review.step, predicted, review.now)
        why = (
            "it was dealt in chunks, as members came free"
            if choice.lanes
            else "a split was quickest"
        )
        note, decision = (
            self.observer.issue(review, None),
            self._decide(review, None, why, predicted),
        )
        self._conclude(review, choice.members, None, reason)
        return Plan(split, review.requests, note, decision, bool(decision))

    def _conclude(self, review: Review, used: list[int], again: Plan | None, reason: str) -> None:
        """`again` is the plan for the step's next repeats."""
        notes, repeats, now = review.notes, review.step.template.repeats, review.now
        for member in used:
            up, down = review.working_set.compression[member]
            demand = review.demand
            self.members[member].link.carry(
                up if demand.up else None, down if demand.down else None
            )
            self._probers[member].surveying.clear()
        if reason and repeats:
            prospects.look_ahead(self._pool, review, used, self._probers)
        self.observer.count(review, whole=bool(reason))
        if again and not any(each.untimed for each in review.histories):
            seconds = max(review.demand.compute[member] for member in used)
            notes.plan, notes.limit = again, repeats + _AHEAD_SECONDS / max(seconds, 1e-9)
            notes.until = now + min((now - notes.began) * _REUSE_SHARE, _REUSE_SECONDS)

    # The journal

    def _brief(self, reason: str) -> Decision | None:
        return Decision(-1, reason or "its step was cut there") if self._pool.journalling else None

    def _decide(
        self, review: Review, member: int | None, reason: str, predicted: float = 0
    ) -> Decision | None:
        if not self._pool.journalling or len(review.launches) > 1 or not reason:
            return self._brief(reason)
        working_set, seconds, joules = review.working_set, {}, {}
        for n in review.able:
            model, title = self.members[n], f"{self.members[n].member.name} alone"
            seconds[title] = model.price(TIME, review.demand, working_set.compression[n])
            if review.objective.radio:
                joules[title] = working_set.price(n, review.demand)
            else:
                seconds[title] += review.supplying(n)
        own = "" if member is None else f"{self.members[member].member.name} alone"
        predicted, energy = seconds.pop(own, predicted), joules.pop(own, 0)
        return Decision(next(self._numbers), reason, predicted, seconds, energy, joules)
