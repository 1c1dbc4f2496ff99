"""Whether a run was faster than on the local device alone, or why that cannot be said."""

from typing import Literal, NamedTuple

from outboard.config.words import counted, duration
from outboard.report.account import Account
from outboard.report.estimate import Devices, Estimate, Timings, estimate

_TIE = 1.1
_FIRM = 1.75
"""Times within the first factor count as equal. A range within the second is not worth a word."""

Kind = Literal["faster", "slower", "equal", "unsure", "none"]


class Verdict(NamedTuple):
    kind: Kind
    headline: str
    detail: str = ""
    """The figures behind it, or the next step."""
    estimate: Estimate | None = None

    @property
    def rough(self) -> bool:
        total = self.estimate and self.estimate.total
        return bool(total and total.high > _FIRM * total.low)


def verdict(account: Account, devices: Devices, own: Timings, others: list[Timings]) -> Verdict:
    if refusal := _no_estimate(account, devices):
        return Verdict("none", *refusal)
    found = estimate(account, devices, own, others)
    (likely, low, high), taken = found.total, account.seconds
    kind: Kind
    if high > _FIRM * low and low < taken / _TIE and high > taken * _TIE:
        lean = "slower than" if likely < taken / _TIE else "as fast as"
        lean = "faster than" if likely > taken * _TIE else lean
        kind, headline = "unsure", f"perhaps {lean} the local device alone, but that is not certain"
    elif likely > taken * _TIE:
        kind, headline = (
            "faster",
            f"about {_times(likely / taken)} as fast as the local device alone",
        )
    elif likely < taken / _TIE:
        kind, headline = (
            "slower",
            f"about {_times(taken / likely)} as slow as the local device alone",
        )
    else:
        kind, headline = "equal", "about as fast as the local device alone"
    detail = f"It took {duration(taken)}, against an estimated {duration(likely)}"
    if high > _FIRM * low:
        detail += f" ({duration(low)} to {duration(high)})"
    return Verdict(kind, headline, detail + ".", found)


def _no_estimate(account: Account, devices: Devices) -> tuple[str, str] | None:
    servers = account.servers
    if not account.processes:
        return (
            "the command never opened the OpenCL device",
            "It may need an option to use OpenCL, or look only for GPUs: try `--type gpu`.",
        )
    if servers and not any(server.device for server in servers.values()):
        reasons = [fault.reason for fault in account.faults if fault.member in servers]
        if reasons or account.launches or not account.local:
            why = reasons[0] if reasons else "None had answered when the program ended."
            ran = ", so every launch ran on the local device" * bool(account.launches)
            return f"no server was reached{ran}", why
    if not account.launches and not account.interrupted:
        return "the program launched no kernel", "If it looks only for GPUs, try `--type gpu`."
    if account.policy == "local":
        return "policy local uses no server, so there is nothing to compare", ""
    if not servers:
        return (
            "no server is paired, so every launch ran on the local device",
            "Run `outboard pair HOST`.",
        )
    if account.interrupted:
        return "no estimate, since the program ended in the middle of a wait", ""
    if account.failed:
        return f"no estimate, since {counted(account.failed, 'command')} failed", ""
    if account.dropped:
        return "no estimate, since some of the run's records are missing", ""
    if not devices.local:
        return "this machine has no working device to compare with", "Only a server could run it."
    return None


def _times(ratio: float) -> str:
    return f"{ratio:.1f} times" if ratio < 9.95 else f"{float(f'{ratio:.2g}'):,.0f} times"
