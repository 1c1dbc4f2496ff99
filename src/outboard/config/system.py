"""What differs on Android, where Termux keeps its own `bin` and `etc` beside its Python."""

import sys

ANDROID = hasattr(sys, "getandroidapilevel")
"""`sys.platform` says so only from Python 3.13."""

_ROOT = sys.base_prefix if ANDROID else ""
SHELL = f"{_ROOT}/bin/sh"
LOADER_VARIABLES = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES")
VENDORS = f"{_ROOT}/etc/OpenCL/vendors"
