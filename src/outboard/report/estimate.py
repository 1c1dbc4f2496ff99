"""How long a run would have taken on the local device alone.

That is the run's own time, less what it waited for because it has servers, plus what the local
device would have needed for the servers' kernels and builds. Those are known only as well as the
evidence allows, so each comes with a range.
"""

import math
from collections import defaultdict
from enum import Enum
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from outboard.cl import constants as cl
from outboard.planner.guess import Device
from outboard.protocol.messages import Description
from outboard.report.account import OTHERS, Account, Blame, Cause, Kernel, Work

_VECTORISING = 2.0
"""How much faster a core runs others' programs under a vectorising driver than under PoCL."""

_CACHED_BUILD_SECONDS = 0.04
_START_SECONDS = 0.15
"""What a build takes that the driver has seen before, and what the local worker takes to start."""

_TELLING_SECONDS = 0.001
_LIKE_SIZES = 8
"""A shorter launch says nothing of launches that are more than so many times as large."""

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
    spared: float
    """The waits that servers caused."""
    kernels: dict[Evidence, float]
    preparing: float
    hidden: float
    """The kernels' seconds that the program's own work would have covered."""


class Devices(NamedTuple):
    local: Description | None
    servers: dict[str, Description | None]

    def of(self, member: str) -> Device:
        if member in self.servers:
            return Device.described(member, self.servers[member])
        return Device.described("", self.local)


class Timings(Struct):
    """What the runs of one command have shown."""

    kernels: dict[str, dict[str, Work]] = {}
    """By device, and by name alone: a program may write other source for another device."""
    preparing: dict[str, float] = {}
    """By local device, what a run on it alone waited for builds, compiling and its start."""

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
        if not account.servers:
            self.preparing[devices.of("").key] = _preparing(account, offloading=False)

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
    local, kernels = devices.of(""), defaultdict[Evidence, float](float)
    earlier = own.kernels.get(local.key, {})
    for name in account.servers:
        ratio, fallback = _ratio(devices, name, [own, *others])
        for kernel in account.kernels.values():
            if work := kernel.work.get(name):
                timed = _timed(account, kernel, work, earlier.get(kernel.name))
                seconds, evidence = timed or (work.seconds * ratio, fallback)
                kernels[evidence] += seconds
    computing = Seconds(
        sum(kernels.values()),
        sum(seconds / evidence.spread for evidence, seconds in kernels.items()),
        sum(seconds * evidence.spread for evidence, seconds in kernels.items()),
    )
    preparing = _local_preparing(account, own.preparing.get(local.key))
    spared = sum(seconds for blame, seconds in account.blamed.items() if blame.offloading)
    hidden = [min(account.slack, each) * _idle_share(devices.local, local) for each in computing]
    parts = zip(computing, preparing, hidden, strict=True)
    total = Seconds(*[account.seconds - spared + c + p - h for c, p, h in parts])
    return Estimate(total, spared, dict(kernels), preparing.likely, hidden[0])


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
    cores = there.cores / local.cores
    kinds = [
        each and [each.info.get(name) for name in ("NAME", "DRIVER_VERSION")]
        for each in (devices.local, devices.servers[server])
    ]
    if kinds[0] == kinds[1]:
        return cores, Evidence.ALIKE
    guess = cores * _VECTORISING ** ((there.family == "vector") - (local.family == "vector"))
    votes = [guess, *filter(None, (run.ratio(local, there) for run in runs))]
    return math.exp(fmean(map(math.log, votes))), Evidence.GUESS


def _local_preparing(account: Account, earlier: float | None) -> Seconds:
    """What it would have waited besides. Its driver is taken to have seen the programs before."""
    if earlier is not None:
        more = max(earlier - _preparing(account, offloading=False), 0)
        return Seconds(more, more / 2, more)
    local = account.members[account.local].programs if account.local else {}
    built = {digest: s for each in account.servers.values() for digest, s in each.programs.items()}
    lacking = [seconds for digest, seconds in built.items() if digest not in local]
    cached = sum(min(seconds, _CACHED_BUILD_SECONDS) for seconds in lacking)
    likely = cached + (0 if account.local else _START_SECONDS)
    return Seconds(likely, likely / 2, max(likely, _preparing(account, offloading=True)))


def _preparing(account: Account, *, offloading: bool) -> float:
    return sum(account.blamed.get(Blame(cause, offloading), 0) for cause in _PREPARING)


def _idle_share(description: Description | None, local: Device) -> float:
    """How much of the local device is free while the program itself works."""
    kind = description.info.get("TYPE") if description else None
    on_cpu = isinstance(kind, int) and kind & cl.DEVICE_TYPE_CPU
    return 1 - 1 / local.cores if on_cpu else 1
