"""APE smearing on an FPGA, whose memory holds the links in the files' order."""

import numpy as np

from distpairs.backends.fpga.device import Fpga
from distpairs.companions.fpga import FpgaStencil, suited_build
from distpairs.companions.slabs import Slabs
from distpairs.companions.smearing.design import ApeChain
from distpairs.companions.smearing.links import Links, Smearing
from distpairs.companions.stencil import require_device_memory

_BOX = np.dtype([("numbers", np.int32, 15)])  # as in chain.cl


def _design(device: Fpga, smearing: Smearing) -> ApeChain:
    tailored = ApeChain.parse({"storage_bits": smearing.bits, "rounds": smearing.rounds})
    return suited_build(tailored, device, smearing.bits, smearing.rounds)


class FpgaLinks(Links, FpgaStencil):
    @staticmethod
    def depth(device: Fpga, smearing: Smearing, space: tuple[int, ...]) -> int:
        return _design(device, smearing).chain

    def __init__(
        self, device: Fpga, slabs: Slabs, smearing: Smearing, space: tuple[int, ...]
    ) -> None:
        super().__init__(slabs, smearing, space)
        require_device_memory(device, 2 * self.nt * self.layer_bytes, device.memory_bytes)
        self.device, self._design = device, _design(device, smearing)
        self._kernels = self._design.load(device)
        self.source, self.target = (device.empty(self.nt * self.layer_bytes) for _ in range(2))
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

    def measures(self) -> np.ndarray:
        return self.device.read(self._measures, np.empty((self.smearing.steps + 1, 1, 3)))


DRIVER = FpgaLinks
