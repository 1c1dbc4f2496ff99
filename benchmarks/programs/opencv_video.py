"""OpenCV's transparent API on colour video: grey, blur, gradient and threshold."""

import sys

import cv2
import numpy as np

if not cv2.ocl.useOpenCL():
    sys.exit("OpenCV found no OpenCL device.")

with open("output", "wb") as results:
    for frame in np.fromfile("input", np.uint8).reshape(int(sys.argv[1]), 480, 640, 3):
        grey = cv2.cvtColor(cv2.UMat(frame), cv2.COLOR_BGR2GRAY)
        slope = cv2.Sobel(cv2.GaussianBlur(grey, (5, 5), 1.2), cv2.CV_8U, 1, 0)
        results.write(cv2.threshold(slope, 30, 255, cv2.THRESH_BINARY)[1].get().tobytes())
