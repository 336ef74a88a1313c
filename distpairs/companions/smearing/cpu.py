"""APE smearing on the processor. kernels/companions/smearing/cpu.h explains the layout."""

import numpy as np

from distpairs.backends.cpu.device import Cpu
from distpairs.base.host import require_memory
from distpairs.base.kernels import Header, address, aligned_zeros, call
from distpairs.companions.smearing.links import Links, Smearing
from distpairs.companions.stencil import Slabs, share

REALS = 72  # of a site
_Lattice = Header("companions/smearing/cpu.h").struct("Lattice")


class CpuLinks(Links):
    def __init__(
        self, device: Cpu, slabs: Slabs, smearing: Smearing, space: tuple[int, ...]
    ) -> None:
        super().__init__(slabs, smearing, space)
        self._device, width = device, call(f"width_{smearing.bits}")
        self._lanes = max(lanes for lanes in range(1, width + 1) if self.nx % lanes == 0)
        shape = (self.nt, self.nz, self.ny, self.nx // self._lanes, REALS, width)
        require_memory(2 * np.prod(shape) * self.dtype.itemsize, "a slab of the lattice")
        self.source, self.target = (aligned_zeros(shape, self.dtype) for _ in range(2))
        self._measures = np.zeros((smearing.steps + 1, device.threads, 3))

    def compute(self, layers: range, step: int, steps: int) -> None:
        smearing, extents = self.smearing, self.source.shape[3::-1]
        lattice = _Lattice(
            address(self.source),
            address(self.target) if steps else None,
            extents,
            *(self._lanes, smearing.spatial, smearing.rounds, *smearing.weights),
        )
        in_slice = extents[0] * extents[1] * extents[2]
        vectors = range(layers.start * in_slice, layers.stop * in_slice)

        def work(thread: int) -> None:
            own = share(vectors, thread, self._device.threads)
            call(
                f"smear_{smearing.bits}", lattice, own.start, own.stop, self._measures[step, thread]
            )

        self._device.on_every_thread(work)

    def read(self, copy: np.ndarray, layers: range) -> np.ndarray:
        pieces = np.moveaxis(copy[layers.start : layers.stop, ..., : self._lanes], -1, 3)
        return np.ascontiguousarray(pieces).reshape(len(layers), *self.layer_shape)

    def write(self, copy: np.ndarray, first: int, layers: np.ndarray) -> None:
        pieces = layers.reshape(len(layers), self.nz, self.ny, self._lanes, -1, REALS)
        slices, lanes = copy[first : first + len(layers)], self._lanes
        slices[..., :lanes] = np.moveaxis(pieces, 3, -1)
        for spare in range(lanes, copy.shape[-1]):
            slices[..., spare] = slices[..., spare % lanes]

    def measures(self) -> np.ndarray:
        return self._measures
