"""The few lines that end a run on a terminal."""

from collections.abc import Iterator

from outboard.config.words import counted, duration, share, size
from outboard.report.account import Account
from outboard.report.advice import advise
from outboard.report.verdict import Verdict

_WORTH_NAMING = 0.02
"""Of the run's time."""


def lines(account: Account, verdict: Verdict) -> Iterator[str]:
    yield f"{verdict.headline}. {verdict.detail}".strip()
    if not (account.launches or account.interrupted):
        return
    if work := account.work():
        places = [
            f"{share(amount, sum(work.values()))} on {name}" if len(work) > 1 else f"on {name}"
            for name, amount in work.items()
        ]
        yield "; ".join(
            [f"{counted(account.launches, 'launch')}, {', '.join(places)}", *_bytes(account)]
        )
    waits = sorted(account.waited.items(), key=lambda each: -each[1])
    if named := [
        f"{duration(s)} for {c.value}" for c, s in waits if s > _WORTH_NAMING * account.seconds
    ]:
        yield f"of {duration(account.seconds)}, it waited {', '.join(named)}"
    if account.foretold or account.discarded:
        ahead = counted(account.foretold + account.discarded, "step")
        fates = f"{account.foretold:,} used, {account.discarded:,} thrown away"
        yield f"ran {ahead} ahead of the program: {fates}"
    if account.fault_count and account.offloaded:
        yield f"{counted(account.fault_count, 'fault')}: {account.faults[0].headline}"
    advice = advise(account, verdict)
    for tip in advice.user[:2]:
        yield f"{tip.finding}. {tip.remedy}"
    for tip in advice.author[:1]:
        said = any(tip.finding == each.finding for each in advice.user[:2])
        yield f"for the program's author: {f'{tip.finding}. ' * (not said)}{tip.remedy}"


def _bytes(account: Account) -> list[str]:
    sent, received, saved = account.traffic()
    if not account.offloaded:
        return []
    saving = f", saved {size(saved)} ({share(saved, sent + received + saved)})" if saved else ""
    return [f"sent {size(sent)}, received {size(received)}{saving}"]
