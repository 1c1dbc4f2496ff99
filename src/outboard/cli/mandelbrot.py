"""The demo's program: plain pyopencl, which knows nothing of Outboard.

It writes the picture that its argument names, and prints how long each stage took.
"""

import json
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyopencl as cl
from PIL import Image

WIDTH, HEIGHT = 1280, 720

SOURCE = """
#define LIMIT 600
#define CENTRE (float2)(-0.7463f, 0.1132f)
#define SPAN 0.0105f

float3 shade(int n, float size, float slope, float pixel) {
    if (n == LIMIT) return 0;
    // How far z overshot makes the count smooth, and z's slope gives the distance to the set.
    float count = n + 1 - log2(log(size)), distance = size * log(size) / slope;
    float3 colour = 0.5f + 0.5f * cos(3.4f * log(count) + (float3)(3.2f, 3.8f, 4.4f));
    return colour * (0.35f + 0.65f * fmin(sqrt(2 * distance / pixel), 1));
}

kernel void mandelbrot(global uchar *rgb) {
    int column = get_global_id(0), row = get_global_id(1);
    int width = get_global_size(0), height = get_global_size(1);
    float pixel = SPAN / width;
    // Four samples of each pixel, side by side.
    float4 cx = CENTRE.x + (column - width / 2 + (float4)(0, 0.5f, 0, 0.5f)) * pixel;
    float4 cy = CENTRE.y + (height / 2 - row + (float4)(0, 0, 0.5f, 0.5f)) * pixel;
    float4 x = 0, y = 0, dx = 0, dy = 0;
    int4 n = 0, going = -1;
    for (int i = 0; i < LIMIT && any(going); i++) {
        float4 next_dx = 2 * (x * dx - y * dy) + 1, next_x = x * x - y * y + cx;
        dy = going ? 2 * (x * dy + y * dx) : dy;
        dx = going ? next_dx : dx;
        y = going ? 2 * x * y + cy : y;
        x = going ? next_x : x;
        n -= going;
        going = x * x + y * y < 1e4f;
    }
    float4 size = sqrt(x * x + y * y), slope = sqrt(dx * dx + dy * dy);
    float3 sum = shade(n.s0, size.s0, slope.s0, pixel) + shade(n.s1, size.s1, slope.s1, pixel)
               + shade(n.s2, size.s2, slope.s2, pixel) + shade(n.s3, size.s3, slope.s3, pixel);
    vstore3(convert_uchar3_sat_rte(sum / 4 * 255), row * width + column, rgb);
}
"""


def main(path: str) -> None:
    seconds: dict[str, float] = {}

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        seconds[name] = time.perf_counter() - began

    warnings.simplefilter("ignore", cl.CompilerWarning)
    picture = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    with stage("start"):
        context = cl.Context(cl.get_platforms()[0].get_devices())
        queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    with stage("build"):
        kernel = cl.Kernel(cl.Program(context, SOURCE).build(), "mandelbrot")
    with stage("launch"):
        pixels = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, picture.nbytes)
        launch = kernel(queue, (WIDTH, HEIGHT), None, pixels)
        launch.wait()
    with stage("read"):
        cl.enqueue_copy(queue, picture, pixels)
    seconds["kernel"] = (launch.profile.end - launch.profile.start) / 1e9
    Image.fromarray(picture).save(path)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(sys.argv[1])
