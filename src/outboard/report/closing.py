"""The few lines that end a run on a terminal."""

from collections.abc import Iterator

from outboard.config.say import printable
from outboard.config.words import counted, duration, share, size
from outboard.report import account as a
from outboard.report.advice import advise


def lines(account: a.Account) -> Iterator[str]:
    work = account.work()
    if not work:
        return
    places = [
        f"{share(amount, sum(work.values()))} on {name}" if len(work) > 1 else f"on {name}"
        for name, amount in work.items()
    ]
    launches = counted(account.launches, "launch")
    yield f"{launches} in {duration(account.seconds)}, {', '.join(places)}"
    up, down = account.traffic()
    if up.wire:
        saved = up.plain + down.plain - up.wire - down.wire
        saving = f"saved {size(saved)} ({share(saved, up.plain + down.plain)})"
        yield f"sent {size(up.wire)}, received {size(down.wire)}" + f", {saving}" * (saved > 0)
        causes = (a.LINK, a.COMPUTE, a.BUILDS)
        waits = [f"{duration(account.waited[each])} for {each}" for each in causes]
        yield f"waited {', '.join(waits)}"
    if account.fault_count:
        yield f"{counted(account.fault_count, 'fault')}: {account.faults[0].headline}"
    if account.withheld:
        names = printable(", ".join(account.withheld[:3]))
        yield f"its kernels test for {names}, which `--policy remote` would offer"
    for advice in advise(account)[:1]:
        habit = advice.habit.replace("A ", "a ").replace("Large", "large").replace("Many", "many")
        yield f"{habit} cost about {duration(advice.seconds)}. {advice.remedy}"
