"""sasmodels: small-angle scattering from cylinders of many sizes, for a series of radii."""

import numpy as np
from sasmodels.core import load_model
from sasmodels.direct_model import call_kernel

model = load_model("cylinder", dtype="single", platform="ocl")
if type(model).__name__ != "GpuModel":
    raise SystemExit("sasmodels did without OpenCL.")
kernel = model.make_kernel([np.geomspace(0.001, 0.5, 1024)])
spread = {"radius_pd": 0.1, "radius_pd_n": 10, "length_pd": 0.1, "length_pd_n": 4}
curves = [call_kernel(kernel, {"radius": radius, **spread}) for radius in range(20, 40)]
np.savez("results", curves=curves)
