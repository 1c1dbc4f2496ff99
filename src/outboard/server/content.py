"""One token's content cache: a bounded folder of payloads, each named by its BLAKE3 digest."""

import contextlib
import os
import threading
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from outboard.config import limits, store
from outboard.protocol.coding import digest_of

_UNWRITTEN = 32  # Payloads that may wait for the disk; a link that outruns it is not held back.


class ContentCache:
    def __init__(self, folder: Path, bound: int) -> None:
        self._folder = folder
        self._bound = bound
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1, "content")
        self._room = threading.Semaphore(_UNWRITTEN)
        self._sizes: OrderedDict[str, int] = OrderedDict()
        self.held = 0
        self._writer.submit(self._survey)

    def load(self, digest: bytes, target: memoryview) -> bool:
        if self._read(digest, target):
            return True
        self._writer.submit(lambda: None).result()  # It may be on its way to the disk.
        return self._read(digest, target)

    def add(self, data: bytes) -> None:
        if self._room.acquire(blocking=False):
            self._writer.submit(self._write, data).add_done_callback(lambda _: self._room.release())

    def close(self) -> None:
        self._writer.shutdown()

    def _read(self, digest: bytes, target: memoryview) -> bool:
        path = self._folder / digest.hex()
        try:
            with path.open("rb") as file:
                file.readinto(target)
            os.utime(path)
        except OSError:
            return False
        if digest_of(target) != digest:
            return False
        self._note(path.name, len(target))
        return True

    def _write(self, data: bytes) -> None:
        name = digest_of(data).hex()
        with contextlib.suppress(OSError):  # A full disk costs a resend.
            store.replace(self._folder / name, data)
            self._note(name, len(data))

    def _survey(self) -> None:
        with contextlib.suppress(OSError):
            found = [(entry.name, entry.stat()) for entry in os.scandir(self._folder)]
            for name, status in sorted(found, key=lambda pair: pair[1].st_mtime_ns):
                self._note(name, status.st_size)

    def _note(self, name: str, size: int) -> None:
        """Make an entry the newest, and evict the oldest while there are too many."""
        with self._lock:
            self.held += size - self._sizes.pop(name, 0)
            self._sizes[name] = size
            while self.held > self._bound or len(self._sizes) > limits.CONTENT_ENTRIES:
                oldest, freed = self._sizes.popitem(last=False)
                self.held -= freed
                (self._folder / oldest).unlink(missing_ok=True)
