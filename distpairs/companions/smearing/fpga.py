"""APE smearing on an FPGA, whose memory holds the links in the files' order."""

import math

import numpy as np

from distpairs.companions.smearing.design import ApeChain
from distpairs.companions.smearing.links import Links, Smearing
from distpairs.companions.stencil import require_device_memory, suited_build
from distpairs.devices.fpga import Buffer, Fpga
from distpairs.ranks.halo import Slabs

_BOX = np.dtype([("numbers", np.int32, 15)])


def _design(device: Fpga, smearing: Smearing) -> ApeChain:
    tailored = ApeChain.parse({"storage_bits": smearing.bits, "rounds": smearing.rounds})
    return suited_build(tailored, device, smearing.bits, smearing.rounds)


class FpgaLinks(Links):
    @staticmethod
    def depth(device: Fpga, smearing: Smearing) -> int:
        return _design(device, smearing).chain

    def __init__(
        self, device: Fpga, slabs: Slabs, smearing: Smearing, space: tuple[int, ...]
    ) -> None:
        super().__init__(slabs, smearing, space)
        self._slice_bytes = math.prod(self.slice_shape) * smearing.stored.itemsize
        require_device_memory(device, 2 * self.nt * self._slice_bytes, device.memory_bytes)
        self._device, self._design = device, _design(device, smearing)
        self._kernels = self._design.load(device)
        self.source, self.target = (device.empty(self.nt * self._slice_bytes) for _ in range(2))
        self._measures = device.upload(np.zeros((smearing.steps + 1, 3)))

    def compute(self, layers: range, step: int, steps: int) -> None:
        space, margin = (self.nx, self.ny, self.nz), max(steps, 1)
        kernels, launches = self._kernels, []
        for own in self._design.boxes(space, margin):
            axes = *own, layers
            place = *space, self.nt, *(axis.start for axis in axes), *map(len, axes)
            box = np.array(((*place, margin, steps, self.smearing.spatial),), _BOX)[()]
            launches += [
                kernels["read"](box, self.source),
                kernels["chain"](box, *self.smearing.weights, np.int32(step), self._measures),
                kernels["write"](box, self.target),
            ]
        for launch in launches:
            launch.wait()

    def read(self, copy: Buffer, layers: range) -> np.ndarray:
        into = np.empty((len(layers), *self.slice_shape), self.smearing.stored)
        return self._device.read(copy, into, offset=layers.start * self._slice_bytes)

    def write(self, copy: Buffer, first: int, layers: np.ndarray) -> None:
        self._device.write(copy, layers, offset=first * self._slice_bytes).wait()

    def measures(self) -> np.ndarray:
        return self._device.read(self._measures, np.empty((self.smearing.steps + 1, 1, 3)))
