"""The policies that leave no choice: `local`, `remote` and `split=F`."""

from itertools import count

from outboard.planner.decision import Decision
from outboard.planner.interface import (
    BuildParts,
    Cut,
    Fail,
    Plan,
    PoolView,
    Prove,
    Split,
    Summarise,
    Timing,
    Wait,
    Whole,
)
from outboard.planner.schedule import Fixed, Share
from outboard.work.program import Program
from outboard.work.steps import Step

_WAIT = Plan(Wait())


class FixedPlanner:
    def __init__(self, pool: PoolView, policy: str) -> None:
        self._pool = pool
        name, _, share = policy.partition("=")
        self._splitting = name == "split"
        self.share = float(share or 1)
        self._whole = [Plan(Whole(member.index)) for member in pool.members]
        self._numbers = count()

    def plan(self, step: Step, able: list[int]) -> Plan:
        pool, programs = self._pool, step.template.programs
        if self._splitting and programs:
            if pool.unsettled(step):
                return _WAIT
            if not any(member.remote and member.ready for member in pool.members):
                return Plan(Fail())
            kernels = [form.kernel for form in step.template.forms if form.kernel]
            if wanted := [Summarise(each) for each in kernels if not pool.summarised(each)]:
                return Plan(Wait(), wanted)
            if 0 < self.share < 1 and len(step.commands) > 1:
                return Plan(Cut([1] * len(step.commands)))
            if 0 < self.share < 1 and len(able) > 1:
                return self._split(step, able)
        if len(able) == 1:
            return self._whole[able[0]]
        if not programs:
            return self._whole[nearest(step, able)]
        preferred = [n for n in able if pool.members[n].remote == (self.share >= 0.5)] or able
        last = programs[0].last
        return self._whole[last if last is not None and last in preferred else preferred[0]]

    def _split(self, step: Step, able: list[int]) -> Plan:
        pool, (launch,) = self._pool, step.commands
        servers = [index for index in able if pool.members[index].remote]
        on_servers = self.share if len(servers) < len(able) else 1
        shares = tuple(on_servers / len(servers) if n in servers else 1 - on_servers for n in able)
        proof = pool.proof(launch, shares)
        if proof is None:
            return Plan(Wait(), [Prove(launch, shares)])
        runnable = pool.can_run_parts(launch, proof, able)
        if runnable is None:
            return Plan(Wait(), [BuildParts(step.template.programs[0])])
        if not runnable:
            member = servers[0] if on_servers >= 0.5 else able[0]
            return Plan(
                Whole(member), decision=self._decide(proof.obstacle or "it cannot be split")
            )
        parts = proof.parts
        layout = tuple(Share(member, n, n + 1) for n, member in enumerate(able[: len(parts)]))
        split = Split(proof, lambda low, _: parts[low], Fixed(layout))
        return Plan(split, decision=self._decide("the policy"))

    def _decide(self, reason: str) -> Decision | None:
        return Decision(next(self._numbers), reason) if self._pool.journalling else None

    def idle(self) -> Plan:
        return _WAIT

    def built(self, program: Program) -> Plan:
        """Where launches must be split, their summaries are wanted as soon as can be."""
        kernels = program.kernels.values() if self._splitting else ()
        return Plan(Wait(), [Summarise(kernel) for kernel in kernels])

    def timed(self, timing: Timing) -> None:
        pass

    def measured(self, member: int) -> None:
        pass

    def changed(self) -> None:
        pass


def nearest(step: Step, able: list[int]) -> int:
    """The member that lacks least of what a step needs."""
    return min(able, key=lambda n: sum(e.buffer.lacking(e.needs, 1 << n) for e in step.effects))
