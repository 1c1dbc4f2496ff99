"""One spell of running ahead on a member: from its first snapshot, until it drains or is undone.

Guesses go out under the numbers that the real commands would have. When the engine queues exactly
the next guess, that is confirmed: the member counts it as sent, and its held replies are let
through. Each read is followed by a snapshot, and its bytes are held until that has been saved. So
whatever the program has seen, there is a snapshot of the very run that it came from.
"""

from collections import deque
from typing import NamedTuple

from outboard.config.limits import SNAPSHOTS
from outboard.engine import guesses
from outboard.engine.member import Item, Member
from outboard.protocol import messages as m
from outboard.protocol.frames import PREPARE, TAKE_OVER, Frame
from outboard.work.cycles import Cycle, Entry


class _Snapshot(NamedTuple):
    number: int
    """That of the command which saves it."""
    name: int


class _Guess(NamedTuple):
    entry: Entry
    last: int
    """The number of its last command, or of the snapshot that follows it."""


class Episode:
    def __init__(self, member: Member, loop: Cycle) -> None:
        self.loop = loop
        self.harmless = guesses.is_harmless(loop)
        self.guesses: deque[_Guess] = deque()
        """Those that are not yet confirmed."""
        self.guessed = self.confirmed = 0
        """Counts of entries."""
        self.broken = False
        """Whether the worker has died."""
        member.sent += 1
        self.first = self.top = member.sent
        """The numbers of the first snapshot, and of the last command that has gone out."""
        self.done = self.released = member.done
        """How far the worker has got, and how far the engine has been told that it has."""
        self._member = member
        self._snapshots = deque([_Snapshot(self.first, 0)])
        """From the latest that is both saved and confirmed."""
        self._names = list(range(SNAPSHOTS - 1, 0, -1))
        self._has_reads = any(map(guesses.is_read, loop.turn))
        self._changed: set[int] = set()
        self._batch: list[m.Request] = [m.Save(0, None)]
        self._items: deque[tuple[int, Item]] = deque()
        """What has been confirmed since that snapshot, by the number of its first command."""
        self._reads = 0
        self._data: deque[m.Data] = deque()
        self._failures: deque[m.Failed | m.Exhausted] = deque()
        self._times: deque[int] = deque()

    @property
    def has_room(self) -> bool:
        """For the snapshots of one more turn."""
        return len(self._names) > len(self.loop.turn)

    def guess(self, entry: Entry, changed: list[int]) -> None:
        """`changed` are its fields that name the buffers which it may change."""
        self._batch += guesses.requests(entry, self._member.repeats)
        self._changed.update([entry.fields[field] for field in changed])  # type: ignore[misc]
        self.top += guesses.commands(entry)
        self.guessed += 1
        self._reads += (is_read := guesses.is_read(entry))
        if is_read or (not self._has_reads and self.guessed % len(self.loop.turn) == 0):
            self.top += 1
            self._snapshots.append(snapshot := _Snapshot(self.top, self._names.pop()))
            self._batch.append(m.Save(snapshot.name, tuple(self._changed)))
            self._changed.clear()
        self.guesses.append(_Guess(entry, self.top))

    @property
    def at_snapshot(self) -> bool:
        return self.top == self._snapshots[-1].number

    def frames(self) -> list[Frame]:
        """The new guesses, which must end at a snapshot."""
        batch, self._batch = self._batch, []
        standby = 0 if self.harmless else PREPARE
        return [Frame(m.encode(batch), count=self.top, standby=standby)] if batch else []

    def confirm(self, item: Item, entry: Entry | None) -> bool:
        """False if it is not the next guess."""
        guess, member = self.guesses[0], self._member
        if entry != guess.entry:
            return False
        self.guesses.popleft()
        self.confirmed += 1
        self._items.append((member.sent + 1, item))
        member.count_as_sent(item)
        member.sent = guess.last
        return True

    def hold(self, reply: m.Reply) -> bool:
        """False if it is not about a guess."""
        if self.done < self.first - 1:
            if type(reply) is m.Done:
                self.done = reply.count
            return False
        match reply:
            case m.Done(count, times) if self.done < count <= self.top and (
                len(times) <= count - self.done
            ):
                self.done = count
                self._times += times
            case m.Data(data) if self._reads and data is not None:
                self._reads -= 1
                self._data.append(reply)
            case m.Failed() | m.Exhausted() if len(self._failures) < 4 * (self.top - self.released):
                self._failures.append(reply)
            case m.Done() | m.Data() | m.Failed() | m.Exhausted() | m.Printed():
                raise m.ProtocolError("it answered a command that was not guessed")
            case _:
                return False
        return True

    def release(self) -> list[m.Reply]:
        member = self._member
        count = min(self.done, member.sent, self.top)
        reads = [each.number for each in member.downloads if each.number <= count]
        if reads and reads[-1] == count:  # Its snapshot has yet to be saved.
            count = reads.pop() - 1
        timed = 0
        for run in member.running:
            if run.first + run.count - 1 > count:
                count = min(count, run.first - 1)
                break
            timed += run.count
        if count <= member.done or count < self.first:
            return []
        if len(self._data) < len(reads) or len(self._times) < timed:
            raise m.ProtocolError("it miscounted its commands")
        snapshots = self._snapshots
        while len(snapshots) > 1 and snapshots[1].number <= count:
            self._names.append(snapshots.popleft().name)
        while self._items and self._items[0][0] < snapshots[0].number:
            self._items.popleft()
        due = 0
        for index, failure in enumerate(self._failures):
            if type(failure) is m.Failed and failure.number <= count:
                due = index + 1  # An `Exhausted` goes with the failure that follows it.
        replies: list[m.Reply] = [self._failures.popleft() for _ in range(due)]
        replies += [self._data.popleft() for _ in reads]
        self.released = count
        return [*replies, m.Done(count, [self._times.popleft() for _ in range(timed)])]

    @property
    def stranded(self) -> bool:
        """Whether the program has got to the last snapshot that a dead worker saved."""
        saved = (each.number for each in self._snapshots if each.number <= self.done)
        return self.broken and self._member.sent >= max(saved)

    def undo(self) -> Frame | None:
        """Go back to the latest confirmed snapshot. None until that is known to have been saved.

        What was confirmed after it goes back into the queue. No bytes of it have been seen.
        """
        member, (snapshot, *later) = self._member, self._snapshots
        coming = later and later[0].number <= member.sent and not self.broken
        if member.done < snapshot.number or coming:
            return None
        self.harmless = not self.broken and guesses.is_harmless(self.loop)  # Summaries come late.
        member.take_back([item for _, item in self._items], self.top)
        member.sent += 1
        body = m.encode([m.Restore(snapshot.name, member.sent)])
        return Frame(body, count=member.sent, standby=0 if self.harmless else TAKE_OVER)
