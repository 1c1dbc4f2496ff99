"""When the local member should stop waiting for a server, and run that server's chunks itself.

It waits for half as long as the work would take it, so a stall costs a launch little more than
running locally would have, and a wrong alarm no more than that.
"""

from collections.abc import Callable, Sequence

from outboard.coherence.region import from_intervals, intervals
from outboard.planner.routes import Route
from outboard.planner.schedule import Chunk

_GRACE_SECONDS = 0.03
_GRACE = 1.5
"""A chunk is late after this many times what was predicted, and those seconds."""


class LocalBackup:
    def __init__(self, routes: Sequence[Route], now: float, stalled: Callable[[int], None]) -> None:
        """The first route is the local member's. `stalled` hears who is given up on."""
        self._local = routes[0]
        self._routes = {route.member: route for route in routes}
        self._began = now
        self._stalled = stalled

    def deadline(self, chunks: Sequence[Chunk]) -> float | None:
        """None once servers owe nothing. Infinite while the local member has work of its own."""
        late = self._owed(chunks)
        if not late:
            return None
        if any(chunk.owed and chunk.member == self._local.member for chunk in chunks):
            return float("inf")
        again = sum(self._local.curve.between(chunk.low, chunk.high) for chunk in late)
        return (
            max(self._due(member, chunks) for member in {each.member for each in late}) + again / 2
        )

    def take_over(self, chunks: Sequence[Chunk], now: float) -> tuple[list[Chunk], list[Chunk]]:
        """The chunks that are given up, and those that take their place."""
        late = self._owed(chunks)
        for member in {chunk.member for chunk in late}:
            self._stalled(member)
        slabs = from_intervals((chunk.low, chunk.high) for chunk in late)
        return late, [Chunk(self._local.member, low, high, now) for low, high in intervals(slabs)]

    def _owed(self, chunks: Sequence[Chunk]) -> list[Chunk]:
        return [chunk for chunk in chunks if chunk.owed and chunk.member != self._local.member]

    def _due(self, member: int, chunks: Sequence[Chunk]) -> float:
        """When a server should have been heard from next."""
        route, own = self._routes[member], [chunk for chunk in chunks if chunk.member == member]
        oldest = next(chunk for chunk in own if chunk.owed)
        heard = max(oldest.issued, self._began + route.ready, *[chunk.ended for chunk in own])
        return heard + _GRACE * route.delay(oldest) + _GRACE_SECONDS
