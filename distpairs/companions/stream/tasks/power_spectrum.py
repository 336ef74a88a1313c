"""The squared magnitude of each complex value."""

import numpy as np

from distpairs.backends.device import DeviceArray, Queue
from distpairs.companions.stream.frames import FLOAT, Layout, require_pairs
from distpairs.companions.stream.launches import each_value
from distpairs.companions.stream.task import Filter, Launch


class PowerSpectrum(Filter):
    def layout(self, *inputs: Layout) -> Layout:
        return require_pairs(inputs[0])

    def compute(self, *frames: np.ndarray) -> np.ndarray:
        squares = np.square(frames[0], dtype=FLOAT)
        return squares[..., ::2] + squares[..., 1::2]

    def prepare(self, queue: Queue, out: DeviceArray, *frames: DeviceArray) -> Launch:
        return each_value(queue, "power_spectrum", (out, *frames))


TASK = PowerSpectrum
