"""Work in the background that may open a better plan: analysis, uploads ahead, and probes.

Each is asked for only where the plan that it opens would be clearly better than the present one.
"""

from msgspec.structs import replace

from outboard.planner.interface import PoolView, Prefetch, Prove, Summarise
from outboard.planner.link import Compression
from outboard.planner.members import Demand
from outboard.planner.probing import Prober
from outboard.planner.review import WORTH, Launch, Review

SLABS = 128
SHARES = (1 / SLABS,) * SLABS

SPLIT_SECONDS = 0.003
"""A shorter launch is never split."""

ANALYSIS_SECONDS = 0.03
_ANALYSIS_FACTOR = 4
"""A kernel is analysed once that might have saved this much, plus so many times what the analyst
has cost so far."""

_PATIENT = 8
"""An upload that delays nothing may take this many horizons to repay."""

_PROBE_ENERGY = 0.01


def split_gain(review: Review, launch: Launch, member: int, seconds: float) -> float:
    """The most that a split could save of a launch which takes so long on its member."""
    if seconds < SPLIT_SECONDS or review.objective.radio:
        return 0
    scale, demand = seconds / launch.seconds[member], review.demand
    alone = Demand([each * scale for each in launch.seconds])
    if len(review.launches) == 1:
        alone = replace(demand, compute=alone.compute)
    moving = review.working_set.transfer(member, alone.up, alone.down)
    gain, seconds = min(moving, seconds), seconds + moving
    for other in review.members:
        if other.index != member and other.member.ready:
            there = review.optimistic(other.index, replace(alone, waits=0))
            delay = other.link.round_trip * demand.waits
            gain = max(gain, (seconds - delay) * seconds / (seconds + there))
    return gain if gain > (1 - WORTH) * seconds else 0


def worth_analysing(pool: PoolView, prospect: float) -> bool:
    return prospect >= ANALYSIS_SECONDS + _ANALYSIS_FACTOR * pool.analysis_seconds


def seek_proof(pool: PoolView, review: Review, index: int, member: int) -> bool:
    """Take up a long launch's proof, or ask for it. True if it is on its way."""
    launch, command = review.launches[index], review.step.commands[index]
    if not (launch and pool.analysing) or launch.workload.proof:
        return False
    workload, history, outline = launch.workload, launch.history, launch.kernel.outline
    if outline and (proof := pool.proof(command, SHARES)):
        workload.learn(proof)
        return False
    launch.gain = split_gain(review, launch, member, launch.seconds[member])
    seen, workload.seen = workload.seen, True
    if not launch.gain or (pool.summarised(launch.kernel) and not outline):
        return False
    if outline:
        wanted = not outline.obstacle and (seen or launch.gain >= ANALYSIS_SECONDS)
    else:
        ahead = sum(each.gain for each in review.launches if each and each.history is history)
        wanted = history.record.parted or worth_analysing(pool, history.prospect + ahead)
    if wanted:
        review.requests.append(Prove(command, SHARES, urgent=launch.gain >= ANALYSIS_SECONDS))
    return wanted


def look_ahead(pool: PoolView, review: Review, used: list[int], probers: list[Prober]) -> None:
    """For a step that repeats, and is going to the members `used`."""
    working_set, demand, traffic = review.working_set, review.demand, review.traffic
    paid = min(working_set.price(member, demand) for member in used)
    splittable = review.divisible(used[0])

    def gain(price: float) -> float:
        price = price * paid / (price + paid) if splittable and paid else price
        return paid - price if price < WORTH * paid else 0

    best = 0.0
    for model in review.members:
        index, link = model.index, model.link
        if not model.member.ready or model.stalled:
            continue
        unburdened = gain(review.optimistic(index, replace(demand, up=0, down=0)))
        steady = gain(review.optimistic(index, demand)) * (index not in used)
        best = max(best, unburdened if len(review.launches) > 1 else steady)
        if index in used or not model.remote or model.queue(review.now):
            continue
        lacking = tuple(e for e in traffic.lasting if e.buffer.lacking(e.needs, model.bit))
        upload = working_set.supplying(index, [(e.buffer, e.needs) for e in lacking])
        if (
            index in review.able
            and 0 < upload < steady * _PATIENT * review.horizon
            and not review.objective.radio
        ):
            link.carry(Compression(), None)
            model.book_link(upload, review.now)
            review.requests.append(Prefetch(index, lacking))
        elif unburdened and (demand.up or demand.down or upload or not link.measured):
            size, objective = probers[index].size, review.objective
            price = objective.pause(float("inf")) + size * (objective.up + objective.down)
            pause = price / (_PROBE_ENERGY * objective.local)
            probers[index].probe(review.requests, review.now, pause)

    # Summaries tell inputs from outputs, without which there is no cut and no upload ahead.
    review.notes.prospect += best * review.weight / review.objective.local
    kernels = {each.kernel for each in review.launches if each and not pool.summarised(each.kernel)}
    if best and kernels and worth_analysing(pool, review.notes.prospect / len(kernels)):
        review.requests.append(Summarise(min(kernels, key=lambda each: each.name)))
