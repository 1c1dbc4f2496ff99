"""What a process holds in files that have no name."""

import os
from contextlib import suppress
from typing import NamedTuple


class Holdings(NamedTuple):
    shared: int
    """Bytes of shared memory."""
    disk: int


def holdings(process: int | str) -> Holdings:
    sizes: dict[bool, dict[int, int]] = {True: {}, False: {}}
    for entry in os.scandir(f"/proc/{process}/fd"):
        with suppress(FileNotFoundError):
            name, status = os.readlink(entry), os.stat(entry)
            if name.endswith("(deleted)") and int(entry.name) > 2:
                sizes["memfd:" in name][status.st_ino] = 512 * status.st_blocks
    return Holdings(sum(sizes[True].values()), sum(sizes[False].values()))
