"""pyFAI: azimuthal integration of detector frames, by sparse matrix and with sigma clipping."""

import numpy as np
import pyFAI
from pyFAI.detectors import Detector

frames = np.load("pictures.npy")
detector = Detector(1e-4, 1e-4, max_shape=frames.shape[1:])
geometry = {"dist": 0.1, "poni1": 0.02, "poni2": 0.03, "wavelength": 1e-10}
integrator = pyFAI.load({"detector": detector, **geometry})
method = ("no", "csr", "opencl")
options = {"npt": 300, "method": method, "error_model": "poisson", "unit": "2th_deg"}
rings = [integrator.integrate1d(frame, **options) for frame in frames]
clipped = [integrator.sigma_clip(frame, **options) for frame in frames]
if {each.method.impl for each in rings + clipped} != {"OpenCL"}:
    raise SystemExit("pyFAI did without OpenCL.")
np.savez(
    "results",
    intensity=[each.intensity for each in rings],
    sigma=[each.sigma for each in rings],
    clipped=[each.intensity for each in clipped],
)
