"""What watched runs have shown of each device, kept for the verdicts of later ones.

The planner never reads this, so watching a run changes no plan.
"""

import contextlib
import os
from pathlib import Path

from blake3 import blake3

from outboard.config import paths, store
from outboard.protocol.messages import Description, Ready
from outboard.report.account import Account
from outboard.report.estimate import Devices, Timings
from outboard.report.verdict import Verdict, verdict
from outboard.transport import descriptions
from outboard.transport.probe import first_word
from outboard.worker import icd_scan

_VERSION = 1
_COMMANDS = 32
_PATIENCE_SECONDS = 3.0


def judge(account: Account, device: str) -> Verdict:
    """Give a run its verdict, and keep its timings. `device` is the setting."""
    if not account.launches:
        return verdict(account, Devices(None, {}), Timings(), [])
    servers = {name: descriptions.remembered(name) for name in account.servers}
    devices = Devices(_local(device), servers, len(os.sched_getaffinity(0)))
    name = blake3(repr((account.command, os.path.realpath(os.curdir))).encode()).hexdigest(16)
    others = _read()
    own = others.pop(name, Timings())
    own.learn(account, devices)
    with contextlib.suppress(OSError), store.changing(_path()):
        kept = [each for each in _read().items() if each[0] != name][1 - _COMMANDS :]
        store.write(_path(), dict([*kept, (name, own)]), _VERSION)
    return verdict(account, devices, own, list(others.values()))


def _local(device: str) -> Description | None:
    """A device that no run has used is asked, once."""
    if not (key := icd_scan.fingerprint(device)):
        return None
    if known := descriptions.remembered(key):
        return known
    if not isinstance(word := first_word(device, _PATIENCE_SECONDS), Ready):
        return None
    with contextlib.suppress(OSError):
        descriptions.remember(key, word.description)
    return word.description


def _read() -> dict[str, Timings]:
    """By a digest of the command and its folder, the oldest first."""
    return store.read(_path(), dict[str, Timings], _VERSION) or {}


def _path() -> Path:
    return paths.cache() / "timings"
