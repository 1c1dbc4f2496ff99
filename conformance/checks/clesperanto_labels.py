"""pyclesperanto: segment a volume, crop it and measure it."""

import numpy as np
import pyclesperanto as cle
from digests import show

volume = cle.push(np.random.default_rng(1).random((8, 96, 96), np.float32))
smooth = cle.gaussian_blur(volume, sigma_x=2, sigma_y=2, sigma_z=1)
mask = cle.threshold_otsu(smooth)
show("blur", cle.pull(smooth))
show("threshold", cle.pull(mask))
show("labels", cle.pull(cle.connected_component_labeling(mask)))
show("projection", cle.pull(cle.maximum_z_projection(smooth)))
show("slice", cle.pull(smooth[2:5, 10:50, 20:70]))
show("sum", cle.sum_of_all_pixels(mask))
