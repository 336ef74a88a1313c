"""The Fourier transform of each row, or of each frame: unnormalised, as pairs of floats."""

import numpy as np
from pydantic import Field

from distpairs.backends.device import DeviceArray, Queue
from distpairs.base.errors import InputError
from distpairs.companions.stream.frames import FLOAT, Layout
from distpairs.companions.stream.launches import window
from distpairs.companions.stream.task import Filter, Launch


class Fft(Filter):
    dimensions: int = Field(1, ge=1, le=2)
    auto_zeropadding: bool = True  # to a power of two
    size_x: int = Field(0, ge=0)
    size_y: int = Field(0, ge=0)

    def layout(self, *inputs: Layout) -> Layout:
        if self.size_y and self.dimensions == 1:
            raise InputError("size-y needs dimensions=2")
        height, width = self._size(inputs[0].height, inputs[0].width)
        if height < inputs[0].height or width < inputs[0].width:
            raise InputError(f"its size is less than that of the frames, which are {inputs[0]}")
        return inputs[0].floats(height, 2 * width)

    def _size(self, height: int, width: int) -> tuple[int, int]:
        def padded(length: int) -> int:
            return 1 << (length - 1).bit_length() if self.auto_zeropadding else length

        rows = height if self.dimensions == 1 else self.size_y or padded(height)
        return rows, self.size_x or padded(width)

    def compute(self, *frames: np.ndarray) -> np.ndarray:
        import scipy.fft

        size = self._size(*frames[0].shape[1:])[-self.dimensions :]
        return scipy.fft.fftn(frames[0].astype(FLOAT, copy=False), size).view(FLOAT)

    def prepare(self, queue: Queue, out: DeviceArray, *frames: DeviceArray) -> Launch:
        spread = window(queue, out, frames[0], parts=(2, 1))
        transform = queue.fft(out, self.dimensions, inverse=False)

        def launch(count: int) -> None:
            spread(count)
            transform()  # of a full batch, so that one plan serves

        return launch


TASK = Fft
