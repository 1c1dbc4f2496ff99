"""`save FILE` or `load FILE`: square some numbers, with a program from source or its binary."""

import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

SOURCE = "kernel void square(global int *x) { x[get_global_id(0)] *= x[get_global_id(0)] + EXTRA; }"

action, path = sys.argv[1], Path(sys.argv[2])
context = cl.Context(cl.get_platforms()[0].get_devices())
if action == "save":
    program = cl.Program(context, SOURCE).build("-DEXTRA=0", cache_dir=False)
    path.write_bytes(program.binaries[0])
else:
    program = cl.Program(context, context.devices, [path.read_bytes()]).build()
numbers, queue = np.arange(1000, dtype=np.int32), cl.CommandQueue(context)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=numbers)
program.square(queue, numbers.shape, None, buffer)
cl.enqueue_copy(queue, numbers, buffer)
print(numbers.sum())
