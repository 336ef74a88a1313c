"""A rectangle of each frame."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from distpairs.backends.device import DeviceArray, Queue
from distpairs.base.errors import InputError
from distpairs.companions.stream.frames import Layout
from distpairs.companions.stream.launches import window
from distpairs.companions.stream.task import Filter, Launch


class Crop(Filter):
    x: int = Field(0, ge=0)
    y: int = Field(0, ge=0)
    width: int | None = Field(None, ge=1)  # by default, up to the edge
    height: int | None = Field(None, ge=1)

    def layout(self, *inputs: Layout) -> Layout:
        height, width = inputs[0].height - self.y, inputs[0].width - self.x
        if (self.height or 1) > height or (self.width or 1) > width:
            raise InputError(f"it reaches past the frames, which are {inputs[0]}")
        return replace(inputs[0], height=self.height or height, width=self.width or width)

    def compute(self, *frames: np.ndarray) -> np.ndarray:
        return frames[0][:, self.y :, self.x :][:, : self.height, : self.width]

    def prepare(self, queue: Queue, out: DeviceArray, *frames: DeviceArray) -> Launch:
        return window(queue, out, frames[0], (self.y, self.x))


TASK = Crop
