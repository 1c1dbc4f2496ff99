import math
import struct

import pytest

from outboard.cl import constants as cl
from outboard.cl.formats import pixel, pixel_size


@pytest.mark.parametrize(
    ("order", "channel_type", "colour", "code", "stored"),
    [
        (cl.BGRA, cl.UNORM_INT8, (1.0, 0.5, -3.0, 0.2), "4B", (0, 128, 255, 51)),
        (cl.ARGB, cl.SNORM_INT8, (1.0, -9.0, math.nan, 0.5), "4b", (64, 127, -128, 0)),
        (cl.A, cl.UNORM_INT16, (0.0, 0.0, 0.0, math.inf), "H", (65535,)),
        (cl.RG, cl.SIGNED_INT8, (-200, 200, 0, 0), "2b", (-128, 127)),
        (cl.R, cl.UNSIGNED_INT16, (-1, 0, 0, 0), "H", (65535,)),
        (cl.RG, cl.HALF_FLOAT, (-1e9, 0.5, 0.0, 0.0), "2e", (-math.inf, 0.5)),
        (cl.sRGBA, cl.UNORM_INT8, (0.5, 0.0, 1.0, 0.5), "4B", (188, 0, 255, 128)),
        (cl.RGB, cl.UNORM_SHORT_565, (1.0, 0.0, 1.0, 0.0), "H", (0xF81F,)),
        (cl.RGBA, cl.UNORM_INT_101010_2, (1.0, 0.0, 0.0, 1.0), "I", (0xFFC00003,)),
    ],
)
def test_a_colour_is_stored_as_a_kernel_would(order, channel_type, colour, code, stored):
    given = struct.pack("4f" if isinstance(colour[0], float) else "4i", *colour)
    assert struct.unpack(code, pixel(order, channel_type, given)) == stored
    assert pixel_size(order, channel_type) == struct.calcsize(code)


def test_a_packed_type_needs_its_own_order():
    assert pixel_size(cl.RG, cl.UNORM_SHORT_565) == 0
