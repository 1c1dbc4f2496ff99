"""Noticing that a program reads a kernel's result after each step, to fetch it ahead."""

from typing import Any

from outboard.coherence.buffer import Buffer
from outboard.coherence.region import Region, size


class ReadPredictor:
    """What the program reads of what one kernel writes through one parameter."""

    __slots__ = ("note", "read_at", "read_bytes", "region", "steady", "writes")

    def __init__(self) -> None:
        self.writes = 0
        """The steps in which that parameter was the last to write its buffer."""
        self.read_at = -1
        """What that count was at the latest read."""
        self.read_bytes = 0
        self.region: Region = ()
        self.steady = False
        self.note: Any = None
        """The planner's own."""

    def ahead(self, buffer: Buffer) -> Region:
        """What is likely to be read after the latest write. One miss ends the predictions."""
        if self.steady and self.read_at == self.writes - 1 and self.region[-1] <= buffer.size:
            return self.region
        return ()

    def notice(self, region: Region) -> None:
        self.read_bytes += region[-1] - region[0] if len(region) == 2 else size(region)
        if self.read_at != self.writes:
            again = self.read_at == self.writes - 1 and self.region == region
            self.steady = again or self.writes == 1
            self.read_at = self.writes
            self.region = region
