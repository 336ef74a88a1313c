"""The real part of the inverse Fourier transform, scaled so that it undoes `fft`."""

import numpy as np
from pydantic import Field

from distpairs.backends.device import DeviceArray, Queue
from distpairs.base.errors import InputError
from distpairs.companions.stream.frames import FLOAT, Layout, require_pairs
from distpairs.companions.stream.launches import window
from distpairs.companions.stream.task import Filter, Launch


class Ifft(Filter):
    dimensions: int = Field(1, ge=1, le=2)
    crop_width: int = Field(0, ge=-1)  # 0 or -1 for all
    crop_height: int = Field(0, ge=-1)

    def layout(self, *inputs: Layout) -> Layout:
        whole = require_pairs(inputs[0])
        if self.crop_height > whole.height or self.crop_width > whole.width:
            raise InputError(f"it crops to more than its frames, which are {whole}")
        return whole.floats(max(self.crop_height, 0), max(self.crop_width, 0))

    def compute(self, *frames: np.ndarray) -> np.ndarray:
        import scipy.fft

        values = np.ascontiguousarray(frames[0], FLOAT).view(np.complex64)
        real = scipy.fft.ifftn(values, axes=(1, 2)[-self.dimensions :]).real
        return real[:, : max(self.crop_height, 0) or None, : max(self.crop_width, 0) or None].copy()

    def prepare(self, queue: Queue, out: DeviceArray, *frames: DeviceArray) -> Launch:
        values = queue.zeros(frames[0].shape, FLOAT)  # another branch may need the input
        copy = window(queue, values, frames[0])
        transform = queue.fft(values, self.dimensions, inverse=True)
        take_real = window(queue, out, values, parts=(1, 2))

        def launch(count: int) -> None:
            copy(count)
            transform()
            take_real(count)

        return launch


TASK = Ifft
