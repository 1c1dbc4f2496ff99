"""Noticing that a program reads a kernel's result after each launch, to fetch it ahead."""

from outboard.coherence.buffer import Buffer
from outboard.coherence.region import Region, size


class Habit:
    """What the program does with what one kernel writes through one parameter."""

    __slots__ = ("launches", "read_at", "read_bytes", "region", "steady")

    def __init__(self) -> None:
        self.launches = self.read_bytes = 0
        self.read_at = -1
        self.region: Region = ()
        self.steady = False

    def ahead(self, buffer: Buffer) -> Region:
        """What is likely to be read after the latest launch. One miss ends the habit."""
        if self.steady and self.read_at == self.launches - 1 and self.region[-1] <= buffer.size:
            return self.region
        return ()


def notice(buffer: Buffer, region: Region) -> None:
    habit = buffer.maker
    assert isinstance(habit, Habit)
    habit.read_bytes += region[-1] - region[0] if len(region) == 2 else size(region)
    if habit.read_at != habit.launches:
        first = habit.launches == 1
        habit.steady = first or (habit.read_at == habit.launches - 1 and habit.region == region)
        habit.read_at = habit.launches
        habit.region = region
