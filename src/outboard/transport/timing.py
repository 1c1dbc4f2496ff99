"""Timing one member through its real channel, with data that no coding or cache can shrink."""

import os
import select
import statistics
import struct
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from outboard.config.limits import CHUNK_BYTES, MIB
from outboard.config.say import UserError, printable
from outboard.protocol import messages as m
from outboard.protocol.frames import Frame
from outboard.transport import spawn

_SOURCE = b"""
kernel void noise(global uint *out, uint seed) {
    uint x = get_global_id(0) + seed;
    for (int i = 0; i < 3; i++) x = (x ^ x >> 15) * 0x2c1b3c6du;
    out[get_global_id(0)] = x ^ x >> 16;
}
kernel void crunch(global float *out, uint steps) {
    float4 a = get_global_id(0), b = a + 1, c = a + 2, d = a + 3;
    for (uint i = 0; i < steps; i++) {
        a = a * 0.5f + 1; b = b * 0.5f + 2; c = c * 0.5f + 3; d = d * 0.5f + 4;
    }
    out[get_global_id(0)] = dot(a + b, c + d);
}
"""
_STEP_FLOPS = 32
_ITEMS = 1 << 19
_SMALL = 256
_MOST_BYTES = 32 * MIB
_ENOUGH_SECONDS = 0.25
_SILENCE_SECONDS = 60.0
_PROGRAM = _BUFFER = 1


class Figures(NamedTuple):
    device: str
    flops: float
    step: float
    """Seconds for a small write, a launch and a read."""
    up: float
    down: float
    """Bytes a second."""


def measure(module: str, *arguments: str) -> Figures:
    """Start a worker or a courier, and time it. Raises UserError if it will not serve."""
    timing = _Timing(module, arguments)
    try:
        return timing.run()
    finally:
        timing.channel.close()


class _Timing:
    def __init__(self, module: str, arguments: Iterable[str]) -> None:
        file, self._memory = spawn.shared_memory(_MOST_BYTES)
        self.channel = spawn.start(module, *arguments, memory=file)
        os.close(file)
        self._sent = self._done = 0
        self._device = ""

    def run(self) -> Figures:
        recipe = m.encode(m.Recipe((m.Unit(_SOURCE, ""),)))
        self._send(m.Build(_PROGRAM, recipe), m.Allocate(_BUFFER, _MOST_BYTES))
        self._launch("crunch", _ITEMS, 1)
        self._launch("noise", _MOST_BYTES // 4, 0)
        self._step()
        steps = [self._step() for _ in range(5)]
        steps += [self._step() for _ in range(min(200, int(_ENOUGH_SECONDS / min(steps))))]
        step = statistics.median(steps)
        return Figures(
            self._device,
            _rate(self._crunch, 1, 1 << 24, step) * _STEP_FLOPS * _ITEMS,
            step,
            _rate(self._upload, 32768, _MOST_BYTES, step),
            _rate(self._download, 32768, _MOST_BYTES, step),
        )

    def _step(self) -> float:
        began = time.perf_counter()
        region = (0, _SMALL)
        write = m.Write(_BUFFER, region, os.urandom(_SMALL))
        self._send(write, _launch("noise", _SMALL // 4, 0), m.Read(_BUFFER, region))
        return self._finish(began)

    def _crunch(self, steps: int) -> float:
        return self._launch("crunch", _ITEMS, steps)

    def _upload(self, size: int) -> float:
        self._memory[:size] = os.urandom(size)
        began = time.perf_counter()
        for start, end in _chunks(size):
            self._send(m.Write(_BUFFER, (start, end), None), at=start, payload=end - start)
        return self._finish(began)

    def _download(self, size: int) -> float:
        self._launch("noise", _MOST_BYTES // 4, int.from_bytes(os.urandom(4)))
        began = time.perf_counter()
        for start, end in _chunks(size):
            self._send(m.Read(_BUFFER, (start, end)), at=start, room=end - start)
        return self._finish(began)

    def _launch(self, kernel: str, items: int, number: int) -> float:
        began = time.perf_counter()
        self._send(_launch(kernel, items, number))
        return self._finish(began)

    def _send(self, *commands: m.Command, at: int = 0, payload: int = 0, room: int = 0) -> None:
        self._sent += len(commands)
        self.channel.send(Frame(m.encode(commands), at, payload, room, self._sent))

    def _finish(self, began: float) -> float:
        channel = self.channel
        while self._done < self._sent:
            writable = [channel] if channel.unsent else []
            if not any(select.select([channel], writable, [], _SILENCE_SECONDS)):
                raise UserError(f"it was silent for {_SILENCE_SECONDS:g} s. Run `outboard doctor`.")
            if writable:
                channel.flush()
            try:
                for frame in channel.receive():
                    for reply in m.decode_replies(frame.body):
                        self._hear(reply)
            except (EOFError, ValueError):
                raise UserError("it stopped answering. Run `outboard doctor`.") from None
        return time.perf_counter() - began

    def _hear(self, reply: m.Reply) -> None:
        match reply:
            case m.Done():
                self._done = reply.count
            case m.Ready():
                self._device = printable(str(reply.description.info.get("NAME"))).strip()
            case m.Built() if reply.status:
                raise UserError(f"it cannot build a small kernel: {printable(reply.log)}")
            case m.Lost() | m.Failed() | m.Absent():
                raise UserError(printable(reply.reason))


def _launch(kernel: str, items: int, number: int) -> m.Launch:
    arguments = (m.BufferArgument(_BUFFER, 0, _MOST_BYTES), struct.pack("<I", number))
    return m.Launch(_PROGRAM, kernel, arguments, None, (items,), None)


def _chunks(size: int) -> list[tuple[int, int]]:
    return [(at, min(at + CHUNK_BYTES, size)) for at in range(0, size, CHUNK_BYTES)]


def _rate(timed: Callable[[int], float], amount: int, most: int, step: float) -> float:
    """Units a second, from an amount that takes long enough for one step's delay not to matter."""
    while (seconds := timed(amount)) < max(_ENOUGH_SECONDS, 4 * step) and amount < most:
        amount = min(amount * (2 if seconds > _ENOUGH_SECONDS / 8 else 8), most)
    seconds = min(seconds, timed(amount))
    return amount / max(seconds - step, seconds / 2)
