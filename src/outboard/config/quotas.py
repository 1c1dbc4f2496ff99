"""The limits that a server's operator may set. docs/security.md describes each."""

import math
import os
from collections.abc import Callable
from typing import NamedTuple

from outboard.config import values
from outboard.config.limits import CONTENT_BYTES, GIB, MIB
from outboard.config.say import UserError

_SMALLEST_SIZE = 16 * MIB


class Quotas(NamedTuple):
    """Each is a setting of the same name. A new one also needs a row in `READERS`."""

    kernel_time: float = math.inf
    orphan_time: float = 3600.0
    token_sessions: int = 64
    token_memory: float = 0.75
    """Bytes or, up to 1, a share of the machine's memory."""
    token_disk: int = 4 * GIB

    @property
    def memory_bytes(self) -> int:
        physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return int(self.token_memory * (physical if self.token_memory <= 1 else 1))

    @property
    def content_bytes(self) -> int:
        """The content cache's part of `token_disk`."""
        return min(CONTENT_BYTES, self.token_disk // 2)

    @property
    def worker_disk_bytes(self) -> int:
        """The rest: what workers write, which is mostly compilers' caches."""
        return self.token_disk - self.content_bytes


def _time(value: object) -> float:
    if str(value).strip().lower() == "none":
        return math.inf
    if not (seconds := values.seconds(value)):
        raise UserError(f"{value!r} would end every session. For no limit, write 'none'.")
    return seconds


def _count(value: object) -> int:
    typed = str(value).strip()
    if not (typed.isdecimal() and len(typed) < 10 and int(typed)):
        raise UserError(f"{value!r} is not a whole number above 0. Write, say, 64.")
    return int(typed)


def _size(value: object) -> int:
    if (size := values.size(value)) < _SMALLEST_SIZE:
        raise UserError(f"{value!r} is too little for a session. Write, say, '4 GiB'.")
    return size


def _size_or_share(value: object) -> float:
    number, percent, rest = str(value).strip().partition("%")
    if not percent or rest:
        return _size(value)
    if not (number.strip().replace(".", "", 1).isdecimal() and 0 < float(number) <= 100):
        raise UserError(f"{value!r} is not a share of the machine's memory. Write, say, '75%'.")
    return float(number) / 100


READERS: dict[str, Callable[[object], object]] = {
    "kernel_time": _time,
    "orphan_time": _time,
    "token_sessions": _count,
    "token_memory": _size_or_share,
    "token_disk": _size,
}
