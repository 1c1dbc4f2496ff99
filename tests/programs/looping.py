"""`looping.py NAME`: a loop whose next step, which it never issues, would do harm."""

import os
import sys

import numpy as np
import pyopencl as cl

STEPS, ITEMS = 40, 256
SOURCE = """
#define KERNEL(name) kernel void name(global uint *state, global uint *table, uint step)
#define I get_global_id(0)
#define OVER (step >= STEPS)
KERNEL(harmless) { state[I] += table[I] * step; }
KERNEL(crash) { state[I + OVER * 0x100000000000] += table[I] * step; }
KERNEL(hang) { do state[I] += table[I] * step; while (OVER && ((volatile global uint *)table)[1]); }
KERNEL(scribble) {  // A buffer that is no argument, by the address that `locate` left.
    state[I] += table[I] * step;
    if (OVER) *(global uint *)(((global ulong *)table)[ITEMS / 2] + 4 * I) = 0;
}
KERNEL(locate) { ((global ulong *)table)[ITEMS / 2] = (ulong)state; }
KERNEL(ranks) { state[1 + I] = state[1 + I] * 31 + atomic_inc(state) + step; }
"""

context = cl.Context(cl.get_platforms()[0].get_devices())
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build(f"-DSTEPS={STEPS} -DITEMS={ITEMS}", cache_dir=False)
start = np.arange(ITEMS + 2, dtype=np.uint32)
state, table, bystander = (
    cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=start) for _ in range(3)
)
name, seen, whole = sys.argv[1], np.zeros(16, np.uint32), np.zeros_like(start)
kernel, harmless = cl.Kernel(program, name), cl.Kernel(program, "harmless")
cl.Kernel(program, "locate")(queue, (1,), None, bystander, table, np.uint32(0))
for step in range(STEPS):
    kernel(queue, (ITEMS,), (4,), state, table, np.uint32(step))
    cl.enqueue_copy(queue, seen, state)
    print(seen[0] if name == "ranks" else seen.sum(), flush=True)
    if str(step) == os.environ.get("PAUSE"):
        input()
harmless(queue, (ITEMS,), (4,), state, table, np.uint32(0))
cl.enqueue_copy(queue, whole, state)
print("the state is the one that was seen:", (whole[:16] == seen).all())
harmless(queue, (ITEMS,), (4,), bystander, state, np.uint32(name != "ranks"))
cl.enqueue_copy(queue, whole, bystander)
print(whole.sum())
