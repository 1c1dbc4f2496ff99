"""Folding what one driver, or one courier, says into the account and the trace."""

import math
from collections import deque

from outboard.engine import journal
from outboard.engine.journal import Ran, Record
from outboard.planner.decision import Decision
from outboard.protocol.messages import Link
from outboard.report import account as a
from outboard.report.lanes import Lane
from outboard.report.trace import Trace

_RECENT = 1 << 16
"""Stretches of work that one wait can be put down to: more than the queues can hold."""

_BRIEF, _PIECES = 0.005, 64
"""A wait that is this short, or in more pieces than this, is drawn in its chief cause's colour."""

_WHOLE = 1 - 1e-9
_NO_CHOICE = Decision(-1, "the policy")

_Piece = tuple[float, float, str]


class _Reader:
    def __init__(
        self, account: a.Account, members: list[str], trace: Trace | None, process: int, drawn: bool
    ) -> None:
        """Lanes are kept only if they will be `drawn`."""
        self._account = account
        self._names = members
        self._members = [account.members[name] for name in members]
        self._trace = trace
        self._process = process
        self._drawn = drawn

    def _span(self, lane: Lane, row: str, start: float, end: float, label: str) -> None:
        if self._drawn:
            lane.add(start, end, label)
        if self._trace:
            self._trace.stretch(self._process, row, start, end, label)

    def _fault(self, change: journal.Changed) -> a.Fault:
        name = self._names[change.member]
        if self._trace:
            self._trace.moment(self._process, change.at, f"{name}: {change.what}", change.reason)
        return self._account.fault(a.Fault(name, change.at, change.what, change.reason))


class CourierReader(_Reader):
    """The courier knows its link's totals to the last byte, even after the program has gone."""

    _last = journal.Measured(0, 0.0, Link(0, 0, 0, 0, 0, 0, 0))

    def read(self, records: list[Record]) -> None:
        for record in records:
            if isinstance(record, journal.Measured):
                self._measured(record)
            elif isinstance(record, journal.Changed) and record.what == "cut":
                self._cut = self._fault(record)
            elif isinstance(record, journal.Changed):
                self._cut.mended = record.at

    def _measured(self, record: journal.Measured) -> None:
        member, at, new, old = self._members[0], record.at, record.link, self._last.link
        if not new.received:
            return
        directions = (
            ("up", member.up, new.up, new.sent - old.sent, new.plain_sent - old.plain_sent),
            (
                "down",
                member.down,
                new.down,
                new.received - old.received,
                new.plain_received - old.plain_received,
            ),
        )
        for name, traffic, rate, wire, plain in directions:
            traffic.wire += wire
            traffic.plain += plain
            if wire:  # When within the interval the bytes went is not known.
                start = max(self._last.at, at - wire / rate, self._account.began) if rate else at
                traffic.seconds += at - start
                self._span(traffic.lane, f"{self._names[0]} {name}", start, at, name)
        member.round_trip = new.round_trip
        member.speeds.add(at, new.up, new.down, new.round_trip)
        if self._trace:
            self._trace.speeds(self._process, at, self._names[0], new)
        self._last = record


