"""Finding the loop that a stream of commands is in, and continuing it."""

from collections.abc import Hashable, Iterator
from itertools import cycle, repeat
from typing import NamedTuple

from outboard.work.series import SAMPLES, Field, foretell

_HISTORY = 512
_KNOWN = 4
_EVIDENCE = 3
"""Turns of a loop before it is believed."""


class Entry(NamedTuple):
    """A command, or a step."""

    shape: Hashable
    """What is the same in each turn of a loop."""
    fields: tuple[Field, ...]
    """What may change."""
    buffers: int = 1
    """How many of the first fields name buffers."""
    allocates: bool = False


class Cycle(NamedTuple):
    turn: list[Entry]
    """The latest."""
    varying: list[set[int]]
    """For each of those entries, the fields that will change."""
    length: int
    """How many of the last entries it explains."""
    coming: Iterator[Entry]


class History:
    def __init__(self) -> None:
        self.position = 0
        """How many entries it has been given."""
        self._entries: list[Entry] = []
        self._known: list[list[Entry]] = []
        """A turn of each recent loop whose fields all stay the same. One is evidence enough."""
        self._began = 0
        """The position at which the latest loop that was found did."""

    def add(self, entry: Entry | None) -> None:
        """None stands for a command that no loop may hold."""
        self.position += 1
        if entry is None:
            self._entries.clear()
            return
        self._entries.append(entry)
        if len(self._entries) == 2 * _HISTORY:
            del self._entries[:_HISTORY]

    def loop(self) -> Cycle | None:
        """The one that explains the most, if all its fields can be foretold."""
        entries = self._entries[-_HISTORY:]
        matches = _self_matches([entry.shape for entry in reversed(entries)])
        periods = [p for p, match in enumerate(matches) if p and p + match >= _EVIDENCE * p]
        period = max(periods, key=lambda each: each + matches[each], default=0)
        length = period and period + matches[period]
        for turn in reversed(self._known):
            size = len(turn)
            if length < _EVIDENCE * size and _is_within(entries[-size:], turn):
                seen = size + (matches[size] if size < len(matches) else 0)
                if length <= seen and len(entries) >= size:
                    return Cycle(entries[-size:], [set()] * size, seen, cycle(entries[-size:]))
            if 0 < length < size and _is_within(entries[-length:], turn):
                return None  # It is probably a part of that one.
        loop = self._continue(entries, period, length) if period else None
        if loop and not any(loop.varying):
            others = [turn for turn in self._known if not _is_within(turn, loop.turn)]
            self._known = [*others[1 - _KNOWN :], loop.turn]
        return loop

    def _continue(self, entries: list[Entry], period: int, length: int) -> Cycle | None:
        recent = entries[-period * min(length // period, SAMPLES) :]
        # Ids that seem to advance are only taking turns, unless the loop makes new buffers.
        renewing = any(entry.allocates for entry in recent)
        places, varying = [], []
        for place in range(period):
            samples = recent[place::period]
            pasts = list(zip(*[entry.fields for entry in samples], strict=True))
            last = samples[-1]
            rules = [
                rule
                for field, past in enumerate(pasts)
                if (rule := foretell(past, may_advance=renewing or field >= last.buffers))
            ]
            if len(rules) < len(pasts):
                return None
            varying.append({n for n, rule in enumerate(rules) if not isinstance(rule, repeat)})
            places.append(_continued(last, rules) if varying[-1] else repeat(last))
        if length < _HISTORY:
            self._began = self.position - length
        return Cycle(
            entries[-period:], varying, self.position - self._began, map(next, cycle(places))
        )


def _is_within(part: list[Entry], turn: list[Entry]) -> bool:
    """Whether some stretch of a loop with this turn, no longer than one, equals `part`."""
    twice = turn * 2
    return len(part) <= len(turn) and any(
        twice[at : at + len(part)] == part for at, entry in enumerate(turn) if [entry] == part[:1]
    )


def _continued(last: Entry, rules: list[Iterator[Field]]) -> Iterator[Entry]:
    return (last._replace(fields=fields) for fields in zip(*rules, strict=True))


def _self_matches(items: list[Hashable]) -> list[int]:
    """For each position, how far the list from there on equals the list itself: its Z-function."""
    matches = [0] * len(items)
    left = right = 0
    for at in range(1, len(items)):
        length = min(matches[at - left], right - at) if at < right else 0
        while at + length < len(items) and items[length] == items[at + length]:
            length += 1
        matches[at] = length
        if at + length > right:
            left, right = at, at + length
    return matches
