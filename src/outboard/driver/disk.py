"""The file that takes what the lineage cannot keep in memory.

It never has a name, so no other user can open it, and it is gone when the program is, however that
ends. It lies in the cache folder, since /tmp is often memory.
"""

import contextlib
import mmap
import os
import resource
from functools import cached_property
from io import FileIO

from outboard.config import paths
from outboard.config.limits import GIB
from outboard.transport.files import aside

_RESERVE_BYTES, _RESERVE_SHARE = GIB, 0.05
"""The lesser of these is left free, for the program's own files."""


class SpillFile:
    @property
    def name(self) -> str:
        return str(paths.cache())

    @cached_property
    def _file(self) -> FileIO:
        import tempfile  # Slow to import, and most programs never spill.

        with tempfile.TemporaryFile(dir=paths.make_private(paths.cache())) as file:
            return FileIO(aside(os.dup(file.fileno())), "r+")

    def write(self, at: int, data: bytes | memoryview) -> bool:
        try:
            file = self._file.fileno()
            return _allowed(file, at, len(data)) and os.pwrite(file, data, at) == len(data)
        except OSError:
            return False

    def read(self, at: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, at)

    def discard(self, at: int, size: int) -> None:
        with contextlib.suppress(OSError):  # Without holes, the blocks wait for their next use.
            file = self._file.fileno()
            if (size := min(size, os.fstat(file).st_size - at)) > 0:
                with mmap.mmap(file, size, offset=at) as pages:
                    pages.madvise(mmap.MADV_REMOVE)

    def has_room(self, size: int) -> bool:
        """Free blocks say nothing of a quota, so this claims the room and gives it back."""
        try:
            file = self._file.fileno()
            end = os.fstat(file).st_size
            if not _allowed(file, end, size):
                return False
            try:
                os.posix_fallocate(file, end, size)
            finally:
                os.ftruncate(file, end)
        except OSError:
            return False
        return True

    def close(self) -> None:
        if "_file" in vars(self):
            self._file.close()


def _allowed(file: int, at: int, size: int) -> bool:
    """Passing `ulimit -f` would kill the program."""
    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    disk = os.fstatvfs(file)
    reserve = min(_RESERVE_BYTES, _RESERVE_SHARE * disk.f_blocks * disk.f_frsize)
    within = limit == resource.RLIM_INFINITY or at + size <= limit
    return within and disk.f_bavail * disk.f_frsize - size >= reserve
