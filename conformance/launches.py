"""Where a run's launches went, from the journals of its processes."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from outboard.engine.journal import Began, Journal, Ran


class Launches(NamedTuple):
    """A part of a split launch counts as one."""

    local: int = 0
    remote: int = 0
    parts: int = 0


def launches(folder: Path) -> Launches:
    """So far, since the journals may still be growing."""
    local = remote = parts = 0
    for path in folder.iterdir():
        try:
            records = msgspec.msgpack.decode(path.read_bytes(), type=Journal).records
        except msgspec.DecodeError:  # In the middle of a write.
            continue
        for record in records:
            if isinstance(record, Began):
                servers = record.remote
            elif isinstance(record, Ran) and not record.replayed:
                local += not servers[record.member]
                remote += servers[record.member]
                parts += record.share < 1
    return Launches(local, remote, parts)
