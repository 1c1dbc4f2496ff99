"""boxtree: sort particles into octrees, as a fast multipole method does."""

import numpy as np
import pyopencl as cl
from boxtree import TreeBuilder
from pyopencl.array import to_device

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue, build = cl.CommandQueue(context), TreeBuilder(context)
for cloud in np.random.default_rng(1).standard_normal((5, 3, 100_000), np.float32):
    tree, _ = build(queue, [to_device(queue, axis) for axis in cloud], max_particles_in_box=30)
tree = tree.get(queue)
np.savez("results", order=tree.user_source_ids, parents=tree.box_parent_ids)
