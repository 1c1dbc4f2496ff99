"""Telling launches apart, and getting their proofs without holding the program up."""

from __future__ import annotations

from math import prod

from blake3 import blake3

from outboard.planner.auto.history import History, Shape
from outboard.planner.costs import Costs
from outboard.planner.interface import PoolView, Prove, Request
from outboard.planner.learned import Estimator, Sample
from outboard.protocol import messages as m
from outboard.protocol.analysis import Proof
from outboard.work.steps import Step

SLABS = 128
SHARES = (1 / SLABS,) * SLABS

WAIT_SECONDS = 0.004
"""The longest that a launch waits for the analyst. Timers may ring a millisecond late."""

_WAIT_SHARE = 0.01
_WAIT_SAVINGS = 10 * WAIT_SECONDS
"""All launches together may wait for that share of the run's time, and save up this much."""

_SHAPES_KEPT = 256


class Shapes:
    def __init__(self, estimator: Estimator, pool: PoolView) -> None:
        self.waiting: tuple[Step, float] | None = None
        """The launch that is waiting for its proof, and since when."""
        self._estimator = estimator
        self._pool = pool
        self._savings = _WAIT_SAVINGS
        self._counted_at = 0.0

    def find(
        self, launch: Step, history: History, prove: bool, requests: list[Request]
    ) -> Shape | float:
        """While the launch waits for its proof, the time at which it will stop waiting."""
        pool, (command,) = self._pool, launch.commands
        (kernel, message), now, key, estimate = command.form.launch, pool.now(), None, None
        since = self.waiting[1] if self.waiting and self.waiting[0] is launch else None
        if kernel.outline is not history.outline:
            history.outline, history.shapes = kernel.outline, {}
            if kernel.outline:
                history.record.deciding = kernel.outline.deciding
        if kernel.outline:
            key = command.key()
            if shape := history.shapes.get(key):
                return shape
        if prove and pool.analysing:
            self._savings += (now - self._counted_at) * _WAIT_SHARE
            self._savings, self._counted_at = min(self._savings, _WAIT_SAVINGS), now
            # A kernel whose every launch is new would keep the analyst, and the program, busy.
            waiting = since is not None or self._savings >= WAIT_SECONDS
            if key and (waiting or key in history.glimpsed):
                if waiting and not history.record.samples:
                    # Should the proof be late, this at least tells a long launch from a short one.
                    estimate = pool.proof(command, None)
                    requests.append(Prove(command, None))
                if proof := pool.proof(command, SHARES):
                    self._savings -= 0 if since is None else now - since
                    return _kept(history.shapes, key, self._new(launch, history, proof))
                requests.append(Prove(command, SHARES, waiting))
            elif key:
                if len(history.glimpsed) > _SHAPES_KEPT:
                    history.glimpsed.clear()
                history.glimpsed.add(key)
            coming = key or not pool.summarised(kernel.program)
            if coming and waiting and (key or not history.launches):
                self.waiting = launch, now if since is None else since
                if now < self.waiting[1] + WAIT_SECONDS:
                    return self.waiting[1] + WAIT_SECONDS
                self._savings -= WAIT_SECONDS
            if coming and not key:
                requests.append(Prove(command, SHARES, False))
        # An earlier run may have seen these very arguments.
        name = _name(launch, history) if not kernel.outline and history.record.deciding else ""
        key = (message.size, name if name in history.record.samples else "")
        if estimate or key not in history.rough:
            _kept(history.rough, key, self._new(launch, history, estimate))
        return history.rough[key]

    def _new(self, launch: Step, history: History, proof: Proof | None) -> Shape:
        work = proof.work if proof and any(proof.work.values()) else {}
        sample = Sample(max(prod(launch.commands[0].form.launch[1].size), 1), work)
        slabs = len(proof.parts) if proof and proof.parts else 1
        costs = Costs(self._estimator, history.record, _name(launch, history), sample, slabs)
        return Shape(costs, proof)


def _name(launch: Step, history: History) -> str:
    message = launch.commands[0].message()
    assert isinstance(message, m.Launch)
    arguments = message.arguments
    values = [arguments[index] for index in history.record.deciding if index < len(arguments)]
    return blake3(m.encode([message.size, values])).hexdigest(8)


def _kept(shapes: dict[object, Shape], key: object, shape: Shape) -> Shape:
    if len(shapes) >= _SHAPES_KEPT:
        del shapes[next(iter(shapes))]
    shapes[key] = shape
    return shape
