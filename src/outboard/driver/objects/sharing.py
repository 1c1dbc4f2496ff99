"""`CL_MEM_USE_HOST_PTR` memory, on a device that is shown as a CPU.

CPU drivers compute in that very memory, so programs that see a CPU use it with no map, read or
write. Here it is a copy, kept in step at the only moments when a program can tell: it is uploaded
when a command takes it over from the program, and downloaded before the program learns that any
command has ended.
"""

from collections.abc import Iterable
from contextlib import suppress

from outboard.cl import constants as cl
from outboard.cl.errors import CLError
from outboard.driver import lock
from outboard.driver.objects.context import Context
from outboard.driver.objects.event import Action, Event
from outboard.driver.objects.transfer import Transfer
from outboard.driver.pool import pool
from outboard.engine.journal import EVENTS

_MAPS = (cl.COMMAND_MAP_BUFFER, cl.COMMAND_MAP_IMAGE)
_READS = (cl.COMMAND_READ_BUFFER, cl.COMMAND_READ_BUFFER_RECT, cl.COMMAND_READ_IMAGE)

live: set["Shared"] = set()

_stale: set["Shared"] = set()
"""Those that a command may have written since their last download was issued."""

_downloads: set[Event] = set()
"""Those that nobody has waited for yet."""


class Shared:
    """One memory object's bytes in the program, for it and for all objects over it."""

    __slots__ = ("_context", "_download", "_known", "_maps", "_on_device", "_transfer")

    def __init__(self, context: Context, transfer: Transfer) -> None:
        self._context = context
        self._transfer = transfer
        self._maps = 0
        self._download: Event | None = None
        self._on_device = False
        """Whether the device's copy is the true one. Otherwise the program's is."""
        self._known: bytes | bytearray | None = None
        """While it is on the device: what the program's copy holds, unless it has been mapped."""
        live.add(self)

    def hand_over(self, command: Event) -> None:
        """Call as a command is issued."""
        if command.kind == cl.COMMAND_UNMAP_MEM_OBJECT:
            self._maps, self._known = max(self._maps - 1, 0), None
            return
        if not self._on_device:
            self._transfer.upload()
        if command.kind in _MAPS:
            self.download()  # Once it has unmapped, a program may free the memory with no wait.
            self._maps += 1
        elif command.kind not in _READS:
            if not self._on_device:
                self._on_device, self._known = True, self._transfer.snapshot()
            _stale.add(self)
        if self._download:
            command.follow(self._download)

    def download(self) -> None:
        if self not in _stale:
            return
        _stale.remove(self)
        if self._maps:  # The program may be writing there, and its next map will fetch the rest.
            self._download = None
            return
        earlier = self._download
        self._download = download = Event(self._context, None, cl.COMMAND_READ_BUFFER, self._fetch)
        if earlier:
            download.follow(earlier)
        _downloads.add(download)
        download.advance()

    def close(self) -> None:
        self.download()
        live.discard(self)

    def _fetch(self, download: Event) -> None:
        def take(fresh: bytearray) -> None:
            # Memory that no command has changed may be read-only, or even freed.
            if not download.error and fresh != (self._known or self._transfer.snapshot()):
                self._transfer.restore(fresh)
                self._known = fresh
            if self._download is download:
                self._download = None
                if not (download.error or self in _stale):
                    self._on_device, self._known = False, None

        self._transfer.read_aside(download, take)


def handing_over(action: Action | None, shared: Iterable[Shared | None]) -> Action | None:
    """The action of a command on these objects."""
    waiting = set(filter(None, shared))

    def issue(command: Event) -> bool | None:
        while waiting:  # A command that was postponed comes here again.
            waiting.pop().hand_over(command)
        return action(command) if action else True

    return issue if waiting else action


def download() -> None:
    """Ahead of a wait, so that the bytes cost no round trip of their own."""
    for shared in list(_stale):
        shared.download()


def is_behind() -> bool:
    return bool(_stale or _downloads)


def catch_up() -> None:
    """Blocks until the program's memory shows all commands that have been issued."""
    download()
    awaited = list(_downloads)
    pool.wait(lambda: all(each.status <= cl.COMPLETE for each in awaited), EVENTS)
    _downloads.difference_update(awaited)
    if error := min((each.status for each in awaited), default=0):
        raise CLError(error)


def before_callback() -> None:
    """On the callbacks' thread, where there is nobody to tell of an error."""
    if is_behind():
        lock.acquire()
        try:
            with suppress(CLError):
                catch_up()
        finally:
            lock.release()


def forget() -> None:
    for known in (live, _stale, _downloads):
        known.clear()
