"""Where each row (axis=x) or each column (axis=y) first has its greatest value, as one row."""

from typing import Literal

import numpy as np

from distpairs.backends.device import DeviceArray, Queue
from distpairs.companions.stream.frames import Layout
from distpairs.companions.stream.launches import groups_for, task_kernel
from distpairs.companions.stream.task import Filter, Launch

LINES = 32  # that a group of threads searches


class Argmax(Filter):
    axis: Literal["x", "y"] = "x"

    def layout(self, *inputs: Layout) -> Layout:
        lines = inputs[0].height if self.axis == "x" else inputs[0].width
        return Layout(1, lines, np.dtype(np.int32), inputs[0].length)

    def compute(self, *frames: np.ndarray) -> np.ndarray:
        return frames[0].argmax(2 if self.axis == "x" else 1).astype(np.int32)[:, None]

    def prepare(self, queue: Queue, out: DeviceArray, *frames: DeviceArray) -> Launch:
        _, height, width = frames[0].shape
        line = (width, 1) if self.axis == "x" else (height, width)
        kernel = task_kernel(
            queue, "argmax", out, *frames, LINES=LINES, ALONG_ROWS=self.axis == "x"
        )

        def launch(count: int) -> None:
            lines = count * out.shape[2]
            kernel(groups_for(lines, LINES), out, *frames, lines, *line)

        return launch


TASK = Argmax
