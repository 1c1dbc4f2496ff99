"""Accounts of made-up journals, for a pool of `here` and the server `lab`."""

from outboard.engine import journal as j
from outboard.report.account import Account
from outboard.report.readers import CourierReader, DriverReader
from outboard.report.verdict import Verdict

POLICY = j.Decision(0, "the policy")
JOINED = [j.Changed(0, 0, "joined"), j.Changed(1, 0, "joined")]
NO_VERDICT = Verdict("none", "no estimate")


def account_of(records, links=(), seconds=10, policy="auto", joined=JOINED):
    account = Account(["program"], policy, 0)
    reader = DriverReader(account, ["here", "lab"], None, 1, True)
    reader.read([j.Began(0, [False, True]), *joined, *records])
    reader.close(seconds)
    CourierReader(account, ["lab"], None, 2, True).read(links)
    account.ended = seconds
    return account


def ran(member, issued, ended, seconds, kernel="k", share=1, decision=POLICY, **more):
    more = {"replayed": False, "size": (1000,)} | more
    return j.Ran(kernel, member, share, issued, ended, int(seconds * 1e9), decision, **more)
