"""Running a loop's coming steps on a server before the program has issued them.

This stands between the engine and one member. It decides when guessing pays, and how far ahead to
go. The rest of the engine sees only a member that answers sooner.

Guesses are harmless if their kernels' summaries show that they make the same accesses as launches
that the program has issued. Any other may write out of bounds, crash or never end, so it is undone
by a new worker.
"""

import math
from collections import deque
from collections.abc import Callable

from outboard.config.limits import SNAPSHOTS
from outboard.engine import guesses
from outboard.engine.analysis import Analysis
from outboard.engine.builds import Builds
from outboard.engine.episode import Episode
from outboard.engine.instructions import Output
from outboard.engine.journal import Foretold
from outboard.engine.member import Download, Member
from outboard.engine.terms import NEAR_SECONDS, Terms, Wait, weigh
from outboard.protocol import messages as m
from outboard.protocol.frames import Frame
from outboard.work.cycles import Cycle, Entry, History
from outboard.work.steps import Template

_FAR_SECONDS = 0.02
"""With a longer round trip, kernels are summarised before any loop is found."""

_REPLACE_SECONDS = 0.1
"""What it costs to give a standby the worker's place, beside its builds, until measured."""

_RAREST_LOOK = 32
"""The most waits between two looks for a loop."""

_STUCK_SECONDS = 2.0
"""A guess that the program has not issued may be one that never ends."""


