"""Work in the background that may open a better plan: analysis, and probes of a link.

Each is asked for only where the plan that it opens would be clearly better than the present one.
"""

import math

from msgspec.structs import replace

from outboard.config.limits import KIB
from outboard.planner.interface import PoolView, Probe, Prove
from outboard.planner.link import Compression
from outboard.planner.members import Demand, MemberModel
from outboard.planner.review import SHORT_SECONDS, WORTH, Launch, Review

SLABS = 128
SHARES = (1 / SLABS,) * SLABS

_PROOF_SECONDS = 0.03

_PROBE_SECONDS, _PROBE_BYTES = 0.005, (16 * KIB, 128 * KIB)
_PROBE_PAUSE = (0.25, 30.0)
"""Between these, probes pause for an eighth of the time since the link last changed."""
_PROBE_ENERGY = 0.01
"""Probes may use this share of what the local device would."""


def split_gain(review: Review, launch: Launch, member: int, seconds: float) -> float:
    """About what a split could save of a launch which takes so long on its member."""
    if seconds < SHORT_SECONDS or review.objective.radio:
        return 0
    demand, traffic = review.demand, review.traffic
    alone = Demand([each * seconds / launch.seconds[member] for each in launch.seconds])
    gain = 0.0
    if len(review.launches) == 1:  # In pieces, its transfers would overlap its compute.
        moving = review.members[member].moving(demand.up, demand.down)
        gain, seconds = min(moving, seconds) * review.members[member].remote, seconds + moving
        alone.up = demand.up + sum(traffic.shared.values())
        alone.down = demand.down + sum(traffic.passed.values())
    else:  # The launches around it want all of its bytes in one place.
        alone.up = alone.down = launch.workload.features.data / 2
    for other in review.members:
        if other.index != member and other.member.ready:
            far = other if other.remote else review.members[member]
            up, _, down = review.optimism(far.index)
            there = max(alone.compute[other.index], far.moving(alone.up * up, alone.down * down))
            delay = far.link.round_trip * demand.waits
            gain = max(gain, (seconds - delay) * seconds / (seconds + there))
    return gain if gain > (1 - WORTH) * seconds else 0


def seek_proof(pool: PoolView, review: Review, index: int, member: int) -> float:
    """Take up a long launch's proof, or ask for it. Returns what one on its way might save."""
    launch, command = review.launches[index], review.step.commands[index]
    if not launch or launch.workload.proof:
        return 0
    outline = launch.kernel.outline
    if outline and (proof := pool.proof(command, SHARES)):
        launch.workload.learn(proof)
        return 0
    if pool.summarised(launch.kernel) and (not outline or outline.obstacle):
        return 0
    gain = split_gain(review, launch, member, launch.seconds[member])
    alike = sum(each is not None and each.workload is launch.workload for each in review.launches)
    price = _PROOF_SECONDS if outline or launch.history.record.parted else pool.analysis_seconds
    if not launch.history.record.samples or gain * alike * review.horizon < price:
        return 0
    review.requests.append(Prove(command, SHARES, urgent=gain >= _PROOF_SECONDS))
    return gain


def watch_links(review: Review, used: list[int]) -> None:
    """Probe the servers that a repeating step does not use, and would if their links were good."""
    demand = review.demand
    paid = min(review.members[member].price(demand) for member in used)
    proven = any(each and each.workload.slabs > 1 for each in review.launches)
    for model in review.members:
        if model.member.ready and not model.stalled and paid:
            price = review.optimistic(model.index, replace(demand, up=0, down=0))
            price = price * paid / (price + paid) if proven else price
            if price < WORTH * paid and model.remote and model.index not in used:
                _probe(review, model)


def _probe(review: Review, model: MemberModel) -> None:
    """Measure an idle link, if that is due. Noise takes turns with a message, for the delay."""
    link, objective, now = model.link, review.objective, review.now
    size = min(link.up, link.down) * _PROBE_SECONDS * link.measured
    size = int(min(max(size, _PROBE_BYTES[0]), _PROBE_BYTES[1]))
    joules = objective.pause(math.inf) + size * (objective.up + objective.down)
    taking = size * (link.up_seconds() + link.down_seconds()) + link.round_trip
    steady = now - max(link.changed_at, review.notes.began)
    pause = min(max(steady / 8, _PROBE_PAUSE[0], 2 * taking), _PROBE_PAUSE[1])
    pause = max(pause, joules / (_PROBE_ENERGY * objective.local))
    if not model.member.idle:
        return
    if model.probing == model.member.sessions:
        model.probing = 0
        review.requests.append(Probe(model.index, 0))
    elif now >= max(link.used_at, model.timed_at, review.notes.began) + pause:
        model.probing, link.used_at = model.member.sessions, now
        link.carry(Compression(), Compression())
        review.requests.append(Probe(model.index, size))
