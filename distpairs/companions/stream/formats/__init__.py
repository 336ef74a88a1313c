"""Files of frames. Each format's module has a `Reader`, and a drain called `Writer`.

Whatever happens, its `end` leaves a readable file of whole frames.
"""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Literal

import numpy as np

from distpairs.base.errors import InputError

Format = Literal["hdf5", "raw", "tiff"]
SUFFIXES: dict[str, Format] = {
    **dict.fromkeys((".h5", ".hdf", ".hdf5", ".he5", ".nxs"), "hdf5"),
    **dict.fromkeys((".tif", ".tiff"), "tiff"),
    ".raw": "raw",
}
SEQUENCE = "_sequence"  # after a dataset's name, for the numbers of a live stream's frames


def format_of(path: Path) -> Format:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"cannot tell the format of {path}: it ends in none of .h5, .tif and .raw")
    return SUFFIXES[path.suffix.lower()]


class FrameReader(ABC):
    shape: tuple[int, int, int]  # counting whole frames only
    dtype: np.dtype
    damage = ""  # what is wrong after the last whole frame

    @abstractmethod
    def read(self, frames: range, rows: slice, out: np.ndarray) -> None: ...

    @abstractmethod
    def close(self) -> None: ...
