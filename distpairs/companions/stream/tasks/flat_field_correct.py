"""(frame − dark) / (flat − dark), from the inputs [frames, darks, flats]."""

from typing import Literal

import numpy as np

from distpairs.backends.device import DeviceArray, Queue
from distpairs.base.errors import InputError
from distpairs.companions.stream.frames import FLOAT, Layout
from distpairs.companions.stream.launches import each_value
from distpairs.companions.stream.task import Filter, Launch


class FlatFieldCorrect(Filter):
    inputs = 3

    denominator: Literal["flat-minus-dark", "flat"] = "flat-minus-dark"  # UFO's, or KALYPSO's
    absorption_correct: bool = False
    fix_nan_and_inf: bool = False
    sinogram_input: bool = False  # demands fields of one row, which are taken without it too
    dark_scale: float = 1
    flat_scale: float = 1

    def layout(self, *inputs: Layout) -> Layout:
        frames, *fields = inputs
        for name, field in zip(("dark", "flat"), fields, strict=True):
            fits = field.height == frames.height and not self.sinogram_input
            if field.width != frames.width or not (fits or field.height == field.length == 1):
                raise InputError(f"the frames are {frames}, but the {name} field is {field}")
        return frames.floats()

    def compute(self, *frames: np.ndarray) -> np.ndarray:
        dark = frames[1].astype(FLOAT, copy=False)
        flat = frames[2].astype(FLOAT, copy=False)
        dark = dark if self.dark_scale == 1 else dark * self.dark_scale
        flat = flat if self.flat_scale == 1 else flat * self.flat_scale
        shape = np.broadcast_shapes(*(each.shape for each in frames))
        corrected = np.subtract(frames[0], dark, out=np.empty(shape, FLOAT), dtype=FLOAT)
        corrected /= flat if self.denominator == "flat" else flat - dark
        if self.absorption_correct:
            np.negative(np.log(corrected, out=corrected), out=corrected)
        if self.fix_nan_and_inf:
            corrected[~np.isfinite(corrected)] = 0
        return corrected

    def prepare(self, queue: Queue, out: DeviceArray, *frames: DeviceArray) -> Launch:
        sizes = (int(each.size) for each in frames)
        scales = map(np.float32, (self.dark_scale, self.flat_scale))
        flags = self.denominator != "flat", self.absorption_correct, self.fix_nan_and_inf
        arguments = *sizes, *scales, *map(np.int32, flags)
        return each_value(queue, "flat_field_correct", (out, *frames), *arguments)


TASK = FlatFieldCorrect
