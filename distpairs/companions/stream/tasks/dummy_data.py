"""Frames of one value, which cost nothing to make."""

import numpy as np
from pydantic import Field

from distpairs.base.errors import InputError
from distpairs.companions.stream.frames import BIT_DEPTHS, CountedFeed, Layout
from distpairs.companions.stream.task import BitDepth, Setting, Source


class DummyData(Source):
    width: int = Field(1, ge=1)
    height: int = Field(1, ge=1)
    depth: int = Field(1, ge=1, le=1)  # frames are flat
    number: int = Field(1, ge=1)
    init: float = 0
    bitdepth: BitDepth = 32

    def open(self, setting: Setting) -> "_Constant":
        if self.bitdepth < 32 and not 0 <= self.init < 2**self.bitdepth:
            raise InputError(f"init={self.init:g} does not fit {self.bitdepth} bits")
        layout = Layout(self.height, self.width, BIT_DEPTHS[self.bitdepth], self.number)
        return _Constant(layout, self.init)


class _Constant(CountedFeed):
    def __init__(self, layout: Layout, value: float) -> None:
        self.layout, self._value = layout, value
        self._filled: set[int] = set()  # no task changes its input, so once for each lane will do

    def frames(self, first: int, spare: np.ndarray) -> np.ndarray:
        if spare.ctypes.data not in self._filled:
            spare[...] = self._value
            self._filled.add(spare.ctypes.data)
        return spare


TASK = DummyData
