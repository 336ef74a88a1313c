"""Yee's scheme on an FPGA. The host sums the energy, which would need float64 beside the chain."""

import numpy as np

from distpairs.backends.fpga.device import Buffer, Fpga
from distpairs.base.kernels import chosen_instruction_set, library
from distpairs.companions.fdtd.cpu import energy_on_host
from distpairs.companions.fdtd.design import YeeChain
from distpairs.companions.fdtd.fields import Fields, Taps
from distpairs.companions.fdtd.medium import Medium
from distpairs.companions.fpga import FpgaStencil, suited_build
from distpairs.companions.slabs import Slabs
from distpairs.companions.stencil import require_device_memory

_STRIP = np.dtype([("numbers", np.int32, 14), ("time_step", np.float32)])  # as in chain.cl


def _design(device: Fpga, medium: Medium, taps: Taps) -> YeeChain:
    return suited_build(YeeChain(), device, medium.absorber > 0, len(taps.cells))


class FpgaFields(Fields, FpgaStencil):
    @staticmethod
    def depth(device: Fpga, medium: Medium, taps: Taps) -> int:
        return _design(device, medium, taps).depth

    def __init__(self, device: Fpga, slabs: Slabs, medium: Medium, taps: Taps) -> None:
        super().__init__(slabs, medium, taps)
        require_device_memory(device, self.nbytes, device.memory_bytes)
        design = _design(device, medium, taps)
        self.device, self._kernels = device, design.load(device)
        self._strips = design.strips(self.pitch)
        self.source, self.target = (self._zeros(*self.shape) for _ in range(2))
        self._glow = self._zeros(self.rows, self.pitch)
        self._traces = self._zeros(*taps.drive.shape)
        constants = self.gains, medium.column_dampings, self.row_dampings, self.taps.cells
        self._constants = [device.upload(array) for array in constants]
        self._drive = device.upload(taps.drive)

    def compute(self, layers: range, step: int, steps: int) -> None:
        medium, kernels, launches = self.medium, self._kernels, []
        job = self.rows, self.pitch, medium.te, medium.absorber > 0, len(self.taps.cells)
        for own, streamed in self._strips:
            finished = layers.start, layers.stop, own.start, own.stop
            stream = max(layers.start - steps, 0), streamed.start, len(streamed)
            strip = np.array(((*finished, *stream, *job, step, steps), medium.time_step), _STRIP)
            launches += [
                kernels["read"](strip[()], self.source, self._glow, *self._constants),
                kernels["chain"](strip[()], self._drive, self._traces),
                kernels["write"](strip[()], self.target, self._glow),
            ]
        for launch in launches:
            launch.wait()

    def energy(self) -> float:
        values = self.read(self.source, range(self.rows))
        kernels = library("fdtd", chosen_instruction_set())
        return energy_on_host(kernels, self, values, self.energy_rows)

    def take_glow(self) -> np.ndarray:
        glow = self.device.read(self._glow, np.empty((self.rows, self.pitch), np.float32))
        self._glow = self._zeros(self.rows, self.pitch)
        return glow

    def traces(self) -> np.ndarray:
        return self.device.read(self._traces, np.empty_like(self.taps.drive))

    def _zeros(self, *shape: int) -> Buffer:
        return self.device.upload(np.zeros(shape, np.float32))


DRIVER = FpgaFields
