"""OpenCV's transparent API: filters, a warp and dense optical flow on `UMat`."""

import os

import numpy as np
from digests import show

os.environ["OPENCV_OPENCL_RAISE_ERROR"] = "1"  # Otherwise a failure falls back to the CPU unseen.
os.environ["OPENCV_OPENCL_DEVICE"] = ":ALL:"  # By default it takes only a GPU.
import cv2

if not cv2.ocl.useOpenCL():
    raise SystemExit("OpenCV found no OpenCL device.")

noise = np.random.default_rng(1).integers(0, 256, (30, 40, 3), np.uint8)
picture = cv2.resize(noise, (320, 240), interpolation=cv2.INTER_CUBIC)
grey = cv2.cvtColor(cv2.UMat(picture), cv2.COLOR_BGR2GRAY)
smooth = cv2.GaussianBlur(grey, (5, 5), 1.2)
moved = cv2.warpAffine(grey, np.array([[1.0, 0, 2], [0, 1, 1]]), (320, 240))
show("grey", grey.get())
show("blur", smooth.get())
show("sobel", cv2.Sobel(smooth, cv2.CV_16S, 1, 0).get())
show("canny", cv2.Canny(smooth, 30, 90).get())
show("warp", moved.get())
show("part", cv2.dilate(cv2.UMat(grey, [20, 100], [30, 200]), np.ones((3, 3), np.uint8)).get())
show("flow", cv2.calcOpticalFlowFarneback(grey, moved, None, 0.5, 2, 13, 2, 5, 1.1, 0).get())
