"""The habits that cost a run most, each with what to do about it."""

from collections.abc import Iterator
from typing import NamedTuple

from outboard.cl import constants as cl
from outboard.config.words import counted, duration, rate, size
from outboard.engine import journal
from outboard.report import account as a

_WORTH_MENTIONING = 0.1
"""Of the run's time."""

_LOOP = 10

_READ = "Read with CL_FALSE and wait once for many results, or keep results on the device."
_WRITE = "Each waits for the commands before it. Write with CL_FALSE."
_FINISH = "Queue more work before each wait: an in-order queue keeps the order anyway."
_HABITS = {
    cl.COMMAND_READ_BUFFER: ("A blocking read", _READ),
    cl.COMMAND_READ_BUFFER_RECT: ("A blocking rectangular read", _READ),
    cl.COMMAND_READ_IMAGE: ("A blocking image read", _READ),
    cl.COMMAND_MAP_BUFFER: ("A blocking map", _READ),
    cl.COMMAND_MAP_IMAGE: ("A blocking image map", _READ),
    cl.COMMAND_WRITE_BUFFER: ("A blocking write", _WRITE),
    cl.COMMAND_WRITE_BUFFER_RECT: ("A blocking rectangular write", _WRITE),
    cl.COMMAND_WRITE_IMAGE: ("A blocking image write", _WRITE),
}


class Advice(NamedTuple):
    seconds: float
    """About what it cost."""
    habit: str
    evidence: str
    remedy: str


def advise(account: a.Account) -> list[Advice]:
    found = [*_round_trips(account), *_bulk(account), *_builds(account), *_start(account)]
    costly = [each for each in found if each.seconds > _WORTH_MENTIONING * account.seconds]
    return sorted(costly, reverse=True)


def _round_trips(account: a.Account) -> Iterator[Advice]:
    # Beyond what the bytes themselves took, the link's time went on round trips.
    spare = 1 - min(_carrying(account) / (account.waited[a.LINK] or 1), 1)
    trip = max((member.round_trip for member in account.servers.values()), default=0)
    for command, habit in account.habits.items():
        if command > journal.ROOM and habit.waits >= _LOOP:
            name, remedy = _HABITS.get(command, ("clFinish or clWaitForEvents", _FINISH))
            kernel = max(habit.after, key=lambda name: habit.after[name].waits)
            place = f", most often after kernel {kernel}" if kernel not in ("", a.OTHERS) else ""
            evidence = (
                f"The program stopped {counted(habit.waits, 'time')}{place}. "
                f"Each stop needs a round trip, and took {duration(habit.link / habit.waits)}."
            )
            seconds = min(habit.link, max(habit.link * spare, habit.waits * trip))
            yield Advice(seconds, f"{name} in a loop", evidence, remedy)


def _bulk(account: a.Account) -> Iterator[Advice]:
    carrying = _carrying(account)
    for name, member in account.servers.items():
        for traffic, habit, remedy in (
            (member.up, "Large uploads", "Write only what has changed, or use narrower types."),
            (member.down, "Large downloads", "Reduce results on the device, and read less."),
        ):
            if seconds := traffic.seconds:
                speed = rate(traffic.wire / seconds)
                evidence = f"{size(traffic.wire)} crossed the link to {name}, at {speed}."
                waited = min(seconds, account.waited[a.LINK] * seconds / carrying)
                yield Advice(waited, habit, evidence, remedy)


def _carrying(account: a.Account) -> float:
    return sum(member.up.seconds + member.down.seconds for member in account.servers.values())


def _builds(account: a.Account) -> Iterator[Advice]:
    builds = max((member.builds for member in account.members.values()), default=0)
    if builds >= _LOOP:
        yield Advice(
            account.waited[a.BUILDS],
            "Many builds",
            f"The program built {counted(builds, 'program')}.",
            "Build once, and pass what varies as kernel arguments, not as macros.",
        )


def _start(account: a.Account) -> Iterator[Advice]:
    if account.processes >= _LOOP:
        yield Advice(
            account.waited[a.START],
            "Many short processes",
            f"Each of {account.processes:,} processes had to start a pool of its own.",
            "Do more of the work in each process.",
        )
