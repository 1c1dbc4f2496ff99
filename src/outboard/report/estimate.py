"""How long a run would have taken on the local device alone.

That is the run's own time, less what it waited for because it has servers, plus what the local
device would have needed for the servers' kernels and builds. Those are known only as well as the
evidence allows, so each comes with a range. If the same job has run on the local device alone, that
run stands for all of this.
"""

import math
from collections import defaultdict
from enum import Enum
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from outboard.cl import constants as cl
from outboard.planner.guess import Device, trained
from outboard.protocol.messages import Description
from outboard.report.account import OTHERS, Account, Blame, Cause, Kernel, Work

_CACHED_BUILD_SECONDS = 0.04
_START_SECONDS = 0.15
"""What a build takes that the driver has seen before, and what the local worker takes to start."""

_TELLING_SECONDS = 0.001
_LIKE_SIZES = 8
"""A shorter launch says nothing of launches that are more than so many times as large."""

_MOST_TAKEN = 0.5
"""Helpers share a core with the program, so they get no more of it than this."""

_SAME_JOB, _SAME_PACE = 1.05, 2.0
"""Two runs of a command did one job if their launches, and their own times, are within these."""

_PREPARING = (Cause.BUILDS, Cause.COMPILING, Cause.JOINING)


class Evidence(Enum):
    """Where a kernel's time on the local device comes from, and by what factor that may be off."""

    ALL = "as timed there in an earlier run of this command", 1.1
    SOME = "from the launches and parts that did run there", 1.4
    ALIKE = "from the count of cores, since the devices are of one kind", 1.3
    GUESS = "guessed from the kinds of device, and from other kernels that ran on both", 2.5

    def __init__(self, words: str, spread: float) -> None:
        self.words, self.spread = words, spread


class Seconds(NamedTuple):
    likely: float
    low: float
    high: float


class Estimate(NamedTuple):
    total: Seconds
    terms: dict[str, float]
    """What the likely total is the sum of, by what each stands for."""


class LocalRun(Struct):
    """A run on the local device alone."""

    launches: int
    items: float
    own: float
    preparing: float
    """What it waited for builds, compiling and its start."""
    seconds: float


class Devices(NamedTuple):
    local: Description | None
    servers: dict[str, Description | None]
    cores: int = 1
    """Those that the command could use."""

    def of(self, member: str) -> Device:
        if member in self.servers:
            return Device.described(member, self.servers[member])
        return Device.described("", self.local)


class Timings(Struct):
    """What the runs of one command have shown."""

    kernels: dict[str, dict[str, Work]] = {}
    """By device, and by name alone: a program may write other source for another device."""
    alone: dict[str, LocalRun] = {}
    """By local device, the latest."""

    def learn(self, account: Account, devices: Devices) -> None:
        """A run's timings of a kernel replace older ones, unless those cover far more of it."""
        new: dict[tuple[str, str], Work] = defaultdict(Work)
        totals: dict[str, float] = defaultdict(float)
        for kernel in account.kernels.values():
            for member, work in kernel.work.items():
                new[devices.of(member).key, kernel.name].add(work)
                totals[kernel.name] += work.items
        for (key, name), work in new.items():
            known = self.kernels.setdefault(key, {})
            if name != OTHERS and (
                name not in known or 2 * work.items > min(known[name].items, totals[name])
            ):
                known[name] = work
        if not (account.servers or account.status or account.interrupted or account.dropped):
            sizes, preparing = (account.launches, _items(account)), _preparing(account, False)
            self.alone[devices.of("").key] = LocalRun(
                *sizes, account.own, preparing, account.seconds
            )

    def ratio(self, local: Device, server: Device) -> float | None:
        """How many times as long the local device took, over the kernels that both have run."""
        here, there = self.kernels.get(local.key, {}), self.kernels.get(server.key, {})
        known = [
            (seconds, work.seconds)
            for name, work in there.items()
            if name in here
            and _is_like(here[name], work)
            and (seconds := _scaled(here[name], work))
        ]
        if (taken := sum(each[1] for each in known)) < 10 * _TELLING_SECONDS:
            return None
        return sum(each[0] for each in known) / taken


def estimate(account: Account, devices: Devices, own: Timings, others: list[Timings]) -> Estimate:
    """`own` includes this run."""
    alone = own.alone.get(devices.of("").key)
    if alone and _is_same_job(account, alone):
        return _recalled(account, alone)
    local, kernels = devices.of(""), _kernels(account, devices, own, others)
    computing = Seconds(
        sum(kernels.values()),
        sum(seconds / evidence.spread for evidence, seconds in kernels.items()),
        sum(seconds * evidence.spread for evidence, seconds in kernels.items()),
    )
    cached = _cached_builds(account)
    preparing = Seconds(cached, cached / 2, max(cached, _preparing(account, True)))
    spared = sum(seconds for blame, seconds in account.blamed.items() if blame.offloading)
    copies = account.waited[Cause.OVERHEAD] / 2  # With a server, the client keeps its own too.
    rest = account.seconds - spared - copies
    helpers = min(account.helpers / devices.cores / account.seconds, _MOST_TAKEN) * rest
    hidden = [min(account.slack, each) * _idle_share(devices.local, local) for each in computing]
    parts = zip(computing, preparing, hidden, strict=True)
    terms = {
        "this run": account.seconds,
        "its waits for servers, the link and analysis": -spared,
        "the copies that a client keeps in case it loses a server": -copies,
        "what coding and analysis took of this machine's cores at other times": -helpers,
        **{f"the servers' kernels on the local device, {e.words}": s for e, s in kernels.items()},
        "more builds there, and its start": cached,
        "kernels that would have run beside the program's own work": -hidden[0],
    }
    return Estimate(Seconds(*[rest - helpers + c + p - h for c, p, h in parts]), terms)


