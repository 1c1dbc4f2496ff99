"""A cloud of stars falls together. Ordinary pyopencl: nothing here knows of Outboard.

outboard run -- python examples/gravity.py
"""

import hashlib

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

SOURCE = """
kernel void fall(global const float4 *before, global float4 *after, global float4 *speeds,
                 int stars, float dt) {
    int star = get_global_id(0);
    float4 pull = 0;
    for (int other = 0; other < stars; other++) {
        float4 gap = before[other] - before[star];
        float nearness = rsqrt(dot(gap, gap) + 0.01f);
        pull += gap * nearness * nearness * nearness;
    }
    speeds[star] += dt * pull / stars;
    after[star] = before[star] + dt * speeds[star];
}
"""
STARS, STEPS, DT = 1024, 40, 0.05

queue = cl.CommandQueue(cl.create_some_context(interactive=False))
fall = cl.Kernel(cl.Program(queue.context, SOURCE).build(), "fall")

places = np.zeros((STARS, 4), np.float32)
places[:, :3] = np.random.default_rng(1).standard_normal((STARS, 3))
before = cla.to_device(queue, places)
after, speeds = cla.empty_like(before), cla.zeros_like(before)

for n in range(1, STEPS + 1):
    fall(
        queue, (STARS,), None, before.data, after.data, speeds.data, np.int32(STARS), np.float32(DT)
    )
    before, after = after, before
    if n % 10 == 0:
        places = before.get()
        print(f"time {n * DT:.1f}: median radius {np.median(np.linalg.norm(places, axis=1)):.4f}")

print("digest of the last positions:", hashlib.sha256(places).hexdigest()[:16])
