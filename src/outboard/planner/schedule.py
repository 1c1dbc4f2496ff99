"""Which slabs of a split launch go to which member, and when."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct


class Share(NamedTuple):
    """Slabs `low` to `high` on one member, in so many chunks."""

    member: int
    low: int
    high: int
    pieces: int = 1


Layout = tuple[Share, ...]


class Chunk(Struct, eq=False):
    member: int
    low: int
    high: int
    issued: float = 0
    sent: int = 0
    """Bytes that the member lacked. The executor fills it in."""
    owed: int = 1
    """Its run and its downloads, while they are outstanding. The executor counts them down."""
    ended: float = 0

    def count(self, now: float) -> None:
        self.owed -= 1
        self.ended = now


class Schedule(Protocol):
    alarm: float
    """When to ask again, even if no chunk has ended."""

    @property
    def left(self) -> int:
        """Slabs that have not been dealt."""

    def chunks(self, now: float) -> Iterator[Chunk]:
        """What should go out now."""

    def foreseen(self) -> Iterator[Share]:
        """The slabs that each member will probably run."""


class Backup(Protocol):
    """Has one member run again the chunks that others are late with."""

    def deadline(self, chunks: Sequence[Chunk]) -> float | None:
        """When to take over. None once that can no longer be needed."""

    def take_over(self, chunks: Sequence[Chunk], now: float) -> tuple[list[Chunk], list[Chunk]]:
        """The chunks that are given up, and those that take their place."""


class Fixed:
    """A layout, all at once."""

    left, alarm = 0, math.inf

    def __init__(self, layout: Layout) -> None:
        self._layout, self._undealt = layout, iter(layout)

    def foreseen(self) -> Iterator[Share]:
        return iter(self._layout)

    def chunks(self, now: float) -> Iterator[Chunk]:
        for member, low, high, pieces in self._undealt:
            for n in range(pieces):
                bounds = low + (high - low) * n // pieces, low + (high - low) * (n + 1) // pieces
                yield Chunk(member, *bounds, now)
