"""The mean of each pixel and its neighbours along one axis. At an edge there are fewer."""

from typing import Literal

import numpy as np
from pydantic import Field

from distpairs.backends.device import DeviceArray, Queue
from distpairs.companions.stream.frames import FLOAT, Layout
from distpairs.companions.stream.launches import each_value
from distpairs.companions.stream.task import Filter, Launch


class MovingAverage(Filter):
    order: int = Field(3, ge=1, lt=2**31)  # an even window reaches further back than ahead
    axis: Literal["x", "y"] = "x"

    def layout(self, *inputs: Layout) -> Layout:
        return inputs[0].floats()

    def compute(self, *frames: np.ndarray) -> np.ndarray:
        axis, sums = 2 if self.axis == "x" else 1, frames[0].astype(FLOAT)
        values, into = frames[0].swapaxes(0, axis), sums.swapaxes(0, axis)
        terms = np.ones(len(values), FLOAT)
        for apart in range(1, min(self.order // 2 + 1, len(values))):
            into[apart:] += values[:-apart]
            terms[apart:] += 1
            if 2 * apart < self.order:
                into[:-apart] += values[apart:]
                terms[:-apart] += 1
        into /= terms[:, None, None]
        return sums

    def prepare(self, queue: Queue, out: DeviceArray, *frames: DeviceArray) -> Launch:
        _, height, width = out.shape
        line = (width, 1) if self.axis == "x" else (height, width)
        reach = self.order // 2, (self.order - 1) // 2
        return each_value(queue, "moving_average", (out, *frames), *line, *reach)


TASK = MovingAverage
