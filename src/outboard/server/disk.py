"""Keeping the folder that workers write in within a size. All that it holds is caches."""

import contextlib
import math
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_SMALLEST_ENTRY = 4096


class _Entry(NamedTuple):
    folder: int
    """An open folder. Workers can plant links, so nothing here is reached by a path."""
    name: str
    is_folder: bool
    size: int
    written: float


def trim(folder: Path, bound: int, in_use_since: float = math.inf) -> bool:
    """Past `bound`, delete the oldest files until half is left. Returns whether it now fits.

    What was written after `in_use_since` stays.
    """
    try:
        found = sorted((entry.written, entry.size) for entry in _entries(folder))
        held = sum(size for _, size in found)
        if held <= bound:
            return True
        newest = -math.inf
        for written, size in found:
            if held <= bound // 2 or written >= in_use_since:
                break
            held, newest = held - size, written
        for entry in _entries(folder):
            if entry.written <= newest:
                with contextlib.suppress(OSError):
                    (os.rmdir if entry.is_folder else os.unlink)(entry.name, dir_fd=entry.folder)
        return sum(entry.size for entry in _entries(folder)) <= bound
    except RecursionError:
        return False


def _entries(top: Path) -> Iterator[_Entry]:
    """A folder comes after all that it holds. Those at the top are a worker's own, and stay."""
    with contextlib.suppress(FileNotFoundError):
        for path, folders, files, folder in os.fwalk(top, topdown=False):
            for name in (*files, *folders):
                try:
                    status = os.lstat(name, dir_fd=folder)
                except OSError:
                    continue
                is_folder = stat.S_ISDIR(status.st_mode)
                if not (is_folder and len(Path(path).parts) <= len(top.parts) + 1):
                    size = max(512 * status.st_blocks, _SMALLEST_ENTRY)
                    yield _Entry(folder, name, is_folder, size, status.st_mtime)
