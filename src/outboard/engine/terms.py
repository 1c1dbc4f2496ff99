"""Whether running a loop ahead would pay, and how far ahead."""

import math
from typing import NamedTuple

from outboard.config.limits import KIB, MIB, SNAPSHOT_BYTES, SNAPSHOTS
from outboard.engine import guesses
from outboard.engine.member import Member
from outboard.protocol import messages as m
from outboard.work.cycles import Cycle
from outboard.work.steps import Template

NEAR_SECONDS = 400e-6
"""No snapshot is much quicker than a round trip this short."""

_COMMAND_SECONDS = 15e-6
_SAVE_SECONDS = 80e-6
_SAVE_RATE = 3e9
"""What a worker spends on a command, on a snapshot, and the bytes a second that it saves."""

_UNMEASURED_BYTES = 64 * KIB
_MOVING_BYTES = 4 * MIB
"""The most that guesses under way may read and write."""

_LEAST_GAIN = 0.1
"""Of a turn's time on the server."""

_LEAD = 1.5
"""Round trips' worth of guesses are kept under way."""


class Wait(NamedTuple):
    """One that cost the program a round trip."""

    position: int
    """The entries that had been sent by then."""
    nanoseconds: int
    """The device's time so far."""


class Terms(NamedTuple):
    """Those on which a loop can be run ahead."""

    depth: int
    """In entries."""
    gain: float
    """Seconds for each entry that is confirmed."""
    stake: float
    """The seconds that it costs to begin, and to undo the last guesses."""


def weigh(loop: Cycle, waits: list[Wait], member: Member, replacing: float) -> Terms | None:
    """None if it would not pay. `waits` are the loop's, and a new worker costs `replacing`."""
    link, period = member.link, len(loop.turn)
    if len(waits) < 2 or waits[0].position == waits[-1].position:
        return None
    turns = (waits[-1].position - waits[0].position) / period
    waiting = (len(waits) - 1) / turns * link.round_trip
    device = (waits[-1].nanoseconds - waits[0].nanoseconds) / turns / 1e9
    saves, buffers, saved = _saving(loop)
    saving = saves * _SAVE_SECONDS + buffers * _COMMAND_SECONDS + saved / _SAVE_RATE
    up, down = _moving(loop, m.Write), _moving(loop, m.Read)
    rate = _UNMEASURED_BYTES / link.round_trip
    wire = max(up / (link.up or rate), down / (link.down or rate))
    working = device + sum(map(guesses.commands, loop.turn)) * _COMMAND_SECONDS
    if waiting < 2 * max(saving, wire) or waiting - saving < _LEAST_GAIN * working:
        return None
    room = min(SNAPSHOT_BYTES, member.capacity / 4) - member.allocated
    wanted = math.ceil(_LEAD * link.round_trip / max(working + saving, wire)) + 1
    most = SNAPSHOTS // 2 / saves, room / (saved + 1) - 2, _MOVING_BYTES / (up + down + 1)
    depth = int(min(wanted, *most))
    stake = 2 * member.allocated / _SAVE_RATE + NEAR_SECONDS
    stake += 0 if guesses.is_harmless(loop) else replacing
    return Terms(depth * period, (waiting - saving) / period, stake) if depth >= 2 else None


def _moving(loop: Cycle, kind: type) -> int:
    """The bytes of one turn's reads, or of its writes."""
    shapes = [entry.shape for entry in loop.turn if type(entry.shape) is guesses.Shape]
    return sum(shape.size for shape in shapes if shape.kind is kind)


def _saving(loop: Cycle) -> tuple[int, int, int]:
    """The snapshots of one turn, the buffers that they copy, and the bytes of those."""
    sizes: dict[object, int] = {}
    for entry in loop.turn:
        if type(entry.shape) is Template:
            sizes |= dict(zip(entry.fields, entry.shape.sizes, strict=False))
    copies: set[tuple[int, object]] = set()
    saves = max(1, sum(map(guesses.is_read, loop.turn)))
    reads = 0
    for entry in loop.turn:
        changed = guesses.changed_fields(entry.shape)
        copies.update((reads % saves, entry.fields[field]) for field in changed)
        reads += guesses.is_read(entry)
    return saves, len(copies), sum(sizes.get(buffer, 0) for _, buffer in copies)
