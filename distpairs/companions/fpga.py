"""What the stencils have in common on an FPGA."""

import math
from typing import Any, TypeVar

import numpy as np

from distpairs.backends.fpga.design import Design
from distpairs.backends.fpga.device import Buffer, Fpga
from distpairs.base.errors import InputError
from distpairs.companions.stencil import Stencil

D = TypeVar("D", bound=Design)


class FpgaStencil(Stencil):
    """The board's memory holds layers just as they go in and out."""

    device: Fpga

    @property
    def layer_bytes(self) -> int:
        return math.prod(self.layer_shape) * self.dtype.itemsize

    def read(self, copy: Buffer, layers: range) -> np.ndarray:
        into = np.empty((len(layers), *self.layer_shape), self.dtype)
        return self.device.read(copy, into, offset=layers.start * self.layer_bytes)

    def write(self, copy: Buffer, first: int, layers: np.ndarray) -> None:
        self.device.write(copy, layers, offset=first * self.layer_bytes).wait()


def suited_build(emulated: D, device: Fpga, *needs: Any) -> D:
    """The first of the device's binaries that has no objection. With none, the emulator's."""
    builds: list[Any] = emulated.builds(device) if device.binaries else [emulated]
    if not builds:
        raise emulated.missing()
    for build in builds:
        if not build.objection(*needs):
            return build
    raise InputError(f"the {emulated.name} design {builds[0].objection(*needs)}")
