"""k-means in pyopencl: the device labels the points, and the host moves the centres."""

import sys

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

SOURCE = """
kernel void nearest(global const float4 *points, global const float4 *centres, global int *labels) {
    int at = get_global_id(0), best = 0;
    for (int n = 1; n < 8; n++)
        if (fast_distance(points[at], centres[n]) < fast_distance(points[at], centres[best]))
            best = n;
    labels[at] = best;
}
"""

queue = cl.CommandQueue(cl.create_some_context(interactive=False))
nearest = cl.Kernel(cl.Program(queue.context, SOURCE).build(), "nearest")
points = np.fromfile("input", np.float32).reshape(-1, 4)
centres = points[:8].copy()
on_device, labelled = cla.to_device(queue, points), cla.empty(queue, len(points), np.int32)
for _ in range(int(sys.argv[1])):
    guesses = cla.to_device(queue, centres)
    nearest(queue, (len(points),), None, on_device.data, guesses.data, labelled.data)
    labels = labelled.get()
    sums = np.stack([np.bincount(labels, column, 8) for column in points.T], axis=1)
    centres = (sums / np.bincount(labels, minlength=8).clip(1)[:, None]).astype(np.float32)
centres.tofile("output")
