"""Image formats: the size of a pixel, and the bytes that a colour becomes."""

import math
import struct

from outboard.cl import constants as cl

# Which of red, green, blue and alpha each stored channel holds.
_CHANNELS = {
    cl.R: (0,),
    cl.A: (3,),
    cl.INTENSITY: (0,),
    cl.LUMINANCE: (0,),
    cl.DEPTH: (0,),
    cl.RG: (0, 1),
    cl.RA: (0, 3),
    cl.Rx: (0, 3),
    cl.RGx: (0, 1, 3),
    cl.RGB: (0, 1, 2),
    cl.sRGB: (0, 1, 2),
    cl.RGBx: (0, 1, 2, 3),
    cl.RGBA: (0, 1, 2, 3),
    cl.sRGBA: (0, 1, 2, 3),
    cl.sRGBx: (0, 1, 2, 3),
    cl.BGRA: (2, 1, 0, 3),
    cl.sBGRA: (2, 1, 0, 3),
    cl.ARGB: (3, 0, 1, 2),
    cl.ABGR: (3, 2, 1, 0),
}
_SRGB = (cl.sRGB, cl.sRGBx, cl.sRGBA, cl.sBGRA)

# `struct`'s code for a channel.
_NORMALIZED = {cl.SNORM_INT8: "b", cl.SNORM_INT16: "h", cl.UNORM_INT8: "B", cl.UNORM_INT16: "H"}
_INTEGER = {
    cl.SIGNED_INT8: "b",
    cl.SIGNED_INT16: "h",
    cl.SIGNED_INT32: "i",
    cl.UNSIGNED_INT8: "B",
    cl.UNSIGNED_INT16: "H",
    cl.UNSIGNED_INT32: "I",
}
_CODES = {**_NORMALIZED, **_INTEGER, cl.HALF_FLOAT: "e", cl.FLOAT: "f"}

# Types that share one word: its code, the orders allowed, and each channel's bits from the top.
_PACKED = {
    cl.UNORM_SHORT_565: ("H", (cl.RGB, cl.RGBx), (5, 6, 5)),
    cl.UNORM_SHORT_555: ("H", (cl.RGB, cl.RGBx), (5, 5, 5)),
    cl.UNORM_INT_101010: ("I", (cl.RGB, cl.RGBx), (10, 10, 10)),
    cl.UNORM_INT_101010_2: ("I", (cl.RGBA,), (10, 10, 10, 2)),
}

_HALF_OVERFLOW = 65520.0


def pixel_size(order: int, channel_type: int) -> int:
    """In bytes; 0 if the two make no format."""
    if channel_type in _PACKED:
        code, orders, _ = _PACKED[channel_type]
        return struct.calcsize(code) if order in orders else 0
    if order not in _CHANNELS or channel_type not in _CODES:
        return 0
    return len(_CHANNELS[order]) * struct.calcsize(_CODES[channel_type])


def pixel(order: int, channel_type: int, colour: bytes) -> bytes:
    """What a kernel would store for `colour`: four floats, or four integers for an integer type."""
    floats = struct.unpack("=4f", colour)
    if channel_type in _PACKED:
        code, _, widths = _PACKED[channel_type]
        word = 0
        for value, width in zip(floats, widths, strict=False):
            word = word << width | _quantized(value, 0, (1 << width) - 1)
        return struct.pack("=" + code, word)

    code = _CODES[channel_type]
    values = list(floats)
    if order in _SRGB:
        values[:3] = map(_srgb, values[:3])
    if channel_type in _INTEGER:
        low, high = _bounds(code)
        integers = struct.unpack("=4i" if low else "=4I", colour)
        values = [min(max(value, low), high) for value in integers]
    elif channel_type in _NORMALIZED:
        values = [_quantized(value, *_bounds(code)) for value in values]
    elif channel_type == cl.HALF_FLOAT:
        values = [math.inf * v if abs(v) >= _HALF_OVERFLOW else v for v in values]
    return b"".join(struct.pack("=" + code, values[channel]) for channel in _CHANNELS[order])


def _bounds(code: str) -> tuple[int, int]:
    count = 1 << 8 * struct.calcsize(code)
    return (-count // 2, count // 2 - 1) if code.islower() else (0, count - 1)


def _quantized(value: float, low: int, high: int) -> int:
    if math.isnan(value):
        return 0
    # A device scales in single precision, which decides the values that land on a half.
    (scaled,) = struct.unpack("f", struct.pack("f", min(max(value * high, low), high)))
    return round(float(scaled))


def _srgb(linear: float) -> float:
    return 12.92 * linear if linear < 0.0031308 else 1.055 * math.pow(linear, 1 / 2.4) - 0.055
