"""Getting the codecs ready before a payload has to wait for them."""

import importlib

from outboard.config.limits import MIB
from outboard.protocol.codecs import installed

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def preload_codecs() -> None:
    import ctypes

    # glibc would map and unmap each of the filters' temporaries, and the page faults would cost
    # more than the filters do. Other C libraries have no such call.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_MMAP_THRESHOLD, 4 * MIB)
        mallopt(_TRIM_THRESHOLD, 16 * MIB)
    for name in ("packing", "choosing", "palette", *["floats"] * installed("pcodec")):
        importlib.import_module(f"outboard.protocol.{name}")
    importlib.import_module("blake3")
