"""Ordinary pyopencl programs for `benchmarks.splitting`: `splitting_host.py NAME SIDE STEPS`."""

import statistics
import sys
import time
import zlib

import numpy as np
import pyopencl as cl

SOURCE = """
kernel void product(global float *c, global const float *ab, int n) {
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int k = 0; k < n; k++) sum += ab[y * n + k] * ab[(n + k) * n + x];
    c[y * n + x] = sum;
}
kernel void nbody(global float4 *pull, global const float4 *bodies, int n) {
    float4 own = bodies[get_global_id(0)], sum = 0;
    for (int k = 0; k < n; k++) {
        float4 d = (float4)(bodies[k].xyz - own.xyz, 0);
        float r = rsqrt(dot(d, d) + 0.01f);
        sum += d * (bodies[k].w * r * r * r);
    }
    pull[get_global_id(0)] = sum;
}
kernel void mandelbrot(global int *counts, global const float *unused, int n) {
    int x = get_global_id(0), y = get_global_id(1), k = 0;
    float cr = 3.0f * x / n - 2, ci = 2.0f * y / n - 0.6f, r = 0, i = 0;
    for (; k < 65536 && r * r + i * i < 4; k++) {
        float next = r * r - i * i + cr;
        i = 2 * r * i + ci;
        r = next;
    }
    counts[y * n + x] = k;
}
// In integers, so that the grid stays noise and compression cannot flatter the count of bytes.
kernel void stencil(global uint *to, global const uint *from, int n) {
    int x = get_global_id(0), y = get_global_id(1);
    to[y * n + x] = rotate(from[y * n + max(x - 1, 0)] + from[y * n + min(x + 1, n - 1)], 7u)
        + from[max(y - 1, 0) * n + x] + from[min(y + 1, n - 1) * n + x];
}
"""

WARM_UPS = 2


def main(name: str, side: int, steps: int) -> None:
    queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
    kernel = cl.Kernel(cl.Program(queue.context, SOURCE).build(), name)
    size, group = ((side,), (64,)) if name == "nbody" else ((side, side), (16, 4))
    result = np.empty(4 * side if name == "nbody" else side * side, np.float32)
    given = np.random.default_rng(0).random(result.size * (2 if name == "product" else 1), "f")
    target = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, result.nbytes)
    source = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=given)

    if name == "stencil":
        for _ in range(steps):
            kernel(queue, size, group, target, source, np.int32(side))
            target, source = source, target
        cl.enqueue_copy(queue, result, source)
    else:
        times = []
        for _ in range(WARM_UPS + steps):
            began = time.perf_counter()
            kernel(queue, size, group, target, source, np.int32(side))
            cl.enqueue_copy(queue, result, target)
            times.append(time.perf_counter() - began)
        print(f"seconds: {statistics.median(times[WARM_UPS:])}")
    print(f"checksum: {zlib.crc32(result.tobytes())}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
