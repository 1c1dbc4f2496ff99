"""silx: the SIFT keypoints of each picture."""

import numpy as np
from silx.opencl.sift import SiftPlan

pictures = np.load("pictures.npy")
plan = SiftPlan(template=pictures[0], devicetype="all")
# An atomic counter numbers the keypoints, so their order is not part of the result.
found = [np.sort(plan.keypoints(picture), order=["x", "y", "angle"]) for picture in pictures]
points = np.concatenate(found)
np.savez("results", **{field: points[field] for field in ("x", "y", "scale", "angle", "desc")})