def _is_same_job(account: Account, alone: LocalRun) -> bool:
    def within(factor: float, one: float, other: float) -> bool:
        return max(one, other) <= factor * min(one, other)

    return (
        within(_SAME_JOB, account.launches, alone.launches)
        and (account.policy == "remote" or within(_SAME_JOB, _items(account), alone.items))
        and within(_SAME_PACE, account.own, alone.own)
    )


def _recalled(account: Account, alone: LocalRun) -> Estimate:
    """That run may have been the one in which the local driver first compiled these programs."""
    once = max(alone.preparing - _preparing(account, False) - _cached_builds(account), 0)
    terms = {
        "an earlier run of this command on the local device, with as many launches": alone.seconds,
        "what that run compiled, which its driver is taken to have kept": -once,
    }
    likely, spread = alone.seconds - once, Evidence.ALL.spread
    return Estimate(Seconds(likely, likely / spread, alone.seconds * spread), terms)


def _items(account: Account) -> float:
    return sum(work.items for each in account.kernels.values() for work in each.work.values())


def _kernels(
    account: Account, devices: Devices, own: Timings, others: list[Timings]
) -> dict[Evidence, float]:
    """The local device's seconds for what the servers ran."""
    earlier, sums = own.kernels.get(devices.of("").key, {}), defaultdict[Evidence, float](float)
    for name in account.servers:
        ratio, fallback = _ratio(devices, name, [own, *others])
        for kernel in account.kernels.values():
            if work := kernel.work.get(name):
                timed = _timed(account, kernel, work, earlier.get(kernel.name))
                seconds, evidence = timed or (work.seconds * ratio, fallback)
                sums[evidence] += seconds
    return sums


def _timed(
    account: Account, kernel: Kernel, work: Work, earlier: Work | None
) -> tuple[float, Evidence] | None:
    """The local device's seconds for some work, if it has run that kernel."""
    if earlier and earlier.launches > kernel.launches - 0.5:
        if account.policy == "remote":  # Shown another device, a program picks other sizes.
            return earlier.seconds * work.launches / earlier.launches, Evidence.ALL
        if seconds := _scaled(earlier, work):
            return seconds, Evidence.ALL
    seconds = _scaled(kernel.work.get(account.local or ""), work) or _scaled(earlier, work)
    return (seconds, Evidence.SOME) if seconds else None


def _is_like(one: Work, other: Work) -> bool:
    """Whether their launches are of about one size."""
    sizes = one.items * other.launches, other.items * one.launches
    return max(sizes) < 2 * min(sizes)


def _scaled(timed: Work | None, wanted: Work) -> float:
    """0 if the one says nothing about the other."""
    if not (timed and timed.items and timed.launches and wanted.launches):
        return 0
    larger = (wanted.items / wanted.launches) / (timed.items / timed.launches)
    if larger > _LIKE_SIZES and timed.seconds / timed.launches < _TELLING_SECONDS:
        return 0
    return timed.seconds * wanted.items / timed.items


def _ratio(devices: Devices, server: str, runs: list[Timings]) -> tuple[float, Evidence]:
    """How many times as long as a server the local device takes, on a kernel that it never ran."""
    local, there = devices.of(""), devices.of(server)
    model = trained()
    guess = model.speed(there) / model.speed(local)
    kinds = [
        each and [each.info.get(name) for name in ("NAME", "DRIVER_VERSION")]
        for each in (devices.local, devices.servers[server])
    ]
    if kinds[0] == kinds[1]:
        return guess, Evidence.ALIKE
    votes = [guess, *filter(None, (run.ratio(local, there) for run in runs))]
    return math.exp(fmean(map(math.log, votes))), Evidence.GUESS


def _cached_builds(account: Account) -> float:
    """The builds that only servers did, on a driver that has seen them before; and its start."""
    local = account.members[account.local].programs if account.local else {}
    built = {digest: s for each in account.servers.values() for digest, s in each.programs.items()}
    lacking = [seconds for digest, seconds in built.items() if digest not in local]
    cached = sum(min(seconds, _CACHED_BUILD_SECONDS) for seconds in lacking)
    return cached + (0 if account.local else _START_SECONDS)


def _preparing(account: Account, offloading: bool) -> float:
    return sum(account.blamed.get(Blame(cause, offloading), 0) for cause in _PREPARING)


def _idle_share(description: Description | None, local: Device) -> float:
    """How much of the local device is free while the program itself works."""
    kind = description.info.get("TYPE") if description else None
    on_cpu = isinstance(kind, int) and kind & cl.DEVICE_TYPE_CPU
    return 1 - 1 / local.cores if on_cpu else 1
