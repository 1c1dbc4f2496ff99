"""How small the pipe makes each kind of payload, and what that costs. All data is synthetic.

Each kind is a series of payloads for one buffer, coded as for the link's upward speed. Times are
the median CPU time for one payload.
"""

import time
from collections.abc import Callable, Iterable
from statistics import median

import numpy as np
import zstandard
from numpy.random import Generator

from benchmarks.harness import parser, table
from benchmarks.workloads import WORKLOADS, Array
from emulator.profiles import PROFILES
from outboard.config.limits import CHUNK_BYTES, MIB
from outboard.protocol.coding import Decoder, Encoder, Index
from outboard.protocol.end import raw
from outboard.protocol.messages import encode
from outboard.transport.preloading import preload_codecs

_PAYLOADS = 20
_WORDS = CHUNK_BYTES // 4


def _frames(workload: str, chance: Generator) -> Iterable[Array]:
    return WORKLOADS[workload].data(chance, chance, _PAYLOADS)


def _fresh(make: Callable[[Generator], Array]) -> Callable[[Generator], Iterable[Array]]:
    return lambda chance: (make(chance) for _ in range(_PAYLOADS))


KINDS: dict[str, Callable[[Generator], Iterable[Array]]] = {
    "grey": lambda chance: _frames("camera", chance),
    "colour": lambda chance: _frames("opencv", chance),
    "grey-as-floats": lambda chance: (f.astype("f4") / 255 for f in _frames("camera", chance)),
    "labels": _fresh(lambda chance: chance.integers(0, 10, _WORDS, "i4")),
    "random-floats": _fresh(lambda chance: chance.standard_normal(_WORDS, "f4")),
    "random-bytes": _fresh(lambda chance: chance.integers(0, 256, CHUNK_BYTES, "u1")),
}


def measure(kind: str, rate: float) -> list[object]:
    encoder, decoder = Encoder(32 * MIB, time.process_time, Index()), Decoder(32 * MIB)
    plain = packed = zstd = 0
    coding, decoding = [], []
    for array in KINDS[kind](np.random.default_rng(0)):
        data = memoryview(array.tobytes())
        began = time.process_time()
        payload = encoder.payload(data, 1, 0, rate)
        coding.append(time.process_time() - began)
        target = memoryview(bytearray(data if raw(payload) else len(data)))
        began = time.process_time()
        decoder.payload(payload, target)
        decoding.append(time.process_time() - began)
        if target != data:
            raise SystemExit(f"{kind} did not survive coding.")
        plain += len(data)
        packed += len(encode(payload)) + raw(payload) * len(data)
        zstd += len(zstandard.compress(data, 1))
    times = [1000 * median(coding), 1000 * median(decoding)]
    return [kind, plain / _PAYLOADS / 1000, plain / zstd, plain / packed, *times]


def main() -> None:
    options = parser(__doc__, KINDS)
    options.add_argument("--link", choices=PROFILES, default="wifi")
    chosen = options.parse_args()
    preload_codecs()
    head = ["kind", "kB", "zstd alone", "Outboard", "coding, ms", "decoding, ms"]
    table(head, (measure(kind, PROFILES[chosen.link].up.rate) for kind in chosen.parts))


if __name__ == "__main__":
    main()
