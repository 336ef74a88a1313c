"""Keeps some bits of each integer."""

from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from distpairs.backends.device import DeviceArray, Queue
from distpairs.base.errors import InputError
from distpairs.companions.stream.frames import Layout
from distpairs.companions.stream.launches import each_value
from distpairs.companions.stream.task import Filter, Launch


class BitMask(Filter):
    mask: Annotated[int, BeforeValidator(lambda text: int(text, 0))] = Field(ge=0)

    def layout(self, *inputs: Layout) -> Layout:
        dtype = inputs[0].dtype
        if dtype.kind == "f":
            raise InputError("it needs frames of integers, and gets floats")
        if self.mask >> 8 * dtype.itemsize:
            raise InputError(
                f"{self.mask:#x} is wider than the {8 * dtype.itemsize} bits of a pixel"
            )
        return inputs[0]

    def compute(self, *frames: np.ndarray) -> np.ndarray:
        return frames[0] & np.uint64(self.mask).astype(frames[0].dtype)

    def prepare(self, queue: Queue, out: DeviceArray, *frames: DeviceArray) -> Launch:
        return each_value(queue, "bit_mask", (out, *frames), np.uint64(self.mask))


TASK = BitMask
