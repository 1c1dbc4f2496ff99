"""Runs of like bytes, compressed with zstd unless that would not shrink them."""

import zstandard

from outboard.protocol.messages import ProtocolError

Bytes = bytes | memoryview


class Compressor:
    def __init__(self) -> None:
        # In noise, a short match costs more than the bytes that it stands for.
        quick = zstandard.ZstdCompressionParameters.from_level(1, min_match=7)
        self._quick = zstandard.ZstdCompressor(compression_params=quick)
        self._thorough = zstandard.ZstdCompressor(level=8)

    def __call__(self, plane: Bytes, *, thorough: bool = False) -> bytes:
        packed = (self._thorough if thorough else self._quick).compress(plane)
        return packed if len(packed) < len(plane) else bytes(plane)


class Expander:
    def __init__(self) -> None:
        self._zstd = zstandard.ZstdDecompressor()

    def __call__(self, packed: bytes, size: int) -> bytes:
        if len(packed) == size:
            return packed
        try:
            # zstd makes room for the size that a frame declares, and stops there.
            if not size or zstandard.frame_content_size(packed) != size:
                raise ProtocolError("a payload would not unpack to its declared size")
            return self._zstd.decompress(packed, allow_extra_data=False)
        except zstandard.ZstdError as error:
            raise ProtocolError(
                f"a payload does not unpack to its declared size ({error})"
            ) from None
