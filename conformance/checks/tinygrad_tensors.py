"""tinygrad's OpenCL back end: products, a convolution, reductions and a gradient."""

import os

import numpy as np
from digests import show

os.environ["DEV"] = "CL"
from tinygrad import Tensor

chance = np.random.default_rng(1)
left, right, images, taps = (
    Tensor(chance.standard_normal(shape, np.float32))
    for shape in [(64, 96), (96, 32), (2, 3, 32, 32), (8, 3, 3, 3)]
)
show("product", (left @ right).numpy())
show("convolution", images.conv2d(taps, padding=1).relu().max_pool2d().numpy())
show("softmax", left.softmax().numpy())
show("argmax", left.argmax(axis=1).numpy())
show("gradient", (left @ right).tanh().sum().gradient(right)[0].numpy())
