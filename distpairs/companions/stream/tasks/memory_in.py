"""Frames from an array of the calling program."""

import numpy as np

from distpairs.base.errors import InputError
from distpairs.companions.stream.frames import CountedFeed, Layout, sample_type, stack_shape
from distpairs.companions.stream.task import Setting, Source


class MemoryIn(Source):
    name: str  # among the job's objects

    def open(self, setting: Setting) -> "_Array":
        if self.name not in setting.objects:
            raise InputError(f"the job's objects have no array named {self.name!r}")
        array = np.asarray(setting.objects[self.name])
        if not array.size:
            raise InputError(f"the array {self.name!r} is empty")
        return _Array(array.reshape(stack_shape(array.shape)))


class _Array(CountedFeed):
    def __init__(self, array: np.ndarray) -> None:
        self._array = array
        self.layout = Layout(array.shape[1], array.shape[2], sample_type(array.dtype), len(array))

    def frames(self, first: int, spare: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self._array[first : first + len(spare)], spare.dtype)


TASK = MemoryIn
