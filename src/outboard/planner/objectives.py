"""What the planner minimises, as a price for each thing that a plan uses.

Energy is the client's, and is modelled. The radios' figures are from Huang et al., MobiSys 2012.
"""

from typing import NamedTuple


class Radio(NamedTuple):
    up: float
    down: float
    """Joules for a byte on the wire."""
    active: float
    """Watts while bytes move."""
    waking: float
    """Joules to leave sleep."""
    tail: float
    tail_seconds: float
    """The watts, and the time, for which it stays awake after its last byte."""


RADIOS = {
    "lte": Radio(8 * 438.39e-9, 8 * 51.97e-9, 1.288, 1.2107 * 0.260, 1.060, 11.576),
    "wifi": Radio(8 * 283.17e-9, 8 * 137.01e-9, 0.13286, 0.1244 * 0.079, 0.1193, 0.238),
}


class Objective(NamedTuple):
    local: float
    waiting: float
    moving: float
    """For a second of work on the client, of waiting for a server, and of transfer."""
    up: float = 0
    down: float = 0
    """For a byte on the wire."""
    radio: Radio | None = None
    """None if prices are in seconds. Otherwise they are in joules."""

    def pause(self, seconds: float) -> float:
        """The price of a gap between two uses of a link."""
        if (radio := self.radio) is None:
            return 0
        if seconds > radio.tail_seconds:
            return radio.tail * radio.tail_seconds + radio.waking
        return radio.tail * max(seconds, 0)


TIME = Objective(1, 1, 1)


def energy(watts: float, radio: Radio) -> Objective:
    """`watts` is what the local device draws while it computes."""
    return Objective(watts, radio.tail, radio.active, radio.up, radio.down, radio)
