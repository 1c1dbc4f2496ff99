"""Floats coded by pcodec, which beats byte planes on tensors that are no picture of anything."""

import numpy as np
from pcodec import ChunkConfig, standalone

from outboard.protocol.messages import ProtocolError


def compress(data: bytes, width: int) -> bytes:
    packed: bytes = standalone.simple_compress(np.frombuffer(data, f"<f{width}"), ChunkConfig())
    return packed


def expand(packed: bytes, width: int, target: memoryview) -> None:
    try:
        values = np.frombuffer(target, f"<f{width}")
        progress = standalone.simple_decompress_into(packed, values)
    except (RuntimeError, TypeError, ValueError) as error:
        raise ProtocolError(f"a payload's floats do not unpack ({error})") from None
    if not progress.finished or progress.n_processed != len(values):
        raise ProtocolError("a payload does not unpack to its declared size")
