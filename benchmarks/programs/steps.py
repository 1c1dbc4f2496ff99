"""`steps.py KIND COUNT SOURCE`: steps.c, through pyopencl."""

import sys
import time

import numpy as np
import pyopencl as cl

KERNELS, LAUNCHES, BUFFERS, ITEMS = 8, 25, 10, 1024

kind, steps, source = sys.argv[1], int(sys.argv[2]), sys.argv[3]
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue, program = cl.CommandQueue(context), cl.Program(context, source).build()
kernels = [cl.Kernel(program, f"stage{k}") for k in range(KERNELS)]
for kernel in kernels:
    kernel.set_scalar_arg_dtypes([None] * 4 + [np.uint32] * 3 + [np.float32])
zeros, result = np.zeros(ITEMS, np.uint32), np.zeros(4, np.uint32)
buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=zeros) for _ in range(BUFFERS)]
chance, total = 1, 0
for step in range(steps + 1):
    for n in range(LAUNCHES):
        chance = (chance * 1664525 + 1013904223) % 2**32
        place = chance >> 16 if kind == "unique" and step else n
        out = (place + 3) % BUFFERS
        if kind == "anew" and n < BUFFERS:
            buffers[out] = cl.Buffer(context, 0, zeros.nbytes)
        inputs = [buffers[(place + a) % BUFFERS] for a in range(3)]
        kernels[place % KERNELS](queue, (ITEMS,), (64,), buffers[out], *inputs, step, n, n, n)
    cl.enqueue_copy(queue, result, buffers[(LAUNCHES + 2) % BUFFERS])
    total = (total + int(result[0])) % 2**32
    if not step:
        began, worked = time.perf_counter(), time.process_time()
print(f"step: {(time.perf_counter() - began) / steps}")
print(f"processor: {(time.process_time() - worked) / steps}\nsum: {total}")
