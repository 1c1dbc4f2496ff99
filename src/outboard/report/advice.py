"""What cost a run most, and what its user or its program's author can do about that."""

from collections.abc import Iterator
from typing import NamedTuple

from outboard.cl import constants as cl
from outboard.config.words import counted, duration, rate, share, size
from outboard.engine import journal
from outboard.report.account import OTHERS, Account, Blame, Cause
from outboard.report.verdict import Verdict

_WORTH_MENTIONING = 0.1
_MOSTLY = 0.7
"""Shares of the run's time."""

_LOOP = 10

_READ = "Read with CL_FALSE and wait once for many results, or keep results on the device."
_WRITE = "Each waits for the commands before it. Write with CL_FALSE."
_WAIT = "Queue more work before each wait: an in-order queue keeps the order anyway."
_CALLS = {
    journal.FINISH: ("calls of clFinish", _WAIT),
    journal.EVENTS: ("waits for events", _WAIT),
    cl.COMMAND_READ_BUFFER: ("blocking reads", _READ),
    cl.COMMAND_READ_BUFFER_RECT: ("blocking rectangular reads", _READ),
    cl.COMMAND_READ_IMAGE: ("blocking image reads", _READ),
    cl.COMMAND_MAP_BUFFER: ("blocking maps", _READ),
    cl.COMMAND_MAP_IMAGE: ("blocking image maps", _READ),
    cl.COMMAND_WRITE_BUFFER: ("blocking writes", _WRITE),
    cl.COMMAND_WRITE_BUFFER_RECT: ("blocking rectangular writes", _WRITE),
    cl.COMMAND_WRITE_IMAGE: ("blocking image writes", _WRITE),
}


class Tip(NamedTuple):
    finding: str
    remedy: str
    evidence: str = ""


class Advice(NamedTuple):
    """Each list has the most useful first."""

    user: list[Tip]
    author: list[Tip]


class _Cost(NamedTuple):
    seconds: float
    what: str
    evidence: str
    user: str = ""
    author: str = ""


def advise(account: Account, verdict: Verdict) -> Advice:
    advice = Advice([*_policy(account, verdict)], [])
    costs = [*_link(account), *_preparing(account), *_joining(account)]
    for seconds, what, evidence, user, author in sorted(costs, reverse=True):
        if seconds > _WORTH_MENTIONING * account.seconds:
            part = share(seconds, account.seconds)
            finding = f"{what} cost about {duration(seconds)}, {part} of the run"
            if user and all(user != tip.remedy for tip in advice.user):
                advice.user.append(Tip(finding, user, evidence))
            if author:
                advice.author.append(Tip(finding, author, evidence))
    advice.user.extend(_limits(account, verdict))
    return advice


def _policy(account: Account, verdict: Verdict) -> Iterator[Tip]:
    if verdict.kind == "slower" and account.policy not in ("auto", "energy"):
        remedy = "Leave `--policy` out: `auto` offloads only what it expects to gain from."
        yield Tip(f"policy {account.policy} uses a server whatever that costs", remedy)
    elif verdict.kind == "slower" and account.policy == "auto":
        remedy = "It learns from each run. If the next is no better, use `--policy local`."
        yield Tip("`auto` lost time on this program", remedy)
    elif verdict.kind == "unsure":
        yield _firmer()


def _firmer() -> Tip:
    remedy = "Run the same command with `--policy local`, and later estimates will use that run."
    return Tip("the estimate is rough", remedy)


def _limits(account: Account, verdict: Verdict) -> Iterator[Tip]:
    if account.withheld:
        yield Tip(
            f"the program's kernels test for {', '.join(account.withheld[:3])}",
            "A server has them, and `--policy remote` would offer them.",
        )
    if verdict.kind in ("equal", "slower") and account.own > _MOSTLY * account.seconds:
        yield Tip(
            f"the program spent {share(account.own, account.seconds)} of the run outside OpenCL",
            "No server can speed that part up.",
        )
    if verdict.rough and verdict.kind != "unsure":
        yield _firmer()


def _link(account: Account) -> Iterator[_Cost]:
    """The link's time goes to round trips first, and then to bytes."""
    servers, left = account.servers, account.waited[Cause.LINK]
    trip = max((member.round_trip for member in servers.values()), default=0)
    for call, stops in account.stops.items():
        if call in _CALLS and stops.count >= _LOOP:
            (calls, remedy), ((kernel, _),) = _CALLS[call], stops.after.most_common(1)
            place = f", most often after kernel {kernel}" if kernel not in ("", OTHERS) else ""
            left -= (seconds := min(stops.link, stops.count * trip))
            yield _Cost(
                seconds,
                f"round trips for {stops.count:,} {calls}",
                f"The program stopped for a server{place}. A round trip takes {duration(trip)}.",
                "Use a nearer server, or a cable: a shorter round trip helps here, and more speed "
                "does not.",
                remedy,
            )
    carrying = sum(member.up.seconds + member.down.seconds for member in servers.values())
    for name, member in servers.items():
        for traffic, what, remedy in (
            (member.up, "uploads", "Write only what has changed, or use narrower types."),
            (member.down, "downloads", "Reduce results on the device, and read less."),
        ):
            if seconds := traffic.seconds:
                yield _Cost(
                    min(seconds, left * seconds / carrying),
                    what,
                    f"{size(traffic.wire)} crossed the link with {name}, "
                    f"at {rate(traffic.wire / seconds)}.",
                    "Use a faster link.",
                    remedy,
                )
    broken = sum(f.mended - f.at for f in account.faults if f.what == "cut" and f.mended)
    yield _Cost(min(broken, left), "broken connections", "", "Use a steadier link.")


def _preparing(account: Account) -> Iterator[_Cost]:
    waited = account.waited
    builds = max((member.builds for member in account.members.values()), default=0)
    again = "Most drivers keep what they have compiled, so the next run may be quicker."
    few = "Build once, and pass what varies as kernel arguments, not as macros."
    evidence = f"The program built {counted(builds, 'program')}."
    yield _Cost(waited[Cause.BUILDS], "builds", evidence, again, few * (builds >= _LOOP))
    yield _Cost(
        waited[Cause.COMPILING],
        "compiling at first launches",
        "A CPU driver compiles a kernel again for each size of work-group.",
        again,
    )
    yield _Cost(
        waited[Cause.ANALYSIS],
        "analysis",
        "Kernels are analysed before they are split.",
        "Outboard keeps what it found, so the next run will be quicker.",
    )
    yield _Cost(
        waited[Cause.BUSY],
        "a busy device",
        "Launches waited to begin, with none of this program's ahead of them.",
        "Something else is using it. `outboard status` on a server lists its sessions.",
    )


def _joining(account: Account) -> Iterator[_Cost]:
    if account.processes >= _LOOP:
        yield _Cost(
            account.waited[Cause.JOINING],
            "starting",
            f"Each of {account.processes:,} processes had to start a pool of its own.",
            author="Do more of the work in each process.",
        )
    elif lost := [fault for fault in account.faults if fault.what != "cut"]:
        yield _Cost(
            account.blamed.get(Blame(Cause.JOINING, True), 0),
            f"waiting for {lost[0].member}",
            lost[0].reason,
            "Run `outboard doctor`. The setting `patience` says how long a server is waited for.",
        )
