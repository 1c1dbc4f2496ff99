"""A session whose client is silent is kept, until something else needs what it holds."""

import contextlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from outboard.config import limits
from outboard.protocol.states import Server
from outboard.server.session import Session

_RELEASE_SECONDS = 5.0


class Orphans:
    """Knows every token's sessions, since they share the machine."""

    def __init__(self) -> None:
        self._sessions: set[Session] = set()

    @contextlib.contextmanager
    def watching(self, session: Session) -> Iterator[None]:
        self._sessions.add(session)
        try:
            yield
        finally:
            self._sessions.discard(session)

    def evict(self, wanted: str, suits: Callable[[Session], bool] = lambda _: True) -> bool:
        """End the orphan that has been silent longest, and wait for its worker to go."""
        orphans = [s for s in self._sessions.copy() if s.state is Server.ORPHANED and suits(s)]
        if not orphans:
            return False
        oldest = min(orphans, key=lambda session: session.end.heard)
        oldest.stop(f"the client was silent, and its {wanted} was wanted.", "link")
        return oldest.released.wait(_RELEASE_SECONDS)

    def make_room(self, device: int) -> bool:
        """For a worker whose device has refused it memory."""
        return self.evict("memory", lambda session: session.device == device)


def memory_is_short() -> bool:
    sizes = dict(re.findall(r"^(\w+):\s*(\d+)", Path("/proc/meminfo").read_text(), re.MULTILINE))
    return int(sizes["MemAvailable"]) < limits.SHORT_MEMORY_SHARE * int(sizes["MemTotal"])
