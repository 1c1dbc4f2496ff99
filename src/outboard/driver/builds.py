"""What successful builds returned, kept so that a known program starts without waiting."""

import contextlib
import os

from outboard.config import paths, store
from outboard.protocol.messages import Built

_KEPT = 4096
_VERSION = 2
"""Of the stored form, which is `Built`'s."""


class StoredBuilds:
    def __init__(self) -> None:
        self._folder = paths.cache() / "builds"
        self._pruned = False

    def get(self, key: str) -> Built | None:
        return store.read(self._folder / key, Built, _VERSION)

    def put(self, key: str, built: Built) -> None:
        with contextlib.suppress(OSError):  # A cache that cannot be written is only slower.
            store.write(self._folder / key, built, _VERSION)
            if not self._pruned:
                self._pruned = True
                self._prune()

    def _prune(self) -> None:
        entries = list(os.scandir(self._folder))
        if len(entries) > _KEPT:
            entries.sort(key=lambda entry: entry.stat().st_mtime)
            for entry in entries[: -_KEPT // 2]:
                os.unlink(entry)
