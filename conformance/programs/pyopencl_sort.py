"""pyopencl's algorithms: generate, sort and reduce, in new buffers each round."""

import numpy as np
import pyopencl as cl
from pyopencl import algorithm, array, clrandom

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue, random = cl.CommandQueue(context), clrandom.PhiloxGenerator(context, seed=1)
radix = algorithm.RadixSort(context, "int *keys", key_expr="keys[i]", sort_arg_names=["keys"])
medians = []
for _ in range(11):
    (keys,), _ = radix(random.uniform(queue, 1 << 20, np.int32, a=0, b=1 << 16), key_bits=16)
    medians.append(array.max(keys[: len(keys) // 2]).get())
np.savez("results", medians=medians, keys=keys.get())
