"""The mean of all the frames of a stream."""

import numpy as np
from pydantic import Field

from distpairs.backends.device import DeviceArray, Queue
from distpairs.companions.stream.frames import FLOAT, Layout
from distpairs.companions.stream.launches import GROUP_SIZE, groups_for, task_kernel
from distpairs.companions.stream.task import Launch, Reduction


class Average(Reduction):
    number: int = Field(1, ge=1)  # how many times the mean is passed on
    over_rows: bool = False  # the mean of all rows too, for a line detector

    def layout(self, *inputs: Layout) -> Layout:
        return Layout(
            1 if self.over_rows else inputs[0].height, inputs[0].width, FLOAT, self.number
        )

    def compute(self, *frames: np.ndarray) -> np.ndarray:
        return frames[0] if len(frames[0]) == 1 else frames[0].sum(0, np.float64)

    def prepare(self, queue: Queue, out: DeviceArray, *frames: DeviceArray) -> Launch:
        kernel, pixels = task_kernel(queue, "average", out, *frames), int(out.size)
        return lambda count: kernel(groups_for(pixels, GROUP_SIZE), out, *frames, pixels, count)

    def finish(self, total: np.ndarray, count: int) -> np.ndarray:
        mean = total / count
        return (mean.mean(1, keepdims=True) if self.over_rows else mean).astype(FLOAT)


TASK = Average
