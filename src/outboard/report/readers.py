"""Folding what one driver, or one courier, says into the account and the trace."""

import math
from collections import defaultdict

from outboard.config.words import share
from outboard.engine import journal
from outboard.engine.journal import Ran, Record
from outboard.planner.decision import Decision
from outboard.protocol.messages import Link
from outboard.report import account as a
from outboard.report.lanes import Lane
from outboard.report.trace import Trace
from outboard.report.waits import Attribution, Stretch

_RECENT = 1 << 16
"""How many plans, and kinds of launch, are kept in mind."""

_BRIEF, _PIECES = 0.005, 64
"""A wait that is this short, or in more pieces than this, is drawn in its chief cause's colour."""

_ANALYSIS = a.Blame(a.Cause.ANALYSIS, True)
_WHOLE = 1 - 1e-9
_NO_CHOICE = Decision(-1, "the policy left no choice")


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

    def close(self, at: float) -> None:
        """Its process has ended, or the run has."""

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
        self._began, self._share_before = began.at, self._account.come_or_go(began.at, 1)
        self._closed = False
        self._attribution = Attribution(began.remote)
        self._blamed: defaultdict[a.Blame, float] = defaultdict(float)
        self._stopped: defaultdict[int, float] = defaultdict(float)
        """By call, the link's seconds. These two join the account when the process has ended."""
        self._free = [began.at] * len(self._members)
        self._built = [began.at] * len(self._members)
        """When each member's last run ended, and its last build."""
        self._absent = dict.fromkeys(range(len(self._members)), began.at)
        self._losses: dict[int, a.Fault] = {}
        self._latest_loss: a.Fault | None = None
        self._delay: journal.Delayed | None = None
        self._shapes: set[tuple[object, ...]] = set()
        self._parts: dict[int, list[Ran]] = {}
        """By decision, those that have ended of a launch that has not."""
        self._planned: dict[int, tuple[a.Placed, Decision]] = {}
        self._outcomes: dict[int, float] = {}
        self._kernel = ""
        self._waited_until = began.at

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

    def close(self, at: float) -> None:
        if self._closed:
            return
        account, self._closed = self._account, True
        if self._attribution.open:
            account.interrupted += 1
            self._book(self._attribution.cut_short(at))
        due = account.come_or_go(at, -1) - self._share_before
        weight = due / max(at - self._began, sum(self._blamed.values()), due, 1e-9)
        for blame, seconds in self._blamed.items():
            account.blamed[blame] += seconds * weight
        for call, seconds in self._stopped.items():
            account.stops[call].link += seconds * weight

    def _note(self, record: Record) -> None:
        account = self._account
        match record:
            case journal.Began():
                self._begin(record)
            case journal.Blocked():
                self._attribution.blocked(record)
            case journal.Delayed():
                self._delay = record
            case journal.Prepared():
                self._prepare(record)
            case journal.Probed():
                self._busy(record.member, 0, record.at, _ANALYSIS, "analysis")
            case journal.Changed():
                self._change(record)
            case journal.Unsplit():
                obstacle = account.obstacles[record.program, record.kernel]
                if not obstacle.reason:
                    obstacle.reason, obstacle.source = record.obstacle, record.source
            case journal.Withheld():
                account.withhold(record.features)
            case journal.Foretold():
                account.foretold += record.used
                account.discarded += record.discarded
            case journal.Failed():
                account.failed += record.commands
            case journal.Dropped():
                account.dropped += record.records
            case journal.Ended():
                account.finished += 1
                self.close(record.at)

    # Launches

    def _ran(self, runs: list[Ran]) -> None:
        """A member says how long runs took, not when. Each is put as late as it can have been.

        This competes with the program for a small client's cores, so it avoids `min` and `max`.
        """
        members, account, free = self._members, self._account, self._free
        latest = [math.inf] * len(members)
        starts = []
        for run in reversed(runs):
            index = run.member
            end = run.ended - members[index].round_trip / 2
            if end > latest[index]:
                end = latest[index]
            latest[index] = start = end - run.nanoseconds * 1e-9
            ahead = run.nanoseconds * 1e-9 > run.ended - run.issued  # It ran before its issue.
            starts.append(start if ahead or start > run.issued else run.issued)
        if self._delay:
            self._delayed(self._delay, runs, starts[-1])
        if len(self._shapes) > _RECENT:
            self._shapes.clear()
        for run in runs:
            index, seconds, start = run.member, run.nanoseconds * 1e-9, starts.pop()
            key = run.program, run.kernel
            kernel = account.kernels.get(key) or account.kernel(*key)
            if start < free[index]:
                start = free[index]
            free[index] = end = start + seconds
            self._attribution.ran(run, start, end)
            self._shapes.add(_shape(run))
            members[index].seconds += seconds
            number = 0
            if not run.replayed:
                number = self._count(kernel, run)
            elif self._latest_loss:
                self._latest_loss.replayed += run.share
            if self._drawn:
                members[index].runs.add(start, end, kernel.label, _note(run), number)
            if self._trace:
                self._trace.run(self._process, self._names[index], start, kernel.label, run)
        self._kernel = kernel.label

    def _delayed(self, delay: journal.Delayed, runs: list[Ran], start: float) -> None:
        """A driver compiles only for a launch of a kind that it has not seen."""
        self._delay = None
        runs = [run for run in runs if run.member == delay.member and run.ended == runs[0].ended]
        if not runs:
            return  # It was a copy's or a fill's.
        new = [run for run in runs if _shape(run) not in self._shapes]
        cause = a.Cause.COMPILING if new else a.Cause.BUSY
        stretch = max(start - delay.seconds, min(runs[0].issued, start)), start
        offloading = self._members[delay.member].remote or runs[0].share < _WHOLE
        self._attribution.delayed(*stretch, a.Blame(cause, offloading))
        if new:
            lane, row = self._members[delay.member].preparing, self._names[delay.member]
            self._span(lane, f"{row} builds", *stretch, f"compiling {new[0].kernel}")

    def _count(self, kernel: a.Kernel, run: Ran) -> int:
        """Which of its kernel's launches this is. One in parts is counted when they add up."""
        decision, parts = run.decision or _NO_CHOICE, [run]
        if run.share < _WHOLE:
            parts = self._parts.setdefault(decision.number, [])
            parts.append(run)
            if sum(part.share for part in parts) < _WHOLE:
                return kernel.launches + 1
            del self._parts[decision.number]
        issued, items = run.issued, math.prod(run.size)
        for part in parts:
            work = kernel.work[self._names[part.member]]
            work.launches += part.share
            work.items += part.share * items
            work.seconds += part.nanoseconds * 1e-9
            if part.issued < issued:
                issued = part.issued
        where: tuple[str, ...] = (self._names[run.member],)
        if len(parts) > 1:
            where = tuple(self._names[n] for n in sorted({part.member for part in parts}))
        choice = kernel.choices[where, decision.reason]
        choice.launches += 1
        choice.actual += run.ended - issued
        if decision.predicted:
            self._planned[decision.number] = choice, decision
            self._compare(decision.number)
        kernel.launches += 1
        return kernel.launches

    def _compare(self, number: int) -> None:
        """A plan's outcome counts its downloads, so it may come before its last run or after."""
        if number in self._planned and number in self._outcomes:
            choice, decision = self._planned.pop(number)
            choice.compare(decision, self._outcomes.pop(number))
        elif len(self._planned) + len(self._outcomes) > _RECENT:  # Faults leave halves behind.
            self._planned.clear()
            self._outcomes.clear()

    # Members

    def _prepare(self, record: journal.Prepared) -> None:
        index, began, ended = record.member, record.began, record.ended
        if index is None:
            self._attribution.prepared(None, began, ended, _ANALYSIS)
            self._span(self._account.analysis, "analyst", began, ended, "analysis")
            return
        member, label = self._members[index], f"build of {', '.join(record.kernels[:3])}"
        label = label if record.kernels else "build"
        blame = a.Blame(a.Cause.BUILDS, member.remote or record.for_parts)
        seconds = self._busy(index, began, ended, blame, label)
        member.builds += 1
        if not record.for_parts:
            member.programs[record.program] += seconds

    def _busy(self, index: int, asked: float, ended: float, blame: a.Blame, label: str) -> float:
        """A member does one thing at a time, once it has joined. Returns how long this took."""
        began = min(max(asked, self._built[index], self._free[index]), ended)
        self._built[index] = ended
        self._attribution.prepared(index, began, ended, blame)
        row = f"{self._names[index]} builds"
        self._span(self._members[index].preparing, row, began, ended, label)
        return ended - began

    def _change(self, change: journal.Changed) -> None:
        index = change.member
        if index in self._absent and change.what != "lost":
            blame = a.Blame(a.Cause.JOINING, self._members[index].remote)
            self._attribution.prepared(index, self._absent.pop(index), change.at, blame)
        if change.what == "joined":
            self._members[index].device = change.reason.strip() or "a device with no name"
            self._built[index] = change.at
            if loss := self._losses.pop(index, None):
                loss.mended = change.at
        elif index not in self._losses:
            self._losses[index] = self._latest_loss = self._fault(change)
            self._parts.clear()
            if change.what == "lost":
                self._absent[index] = change.at

    # Waits

    def _waited(self, wait: journal.Waited) -> None:
        if (issued := self._attribution.first_offloaded()) is not None and issued < wait.began:
            self._account.slack += max(wait.began - max(issued, self._waited_until), 0)
        self._waited_until = wait.ended
        if link := self._book(self._attribution.share_out(wait)):
            self._stopped[wait.call] += link
            stops = self._account.stops[wait.call]
            stops.count += 1
            stops.after[self._kernel] += 1

    def _book(self, pieces: list[Stretch]) -> float:
        """Returns the link's seconds."""
        if not pieces:
            return 0
        spent: dict[a.Cause, float] = {}
        for start, end, blame in pieces:
            spent[blame.cause] = spent.get(blame.cause, 0) + end - start
            self._blamed[blame] += end - start
        if self._drawn or self._trace:
            began, ended = pieces[0][0], pieces[-1][1]
            if ended - began < _BRIEF or len(pieces) > _PIECES:
                chief = max(spent, key=spent.__getitem__)
                self._span(self._account.waits, "waits", began, ended, chief.value)
            else:
                for start, end, blame in pieces:
                    self._span(self._account.waits, "waits", start, end, blame.cause.value)
        return spent.get(a.Cause.LINK, 0)


def _shape(run: Ran) -> tuple[object, ...]:
    return run.member, run.program, run.kernel, run.size, run.share


def _note(run: Ran) -> str:
    if run.replayed:
        return "it was run again, after a loss"
    reason = (run.decision or _NO_CHOICE).reason
    return reason if run.share >= _WHOLE else f"{share(run.share, 1)} of it: {reason}"
