"""A few kernels, each both as OpenCL C for the analyst and as Python for simulated workers."""

from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
import numpy as np

from outboard.protocol import analysis
from outboard.protocol import messages as m
from simulation.worker import Crash, Device, Stray

SOURCE = b"""
#define KERNEL(name) kernel void name(global uint *out, global uint *in, uint k)
#define I get_global_id(0)
KERNEL(scale) { out[I] = in[I] * k + 1; }
KERNEL(accumulate) { out[I] += in[I] ^ k; }
KERNEL(masked) { if (in[I] & 1) out[I] = in[I] + k; }
KERNEL(blur) { if (I > 0) out[I] = in[I - 1] + in[I] + k; }
KERNEL(total) { atomic_add(out, in[I]); }
KERNEL(speak) { if (I == 0) printf("%u\\n", in[0]); }
KERNEL(rounded) { out[I] = as_uint(native_exp(as_float(in[I]))); }
KERNEL(ranked) { local uint n; out[I] = in[I] + k + atomic_inc(&n); }
KERNEL(compact) { if (in[I] % 2 == 0) out[1 + atomic_inc(out)] = in[I] + k; }
KERNEL(flagged) {
    if (in[I] % 2) return;
    uint place = atomic_inc(out);
    out[1 + place] = in[I] + k;
    if (place == 0 && I < 16) out[get_global_size(0) - 1] = k;
}
KERNEL(stray) { out[I + k / 0x80000000 * 1000000] += in[I] ^ k; }
KERNEL(fatal) { out[I * 1000000] = 0; }
"""
RECIPE = m.Recipe((m.Unit(SOURCE, ""),))
DETERMINISTIC = ("scale", "accumulate", "masked", "blur", "total", "speak")
RACY = ("ranked", "compact", "flagged")
"""Their results depend on the order of their atomics. Here each run takes one of two orders."""

CLIFF = 1 << 31
"""The value of `k` from which `stray` is out of bounds. No program here launches it so."""
MISHAPS = ("crash", "hang", "corrupt")

_BUFFER = m.Parameter("", "uint*", "buffer", 0, 0, 0, 0)
_PARAMETERS = (_BUFFER, _BUFFER, m.Parameter("k", "uint", "value", 0, 0, 0, 4))
SIGNATURES = {
    name: m.Signature(name, _PARAMETERS, "", 256, 1, (0, 0, 0), 0, 0)
    for name in (*DETERMINISTIC, *RACY, "rounded", "stray", "fatal")
}


def run(name: str, arguments: list[Any], start: int, end: int, variant: int = 0) -> bytes:
    """Run work-items `start` to `end`, and give what they print. A variant is a vendor or order."""
    out, source = (each.view(np.uint32) for each in arguments[:2])
    k = np.frombuffer(arguments[2], np.uint32)
    items = slice(start, end)
    match name:
        case "scale":
            out[items] = source[items] * k + 1
        case "accumulate" | "stray":
            out[items] += source[items] ^ k
        case "masked":
            np.copyto(out[items], source[items] + k, where=source[items] & 1 == 1)
        case "blur":
            start = max(start, 1)
            out[start:end] = source[start - 1 : end - 1] + source[start:end] + k
        case "total":
            out[:1] += source[items].sum(dtype=np.uint32, keepdims=True)
        case "speak":
            return b"%d\n" % source[0] if start == 0 else b""
        case "rounded":
            out[items] = source[items] * 2 + variant
        case "ranked":
            ranks = np.arange(end - start, dtype=np.uint32) % 16
            if variant and start == 0:  # Only one group varies, so parts make no third outcome.
                ranks[:16] = 15 - ranks[:16]
            out[items] = source[items] + k + ranks
        case "compact" | "flagged":
            chosen = source[items][source[items] % 2 == 0][:: -1 if variant else 1] + k
            first = min(int(out[0]) + 1, len(out))
            out[first : first + len(chosen)] = chosen[: len(out) - first]
            out[:1] += np.uint32(len(chosen))
            if name == "flagged" and not variant:
                out[end - 1 : end] = k
        case "fatal":
            raise Crash
    return b""


def device(
    item_seconds: float = 1e-6,
    vendor: int = 0,
    order: Callable[[m.Launch], int] = lambda _: 0,
    mishap: str = "crash",
    **more: Any,
) -> Device:
    """Devices of different vendors differ in the last bit of `rounded`. `order` settles races.

    `mishap` is what `stray` does from `CLIFF` on: one of `MISHAPS`.
    """

    def launch(command: m.Launch, arguments: list[Any]) -> tuple[float, bytes]:
        start, items = (command.offset or (0,))[0], command.size[0]
        if command.kernel == "stray" and int.from_bytes(arguments[2], "little") >= CLIFF:
            if mishap == "hang":
                return 1e9, b""
            raise Crash if mishap == "crash" else Stray
        variant = order(command) if command.kernel in RACY else vendor
        return items * item_seconds, run(command.kernel, arguments, start, start + items, variant)

    return Device(lambda _: tuple(SIGNATURES.values()), launch, **more)


def answer(question: analysis.Question) -> analysis.Answer | None:
    """The real analyst's answer, remembered across worlds."""
    if isinstance(question, analysis.Discard):
        return None
    if isinstance(question, analysis.Analyse | analysis.Summarise):
        return _summary()
    arguments = (*question.arguments[:2], bytes(4))  # Below the cliff, k decides nothing.
    return _proof(msgspec.structs.replace(question, program=0, arguments=arguments))


@cache
def _analyst() -> Any:
    from outboard.kernels.analyst import Analyst

    return Analyst()


@cache
def _summary() -> Any:
    return _analyst().answer(analysis.Analyse(0, RECIPE, None))


@cache
def _proof(question: analysis.Prove) -> Any:
    return _analyst().answer(question)