class RunAhead:
    def __init__(
        self,
        member: Member,
        builds: Builds,
        analysis: Analysis,
        clock: Callable[[], float],
        output: Output,
    ) -> None:
        self.member = member
        self._builds = builds
        self._analysis = analysis
        self._now = clock
        self._output = output
        self._replace_seconds = _REPLACE_SECONDS
        self._caution = 1.0
        """A loop must have lost this many stakes to the link before it is run ahead."""
        self._lengths: dict[frozenset[object], int] = {}
        """By a loop's shapes, how many entries it had when it last ended."""
        self.reset()

    def reset(self) -> None:
        """The member's session is over."""
        self.alarm = math.inf
        self.episode: Episode | None = None
        self._history = History()
        self._waits: deque[Wait] = deque(maxlen=SNAPSHOTS)
        self._nanoseconds = 0
        self._sent_at, self._heard_at = math.inf, -math.inf
        self._look_in, self._looks = 2, 0
        """Waits until the history is worth another look, and the looks that have found nothing."""
        self._diverged = False
        self._progress = (0, 0)
        self._undoing: tuple[Episode, float] | None = None
        """And since when."""
        self.member.guessing = False

    # From the engine

    def waited(self) -> None:
        """The program has waited for something."""
        now, round_trip = self._now(), self.member.link.round_trip
        if now - self._sent_at > round_trip / 2 > now - self._heard_at:
            self._waits.append(Wait(self._history.position, self._nanoseconds))
            self._sent_at = math.inf
            self._look_in -= 1

    def frames(self) -> list[Frame]:
        """All that can be sent now, in place of `Member.frames`."""
        if episode := self.episode:
            self._confirm(episode)
            if not (self._diverged or episode.stranded):
                self._top_up(episode)
            frames = episode.frames()
            self.member.guessing = bool(episode.guesses)
            if self._diverged or episode.stranded:
                undo = episode.undo()
                return [*frames, undo, *self._undone(episode)] if undo else frames
            return frames if episode.guesses else frames + self._send()
        frames = self._send()
        if self._look_in <= 0 and frames and (episode := self._begin()):
            frames += self.frames()
        return frames

    def release(self) -> list[m.Reply]:
        """The held replies that the engine may now have."""
        if not (episode := self.episode):
            return []
        replies = episode.release()
        if episode.released == episode.top and not episode.broken:
            self.episode, self._look_in = None, 2
        return replies

    def ring(self) -> None:
        """Give up on guesses that neither end nor are wanted."""
        episode, self.alarm = self.episode, math.inf
        if episode and episode.guesses and not episode.harmless:
            progress = episode.done, episode.confirmed
            self._diverged |= progress == self._progress and episode.done < episode.top
            self._progress = progress
            if episode.done < episode.top:
                self.alarm = self._now() + _STUCK_SECONDS

    # From the member

    def takes(self, reply: m.Reply) -> bool:
        """Whether a reply is not for the engine, or not yet."""
        if type(reply) is m.Done:
            self._nanoseconds += sum(reply.nanoseconds)
            self._heard_at = self._now()
        if self._undoing:
            return self._drops(reply, *self._undoing)
        if not (episode := self.episode):
            return False
        if type(reply) is m.Lost and reply.cause != "link" and not episode.harmless:
            saved = episode.done >= episode.first and self.member.sent <= episode.top
            episode.broken |= saved
            return saved
        return episode.hold(reply)

    def _drops(self, reply: m.Reply, episode: Episode, since: float) -> bool:
        if type(reply) is m.Done and reply.count > episode.top:
            self._undoing = None
            self._judge(episode, self._now() - since)
            return False
        if type(reply) is m.Lost:  # If it is the new worker's, the server ends the session too.
            return reply.cause != "link" and not episode.harmless
        return not isinstance(reply, m.Link | m.Stalled | m.Resumed)

    # Watching

    def _send(self) -> list[Frame]:
        member = self.member
        if member.link.round_trip < NEAR_SECONDS or not member.outbox:
            return member.frames() if member.outbox else []
        items = list(member.outbox)
        frames = member.frames()
        for item in items[: len(items) - len(member.outbox)]:
            if not (type(item) is Download and item.checkpoint):
                self._history.add(entry := guesses.entry_of(item))
                if entry and self._analysis.seconds <= self._idle_seconds:
                    self._summarise([entry])
        self._sent_at = min(self._sent_at, self._now()) if frames else self._sent_at
        return frames

    def _begin(self) -> Episode | None:
        member = self.member
        if self._undoing or member.outbox or member.in_flight or member.building or member.pausing:
            return None
        self._looks += 1
        self._look_in = min(1 + self._looks // 4, _RAREST_LOOK)
        loop = self._history.loop()
        terms = self._weigh(loop) if loop else None
        if not (loop and terms):
            return None
        self._looks = 0
        self._summarise(loop.turn)
        if self._analysis.awaits(member):  # A new worker would never answer.
            return None
        if not self._may_guess(loop):
            self._look_in = _RAREST_LOOK // 8
            return None
        # As in ski rental, a loop must have gone on long enough to have paid for a wrong guess.
        # One that has ended before is expected to end there again, and pays only from there on.
        least, end = self._caution * terms.stake / terms.gain, self._lengths.get(_key(loop), 0)
        expected = end - loop.length >= max(least, 3 * len(loop.turn))
        if not expected and (lacking := end + least - loop.length) > 0:
            self._look_in = min(math.ceil(lacking / len(loop.turn) / 2), _RAREST_LOOK)
            return None
        self._terms, self._summaries = terms, -1
        self._most = end - loop.length if expected else math.inf
        self.episode = Episode(member, loop)
        return self.episode

    @property
    def _idle_seconds(self) -> float:
        """What the analyst may spend ahead of need: the time that the link has cost."""
        round_trip = self.member.link.round_trip
        return len(self._waits) * round_trip if round_trip > _FAR_SECONDS else -1

    def _summarise(self, entries: list[Entry]) -> None:
        for kernel in guesses.kernels(entries):
            self._analysis.summarise(kernel)

    def _may_guess(self, loop: Cycle) -> bool:
        """No snapshot holds a program's own variables, and nothing can take back its output."""
        return not any(program.built.stateful for program in self._builds) and not any(
            kernel.program.built.prints and (not kernel.outline or kernel.outline.obstacle)
            for kernel in guesses.kernels(loop.turn)
        )

    def _weigh(self, loop: Cycle) -> Terms | None:
        index, began = self.member.index, self._history.position - loop.length
        waits = [each for each in self._waits if each.position > began][-8:]
        built = [each.answers.get(index) for each in self._builds if each.last == index]
        rebuilding = sum(each.again_seconds for each in built if each)
        return weigh(loop, waits, self.member, self._replace_seconds + rebuilding)

    # Guessing

    def _confirm(self, episode: Episode) -> None:
        outbox, steps = self.member.outbox, 0
        self.member.urgent = False
        while outbox and episode.guesses and not self._diverged:
            entry = guesses.entry_of(outbox[0])
            if entry and episode.confirm(outbox[0], entry):
                outbox.popleft()
                self._history.add(entry)
                steps += type(entry.shape) is Template
                if not episode.guesses:
                    self._top_up(episode)
            else:
                self._diverged = True
                if not episode.harmless:
                    self._lengths[_key(episode.loop)] = episode.loop.length + episode.confirmed
        if steps:
            self._output.record(Foretold(steps, -steps))

    def _top_up(self, episode: Episode) -> None:
        member, loop, depth = self.member, episode.loop, self._terms.depth
        if len(episode.guesses) > depth * 3 // 4 or member.sent > episode.top:
            return
        if self._summaries != self._analysis.summaries:
            self._summaries = self._analysis.summaries
            self._changed = [guesses.changed_fields(entry.shape) for entry in loop.turn]
        steps, period = 0, len(loop.turn)
        while not episode.at_snapshot or (
            len(episode.guesses) < depth
            and episode.guessed + period <= self._most
            and episode.has_room
            and not (member.pausing or episode.broken)
        ):
            entry = next(loop.coming)
            episode.guess(entry, self._changed[episode.guessed % period])
            steps += type(entry.shape) is Template
        if steps:
            self._output.record(Foretold(0, steps))
        if self.alarm == math.inf and not episode.harmless:
            self.alarm = self._now() + _STUCK_SECONDS

    def _undone(self, episode: Episode) -> list[Frame]:
        """Returns the frames that follow the one which undoes it."""
        self.episode, self._diverged, self._undoing = None, False, (episode, self._now())
        self.member.guessing = False
        self._look_in = 2
        return self._send()

    def _judge(self, episode: Episode, seconds: float) -> None:
        """`seconds` is how long it took to undo, with a round trip that was due in any case."""
        round_trip = self.member.link.round_trip
        if not episode.harmless:
            self._replace_seconds = max(seconds - round_trip, self._replace_seconds / 2)
        paid = episode.confirmed * self._terms.gain > max(seconds, self._terms.stake)
        self._caution = max(self._caution / 2, 1) if paid else self._caution * 4


def _key(loop: Cycle) -> frozenset[object]:
    return frozenset(entry.shape for entry in loop.turn)
