"""Loads the compiled C kernels, in the best build that this processor runs."""

import ctypes
import math
import os
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from distpairs.errors import DistpairsError, InputError
from distpairs.resources import PACKAGE


@cache
def library(name: str, instruction_set: str) -> ctypes.CDLL:
    """The library built from the C files of `kernels/<name>`."""
    path = PACKAGE / "lib" / f"{name}-{instruction_set}.so"
    if not path.is_file():
        raise DistpairsError(
            f"{path} is not built. In a checkout, run `pip install -e .`; to use an installed "
            "distpairs, start Python outside the checkout."
        )
    return ctypes.CDLL(str(path))


def instruction_sets() -> list[str]:
    """The builds that this processor runs, best first."""
    probe = library("common", "portable")
    runs = {"avx512": probe.runs_avx512(), "avx2": probe.runs_avx2(), "portable": True}
    return [name for name, supported in runs.items() if supported]


def chosen_instruction_set() -> str:
    """The best build, unless DISTPAIRS_SIMD names another."""
    available = instruction_sets()
    chosen = os.environ.get("DISTPAIRS_SIMD", "").lower() or available[0]
    if chosen not in available:
        raise InputError(f"DISTPAIRS_SIMD is {chosen!r}; this CPU runs {', '.join(available)}")
    return chosen


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An array that starts on a cache line, as the widest vectors need."""
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(nbytes + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:nbytes].view(dtype).reshape(shape)


def pointer(array: np.ndarray | None) -> ctypes.c_void_p:
    """An array as an argument of a C function; None is NULL. The caller keeps the array alive."""
    return ctypes.c_void_p(None if array is None else array.ctypes.data)
