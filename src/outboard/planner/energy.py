"""The client's modelled energy: its device's power while it computes, and its radio's.

The radios' figures are those of Huang et al., MobiSys 2012. Nothing here is a measurement.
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

    def moving(self, up: float, down: float, seconds: float) -> float:
        return self.up * up + self.down * down + self.active * seconds

    def pause(self, seconds: float) -> float:
        """Joules from the end of one transfer to the start of the next."""
        if seconds > self.tail_seconds:
            return self.tail * self.tail_seconds + self.waking
        return self.tail * max(seconds, 0)


RADIOS = {
    "lte": Radio(8 * 438.39e-9, 8 * 51.97e-9, 1.288, 1.2107 * 0.260, 1.060, 11.576),
    "wifi": Radio(8 * 283.17e-9, 8 * 137.01e-9, 0.13286, 0.1244 * 0.079, 0.1193, 0.238),
}


class Power(NamedTuple):
    watts: float = 5.0
    """What the local device draws while it computes."""
    radio: Radio = RADIOS["wifi"]
