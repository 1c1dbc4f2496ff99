"""Putting each moment of one process's waits down to one cause.

Many things go on at once, and most of them hold nobody up. So a moment goes to the first of:

1. a kernel that was running, on the local device and then on a server;
2. a device that was slow to begin a launch;
3. a build on, or the joining of, a member that the wait depended on;
4. while launches were held back: any build, joining or analysis;
5. the link if a server had work, and otherwise local overhead.
"""

from collections import deque
from typing import NamedTuple

from outboard.engine import journal
from outboard.report.account import Blame, Cause

_RECENT = 1 << 16
"""Stretches that one wait can be put down to: more than the queues can hold."""

_LINK, _OVERHEAD = Blame(Cause.LINK, True), Blame(Cause.OVERHEAD, False)
_DOING = {
    "running": Cause.KERNELS,
    "moving": Cause.LINK,
    "building": Cause.BUILDS,
    "joining": Cause.JOINING,
    "analysing": Cause.ANALYSIS,
    "": Cause.OVERHEAD,
}
_PREPARING = (Cause.BUILDS, Cause.JOINING, Cause.ANALYSIS)

Stretch = tuple[float, float, Blame]


class _Preparation(NamedTuple):
    stretch: Stretch
    member: int | None


class Attribution:
    def __init__(self, remote: list[bool]) -> None:
        self.open: journal.Blocked | None = None
        """The latest news of a wait that has not ended."""
        self._remote = remote
        self._kernels = [Blame(Cause.KERNELS, each) for each in remote]
        self._computed: list[deque[Stretch]] = [deque(maxlen=_RECENT) for _ in remote]
        self._issued: list[deque[Stretch]] = [deque(maxlen=_RECENT) for _ in remote]
        self._delayed: deque[Stretch] = deque(maxlen=_RECENT)
        self._prepared: deque[_Preparation] = deque(maxlen=_RECENT)
        self._seen: deque[Stretch] = deque(maxlen=_RECENT)

    def ran(self, run: journal.Ran, start: float, end: float) -> None:
        member = run.member
        _extend(self._computed[member], start, end, self._kernels[member])
        _extend(self._issued[member], run.issued, run.ended, _OVERHEAD)

    def delayed(self, start: float, end: float, blame: Blame) -> None:
        self._delayed.append((start, end, blame))

    def prepared(self, member: int | None, start: float, end: float, blame: Blame) -> None:
        self._prepared.append(_Preparation((start, end, blame), member))

    def blocked(self, news: journal.Blocked) -> None:
        since = self.open.at if self.open and self.open.began == news.began else news.began
        _extend(self._seen, since, news.at, self._blame(_DOING[news.doing], news.member))
        self.open = news

    def _blame(self, cause: Cause, member: int | None) -> Blame:
        if member is None:
            return Blame(cause, cause is Cause.ANALYSIS)
        if cause is Cause.LINK and not self._remote[member]:
            return _OVERHEAD
        return Blame(cause, self._remote[member])

    def first_offloaded(self) -> float | None:
        """When the first launch since the last wait went to a server."""
        issued = zip(self._issued, self._remote, strict=True)
        return min((each[0][0] for each, remote in issued if remote and each), default=None)

    def share_out(self, wait: journal.Waited) -> list[Stretch]:
        """The wait, in pieces."""
        involved = {n for n, each in enumerate(self._issued) if each and each[-1][1] > wait.began}
        distant = wait.distant or any(self._remote[n] for n in involved)
        rest = _LINK if distant else _OVERHEAD
        ranks: list[list[Stretch]] = [[*each] for each in (*self._computed, self._delayed) if each]
        if self._prepared:
            needed = involved | {n for n, remote in enumerate(self._remote) if remote and distant}
            ranks.append([each.stretch for each in self._prepared if each.member in needed])
        if self._prepared or self._seen:
            ranks += [[(low, high, rest) for low, high, _ in self._issued[n]] for n in involved]
            if wait.call > journal.BUILD:  # Once all has run, only transfers are left.
                last = max((self._issued[n][-1][1] for n in involved), default=wait.began)
                ranks.append([(last, wait.ended, rest)])
            held = [each.stretch for each in self._prepared]
            ranks += [[each for each in held if not each[2].offloading], held]
            ranks.append([each for each in self._seen if each[2].cause in _PREPARING])
        return self._divide(wait.began, wait.ended, ranks, rest)

    def cut_short(self, ended: float) -> list[Stretch]:
        """Likewise, for the wait that was open when the process ended."""
        assert self.open is not None
        began, ended, last = self.open.began, max(ended, self.open.at), self._seen[-1][2]
        ranks = [[*each] for each in (*self._computed, self._delayed, self._seen)]
        return self._divide(began, ended, ranks, last)

    def _divide(
        self, began: float, ended: float, ranks: list[list[Stretch]], rest: Blame
    ) -> list[Stretch]:
        pieces: list[Stretch] = []
        gaps = [(began, ended)]
        for stretches in ranks:
            gaps = _claim(gaps, sorted(stretches, key=_start), pieces)
        for each in (*self._computed, *self._issued, self._delayed, self._seen):
            each.clear()
        self._prepared.clear()
        self.open = None
        return sorted([*pieces, *[(low, high, rest) for low, high in gaps]], key=_start)


def _start(stretch: Stretch) -> float:
    return stretch[0]


def _extend(stretches: deque[Stretch], start: float, end: float, blame: Blame) -> None:
    if stretches and start <= stretches[-1][1] + 1e-9 and stretches[-1][2] == blame:
        start = stretches.pop()[0]
    stretches.append((start, end, blame))


def _claim(
    gaps: list[tuple[float, float]], stretches: list[Stretch], pieces: list[Stretch]
) -> list[tuple[float, float]]:
    """Add to `pieces` whatever the sorted stretches cover of the gaps. Returns what is left."""
    left, at = [], 0
    for low, high in gaps:
        while low < high and at < len(stretches) and stretches[at][0] < high:
            start, end, blame = stretches[at]
            at += end <= high
            if start > low:
                left.append((low, start))
                low = start
            if end > low:
                pieces.append((low, min(end, high), blame))
                low = end
        if low < high:
            left.append((low, high))
    return left
