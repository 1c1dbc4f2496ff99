"""A small neural network in pyopencl: load its weights, then classify batches of patches."""

import itertools
import sys

import numpy as np
import pyopencl as cl

SOURCE = """
kernel void layer(global const float *in, global const float *weights, global float *out, int n) {
    int unit = get_global_id(0), sample = get_global_id(1);
    float sum = 0;
    for (int at = 0; at < n; at++) sum += in[sample * n + at] * weights[unit * n + at];
    out[sample * get_global_size(0) + unit] = fmax(sum, 0.01f * sum);
}
"""
WIDTHS, BATCH = [784, 512, 256, 10], 64

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
layer = cl.Kernel(cl.Program(context, SOURCE).build(), "layer")
COPIED = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR

with open("input", "rb") as given, open("output", "wb") as results:
    weights = [
        cl.Buffer(context, COPIED, hostbuf=given.read(4 * inputs * units))
        for inputs, units in itertools.pairwise(WIDTHS)
    ]
    values = [cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * BATCH * width) for width in WIDTHS]
    scores = np.empty((BATCH, WIDTHS[-1]), np.float32)
    for _ in range(int(sys.argv[1])):
        patches = np.fromfile(given, np.uint8, BATCH * WIDTHS[0])
        cl.enqueue_copy(queue, values[0], patches.astype(np.float32) / 255)
        for n, matrix in enumerate(weights):
            size = (WIDTHS[n + 1], BATCH)
            layer(queue, size, None, values[n], matrix, values[n + 1], np.int32(WIDTHS[n]))
        cl.enqueue_copy(queue, scores, values[-1])
        results.write(scores.tobytes())
