"""The user's Python function, called with a float32 frame from each input."""

import runpy
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Self

import numpy as np
from pydantic import Field, PrivateAttr

from distpairs.base.errors import DistpairsError, InputError
from distpairs.companions.stream.frames import FLOAT, Layout
from distpairs.companions.stream.task import Filter, Setting


class Python(Filter):
    inputs = None
    batched = False  # so that a slow or failing function costs no frame that was done

    function: str  # FILE.py:NAME, MODULE:NAME, or a name among the job's objects
    width: int = Field(0, ge=0)  # of what it returns, if not that of the first input
    height: int = Field(0, ge=0)
    _call: Callable[..., object] = PrivateAttr()

    def resolved(self, setting: Setting) -> Self:
        place, _, name = self.function.rpartition(":")
        try:
            if self.function in setting.objects:
                function = setting.objects[self.function]
            elif place.endswith(".py"):
                function = _InFile((setting.folder / place).absolute(), name)
            else:
                function = resolve_name(self.function)
        except Exception as error:
            raise InputError(f"cannot load {self.function}: {error!r}") from None
        if not callable(function):
            raise InputError(f"{self.function} is not a function")
        self._call = function
        return self

    def layout(self, *inputs: Layout) -> Layout:
        return inputs[0].floats(self.height, self.width)

    def compute(self, *frames: np.ndarray) -> np.ndarray:
        (count,) = np.broadcast_shapes(*(len(each) for each in frames))
        shape = self.height or frames[0].shape[1], self.width or frames[0].shape[2]
        out = np.empty((count, *shape), FLOAT)
        for k in range(count):
            returned = self._call(*(each[k % len(each)].astype(FLOAT) for each in frames))
            frame = np.atleast_2d(np.asarray(returned))
            if frame.dtype.kind not in "buif":
                raise DistpairsError(f"{self.function} returned {returned!r:.40}, not real numbers")
            if frame.shape != shape:
                raise DistpairsError(
                    f"{self.function} returned the shape {frame.shape}, not {shape}: "
                    "give its height and width as properties"
                )
            out[k] = frame
        return out


class _InFile:
    """Goes to other ranks by name, and they load the file themselves."""

    def __init__(self, path: Path, name: str) -> None:
        self._place, self._function = (path, name), runpy.run_path(str(path))[name]

    def __call__(self, *frames: np.ndarray) -> object:
        return self._function(*frames)

    def __reduce__(self) -> tuple[object, ...]:
        return _InFile, self._place