class DriverReader(_Reader):
    def _begin(self, began: journal.Began) -> None:
        self._account.processes += 1
        for member, remote in zip(self._members, began.remote, strict=True):
            member.remote = remote
        members = self._account.members
        for name in self._names:  # The pool's order, even if a courier has spoken first.
            members[name] = members.pop(name)
        self._free = [began.at] * len(self._members)
        """When each member's last run ended."""
        self._absent = dict.fromkeys(range(len(self._members)), began.at)
        self._losses: dict[int, a.Fault] = {}
        self._latest_loss: a.Fault | None = None
        self._parts: dict[int, tuple[float, float]] = {}
        """By decision: the share that has ended, and when its first part was issued."""
        self._planned: dict[int, tuple[a.Choice, Decision]] = {}
        self._outcomes: dict[int, float] = {}
        self._computed: deque[tuple[float, float]] = deque(maxlen=_RECENT)
        self._prepared: deque[tuple[float, float]] = deque(maxlen=_RECENT)
        self._joined: deque[tuple[float, float]] = deque(maxlen=_RECENT)
        self._causes = (
            (a.COMPUTE, self._computed),
            (a.START, self._joined),
            (a.BUILDS, self._prepared),
        )
        self._kernel = ""
        self._waited_until = 0.0

    def read(self, records: list[Record]) -> None:
        runs: list[Ran] = []
        for record in records:
            if type(record) is Ran:
                runs.append(record)
                continue
            if type(record) is journal.Outcome:
                self._outcomes[record.decision] = record.seconds
                self._compare(record.decision)
                continue
            if runs:
                self._ran(runs)
                runs = []
            if type(record) is journal.Waited:
                self._waited(record)
            else:
                self._note(record)
        if runs:
            self._ran(runs)

    def _note(self, record: Record) -> None:
        match record:
            case journal.Began():
                self._begin(record)
            case journal.Prepared():
                self._prepare(record)
            case journal.Changed():
                self._change(record)
            case journal.Withheld():
                self._account.withhold(record.features)
            case journal.Dropped():
                self._account.dropped += record.records
            case journal.Ended():
                self._account.finished += 1

    def _ran(self, runs: list[Ran]) -> None:
        """A member says how long runs took, not when. Each is put as late as it can have been.

        This competes with the program for a small client's cores, so it avoids `min` and `max`.
        """
        members, kernels, free = self._members, self._account.kernels, self._free
        latest = [math.inf] * len(members)
        starts = []
        for run in reversed(runs):
            index = run.member
            end = run.ended - members[index].round_trip / 2
            if end > latest[index]:
                end = latest[index]
            latest[index] = start = end - run.nanoseconds * 1e-9
            starts.append(start if start > run.issued else run.issued)
        for run in runs:
            index, seconds, start = run.member, run.nanoseconds * 1e-9, starts.pop()
            member, name, kernel = members[index], self._names[index], kernels[run.kernel]
            if start < free[index]:
                start = free[index]
            free[index] = end = start + seconds
            self._computed.append((start, end))
            member.seconds += seconds
            kernel.seconds += seconds
            if self._drawn:
                member.runs.add(start, end, run.kernel)
            if self._trace:
                self._trace.run(self._process, name, start, run)
            if not run.replayed:
                kernel.work[name] += run.share
                self._decided(kernel, run, run.decision or _NO_CHOICE)
            elif self._latest_loss:
                self._latest_loss.replayed += 1
        self._kernel = runs[-1].kernel

    def _decided(self, kernel: a.Kernel, run: Ran, decision: Decision) -> None:
        issued, choice = run.issued, kernel.choices[decision.reason]
        if run.share < _WHOLE:
            share, issued = self._parts.pop(decision.number, (0.0, issued))
            if share + run.share < _WHOLE:
                self._parts[decision.number] = share + run.share, min(issued, run.issued)
                return
            choice.split += 1
        choice.launches += 1
        choice.actual += run.ended - issued
        if decision.predicted:
            self._planned[decision.number] = choice, decision
            self._compare(decision.number)

    def _compare(self, number: int) -> None:
        """A plan's outcome counts its downloads, so it may come before its last run or after."""
        if number in self._planned and number in self._outcomes:
            choice, decision = self._planned.pop(number)
            choice.compare(decision, self._outcomes.pop(number))
        elif len(self._planned) + len(self._outcomes) > _RECENT:  # Faults leave halves behind.
            self._planned.clear()
            self._outcomes.clear()

    def _prepare(self, record: journal.Prepared) -> None:
        began, ended = record.began, record.ended
        self._prepared.append((began, ended))
        if record.member is None:
            self._span(self._account.analysis, "analyst", began, ended, "analysis")
        else:
            member, row = self._members[record.member], f"{self._names[record.member]} builds"
            member.builds += 1
            label = f"build of {', '.join(record.kernels[:3]) or 'a program'}"
            self._span(member.preparing, row, began, ended, label)

    def _change(self, change: journal.Changed) -> None:
        index = change.member
        if index in self._absent and change.what != "lost":
            self._joined.append((self._absent.pop(index), change.at))
        if change.what == "joined":
            self._members[index].device = change.reason.strip()
            if loss := self._losses.pop(index, None):
                loss.mended = change.at
        elif index not in self._losses:
            self._losses[index] = self._latest_loss = self._fault(change)
            self._parts.clear()
            if change.what == "lost":
                self._absent[index] = change.at

    def _waited(self, wait: journal.Waited) -> None:
        """Put each moment of a wait down to the first cause that was at work then."""
        began, ended = max(wait.began, self._waited_until), wait.ended
        if began >= ended:
            return  # Another thread's wait has covered it.
        self._waited_until = ended
        account, rest = self._account, a.LINK if wait.distant else a.OVERHEAD
        pieces = [(began, ended, rest)]
        for cause, stretches in self._causes:
            if stretches:
                pieces = _claim(pieces, rest, sorted(stretches), cause)
                stretches.clear()
        spent = {rest: 0.0}
        for start, end, cause in pieces:
            spent[cause] = spent.get(cause, 0) + end - start
            account.waited[cause] += end - start
        if wait.distant:
            habit = account.habits[wait.call]
            habit.waits += 1
            habit.link += spent[rest]
            habit.after[self._kernel].waits += 1
        if self._drawn or self._trace:
            if ended - began < _BRIEF or len(pieces) > _PIECES:
                pieces = [(began, ended, max(spent, key=spent.__getitem__))]
            for piece in pieces:
                self._span(account.waits, "waits", *piece)


def _claim(
    pieces: list[_Piece], free: str, stretches: list[tuple[float, float]], cause: str
) -> list[_Piece]:
    """Give `cause` whatever its sorted stretches cover of the pieces that are still `free`."""
    claimed, at = [], 0
    for low, high, owner in pieces:
        while owner == free and low < high and at < len(stretches) and stretches[at][0] < high:
            start, end = stretches[at]
            at += end <= high
            if start > low:
                claimed.append((low, start, free))
                low = start
            if end > low:
                claimed.append((low, min(end, high), cause))
                low = end
        if low < high:
            claimed.append((low, high, owner))
    return claimed
