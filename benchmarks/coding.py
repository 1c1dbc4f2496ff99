"""How small the pipe makes real data, what that costs, and what each way of coding earns.

It needs the `benchmarks` extra. Each series is coded by a new session, in the chunks that a driver
sends, as for the link's upward speed. A kind's ratio is the geometric mean over its series. Times
are CPU time, the first search for a filter included.
"""

import functools
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from statistics import geometric_mean
from typing import Any, NamedTuple
from unittest.mock import patch

import zstandard

from benchmarks.harness import parser, table
from benchmarks.real_data import KINDS
from benchmarks.workloads import Array
from emulator.profiles import PROFILES
from outboard.config.limits import CHUNK_BYTES, MIB
from outboard.protocol import choosing, packing, palette
from outboard.protocol.coding import Decoder, Encoder
from outboard.protocol.end import raw
from outboard.protocol.messages import encode
from outboard.protocol.records import Filter
from outboard.transport.preloading import preload_codecs


class Outcome(NamedTuple):
    plain: int
    coded: int
    zstd: int
    raw_payloads: int
    coding: float
    decoding: float


def code(series: list[Array], rate: float, clock: Callable[[], float]) -> Outcome:
    encoder, decoder = Encoder(32 * MIB, clock, None), Decoder(32 * MIB)
    encoder.codecs.peer_has_pcodec = True
    outcomes = []
    for whole in (memoryview(array.tobytes()) for array in series):
        for at in range(0, len(whole), CHUNK_BYTES):
            data = whole[at : at + CHUNK_BYTES]
            began = time.process_time()
            payload = encoder.payload(data, 1 + at, 0, rate)
            coded = time.process_time()
            target = memoryview(bytearray(data if raw(payload) else len(data)))
            decoder.payload(payload, target)
            times = coded - began, time.process_time() - coded
            if target != data:
                raise SystemExit("a payload did not survive coding.")
            size = len(encode(payload)) + raw(payload) * len(data)
            outcomes.append(
                (len(data), size, len(zstandard.compress(data, 1)), raw(payload), *times)
            )
    return Outcome(*map(sum, zip(*outcomes, strict=True)))


@functools.cache
def _series(kind: str) -> list[list[Array]]:
    return list(KINDS[kind]().values())


def measure(kind: str, rate: float) -> list[object]:
    outcomes = [code(series, rate, time.process_time) for series in _series(kind)]
    total = Outcome(*map(sum, zip(*outcomes, strict=True)))
    zstd = geometric_mean(each.plain / each.zstd for each in outcomes)
    ours = geometric_mean(each.plain / each.coded for each in outcomes)
    speeds = (total.plain / seconds / 1e6 for seconds in (total.coding, total.decoding))
    return [kind, len(outcomes), zstd, ours, total.raw_payloads, *speeds]


def _without(banned: Callable[[Filter, bool], object]) -> AbstractContextManager[Any]:
    real = choosing._Trial.coding

    def coding(trial: Any, filter: Filter | None, *, thorough: bool = False) -> choosing.Coding:
        found = real(trial, filter, thorough=thorough)
        return found._replace(ratio=9.0) if banned(filter or Filter(), thorough) else found

    return patch.object(choosing._Trial, "coding", coding)


WAYS: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    "differences along rows": lambda: _without(lambda f, _: f.across == 1 and not f.down),
    "differences both ways": lambda: _without(lambda f, _: f.down == 1),
    "second differences both ways": lambda: _without(lambda f, _: f.down == 2),
    "colour": lambda: _without(lambda f, _: f.colour),
    "last payload": lambda: _without(lambda f, _: f.temporal),
    "thorough zstd": lambda: _without(lambda _, thorough: thorough),
    "palette": lambda: patch.object(palette, "to_palette", lambda _: None),
    "pcodec": lambda: patch.object(packing, "installed", lambda _: False),
}


def earnings(kinds: list[str], rate: float) -> list[list[object]]:
    """How much more is sent without each way. The clock stands still, so that runs repeat."""

    def sent(kind: str) -> float:
        return geometric_mean(code(series, rate, lambda: 0.0).coded for series in _series(kind))

    usual, rows = {kind: sent(kind) for kind in kinds}, []
    for name, removed in WAYS.items():
        with removed():
            more = {kind: 100 * (sent(kind) / usual[kind] - 1) for kind in kinds}
        most = max(more, key=more.__getitem__)
        rows.append([name, most, more[most], min(more.values())])
    return rows


def main() -> None:
    options = parser(__doc__, KINDS)
    options.add_argument("--link", choices=PROFILES, default="lte")
    options.add_argument("--ways", action="store_true", help="leave out each way in turn")
    chosen = options.parse_args()
    rate = PROFILES[chosen.link].up.rate
    preload_codecs()
    if chosen.ways:
        head = ["without", "kind that suffers most", "more bytes there, %", "least, %"]
        table(head, earnings(chosen.parts, rate))
    else:
        head = ["kind", "series", "zstd alone", "Outboard", "sent raw", "coding, MB/s"]
        table([*head, "decoding, MB/s"], (measure(kind, rate) for kind in chosen.parts))


if __name__ == "__main__":
    main()
