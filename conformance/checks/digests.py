"""Prints a result in the form that the runner reads."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike


def show(name: str, result: ArrayLike) -> None:
    print(f"{name}={hashlib.md5(np.asarray(result).tobytes()).hexdigest()}", flush=True)
