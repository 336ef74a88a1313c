"""Sines and cosines that are the same to the bit on every machine, as NumPy's are not."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from distpairs.base.kernels import call

SinCos = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def sin_cos(radians: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    radians = np.asarray(radians, float, order="C")
    sines, cosines = np.empty_like(radians), np.empty_like(radians)
    call("sines_and_cosines", radians, radians.size, sines, cosines)
    return sines, cosines


def numpy_sin_cos(radians: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a job that resumes a checkpoint of version 1, whose hash is of points made so."""
    return np.sin(radians), np.cos(radians)
