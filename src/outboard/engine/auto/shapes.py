"""Telling launches apart, and getting their proofs without holding the program up."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING

from blake3 import blake3

from outboard.engine.auto.history import History, Shape
from outboard.planner.costs import Costs
from outboard.planner.learned import Estimator, Sample
from outboard.protocol import messages as m
from outboard.protocol.analysis import Proof

if TYPE_CHECKING:
    from outboard.engine.launch import Launching

SLABS = 128
SHARES = (1 / SLABS,) * SLABS

WAIT_SECONDS = 0.004
"""The longest that a launch waits for the analyst. Timers may ring a millisecond late."""

_WAIT_SHARE = 0.01
_WAIT_SAVINGS = 10 * WAIT_SECONDS
"""All launches together may wait for that share of the run's time, and save up this much."""

_SHAPES_KEPT = 256


class Shapes:
    def __init__(self, estimator: Estimator) -> None:
        self._estimator = estimator
        self._savings = _WAIT_SAVINGS
        self._counted_at = 0.0

    def find(self, launch: Launching, history: History, now: float, prove: bool) -> Shape | None:
        """None while the launch waits for its proof."""
        kernel, key, estimate = launch.kernel, None, None
        if kernel.outline is not history.outline:
            history.outline, history.shapes = kernel.outline, {}
            if kernel.outline:
                history.record.deciding = kernel.outline.deciding
        if kernel.outline:
            key = launch.key(kernel.outline)
            if shape := history.shapes.get(key):
                return shape
        if prove and launch.engine.analysis.enabled:
            self._savings += (now - self._counted_at) * _WAIT_SHARE
            self._savings, self._counted_at = min(self._savings, _WAIT_SAVINGS), now
            # A kernel whose every launch is new would keep the analyst, and the program, busy.
            waiting = bool(launch.since) or self._savings >= WAIT_SECONDS
            if key and (waiting or key in history.glimpsed):
                if waiting and not history.record.samples:
                    # Should the proof be late, this at least tells a long launch from a short one.
                    estimate = launch.engine.analysis.proof(launch, None, wait=True)
                proof = launch.engine.analysis.proof(launch, SHARES, wait=waiting)
                if proof:
                    self._savings -= now - (launch.since or now)
                    return _kept(history.shapes, key, self._new(launch, history, proof))
            elif key:
                if len(history.glimpsed) > _SHAPES_KEPT:
                    history.glimpsed.clear()
                history.glimpsed.add(key)
            coming = key or not launch.engine.analysis.summarise(kernel.program)
            if coming and waiting and (key or not history.launches):
                launch.since = launch.since or now
                if now < launch.since + WAIT_SECONDS:
                    launch.engine.alarm = min(launch.engine.alarm, launch.since + WAIT_SECONDS)
                    return None
                self._savings -= WAIT_SECONDS
        # An earlier run may have seen these very arguments.
        name = _name(launch, history) if not kernel.outline and history.record.deciding else ""
        key = (launch.size, name if name in history.record.samples else "")
        if estimate or key not in history.rough:
            _kept(history.rough, key, self._new(launch, history, estimate))
        return history.rough[key]

    def _new(self, launch: Launching, history: History, proof: Proof | None) -> Shape:
        work = proof.work if proof and any(proof.work.values()) else {}
        sample = Sample(max(prod(launch.size), 1), work)
        slabs = len(proof.parts) if proof and proof.parts else 1
        costs = Costs(self._estimator, history.record, _name(launch, history), sample, slabs)
        return Shape(costs, proof)


def _name(launch: Launching, history: History) -> str:
    arguments = launch.arguments
    values = [arguments[index] for index in history.record.deciding if index < len(arguments)]
    return blake3(m.encode([launch.size, values])).hexdigest(8)


def _kept(shapes: dict[object, Shape], key: object, shape: Shape) -> Shape:
    if len(shapes) >= _SHAPES_KEPT:
        del shapes[next(iter(shapes))]
    shapes[key] = shape
    return shape
