"""Swaps the rows and columns of each frame."""

from dataclasses import replace

import numpy as np

from distpairs.backends.device import DeviceArray, Queue
from distpairs.companions.stream.frames import Layout
from distpairs.companions.stream.launches import groups_for, task_kernel
from distpairs.companions.stream.task import Filter, Launch

TILE = 32


class Transpose(Filter):
    def layout(self, *inputs: Layout) -> Layout:
        return replace(inputs[0], height=inputs[0].width, width=inputs[0].height)

    def compute(self, *frames: np.ndarray) -> np.ndarray:
        turned = frames[0].swapaxes(1, 2)
        out = np.empty(turned.shape, turned.dtype)
        for left in range(0, out.shape[2], TILE):  # so few rows at a time stay in the cache
            out[..., left : left + TILE] = turned[..., left : left + TILE]
        return out

    def prepare(self, queue: Queue, out: DeviceArray, *frames: DeviceArray) -> Launch:
        kernel = task_kernel(queue, "transpose", out, *frames, TILE=TILE)
        _, height, width = frames[0].shape
        tiles = groups_for(height, TILE) * groups_for(width, TILE)
        return lambda count: kernel(groups_for(count * tiles, 1), out, *frames, height, width)


TASK = Transpose
